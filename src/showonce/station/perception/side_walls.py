"""Removing a dark part's side walls from a rectified image.

Away from the nadir, the point straight below the camera, a thick part shows the walls that face it. On a light table
they are as dark as the top, so the outline depends on the part's position. The part's base is its top scaled toward
the nadir: a pixel belongs to the top only if the corresponding point of the base is dark too.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from showonce.geometry import Array


@dataclass(frozen=True)
class SideWallParameters:
    max_relative_brightness: float = 0.7  # of the table's; a brighter part's walls do not merge with its top
    min_wall_width_px: float = 2.0  # the finder tolerates a narrower wall
    mark_tolerance: float = 0.2  # of the contrast from part to table: darker marks on the top are not erased
    part_quantile: float = 0.3  # the part's brightness, without its highlights
    table_quantile: float = 0.7  # the table's brightness, in a frame with dark parts
    table_stride_px: int = 16  # subsampling for that quantile


PARAMETERS = SideWallParameters()


@dataclass(frozen=True)
class SideWallFilter:
    """Parts with equal filters share one filtered image."""

    base_scale: float  # the base's size over the top's
    relative_brightness: float  # the part's over the table's

    def remove_walls(self, grey: Array, nadir: Array) -> Array:
        base_from_top = np.c_[np.eye(2) * self.base_scale, nadir * (1 - self.base_scale)]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        base = cv2.warpAffine(grey, base_from_top, grey.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
        stride = PARAMETERS.table_stride_px
        table = float(np.quantile(grey[::stride, ::stride], PARAMETERS.table_quantile))
        threshold = table * (self.relative_brightness + PARAMETERS.mark_tolerance * (1 - self.relative_brightness))
        return cv2.max(grey, cv2.threshold(base, threshold, 0, cv2.THRESH_TOZERO)[1])


def create_side_wall_filter(
    grey: Array, silhouette: Array, base_scale: float, max_radius_px: float, dark_walls: bool | None
) -> SideWallFilter | None:
    """Return None if the part needs no filter. `dark_walls` overrides that decision.

    `grey` and `silhouette` are the taught region. `max_radius_px` is the image's largest distance from the nadir.
    """
    if silhouette.all():
        return None
    part_brightness = np.quantile(grey[silhouette], PARAMETERS.part_quantile)
    relative_brightness = float((part_brightness + 1) / (np.median(grey[~silhouette]) + 1))
    if dark_walls is None:
        is_wide = (1 - base_scale) * max_radius_px > PARAMETERS.min_wall_width_px
        dark_walls = is_wide and relative_brightness < PARAMETERS.max_relative_brightness
    return SideWallFilter(base_scale, round(min(relative_brightness, 1), 1)) if dark_walls else None
