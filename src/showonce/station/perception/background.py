"""Background subtraction against the image of the empty table, compensated for overall brightness."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from showonce.geometry import Array, Region
from showonce.station.perception.raster import compute_clipped_box, rasterise_polygons, smooth_image


@dataclass(frozen=True)
class BackgroundParameters:
    stride_px: int = 4  # the whole frame is compared on every request, so it is subsampled
    gain_stride: int = 10  # further subsampling for the gain, which is a median and needs few samples
    relative_threshold: float = 0.08  # of the table's brightness: allows for uneven changes of light
    absolute_threshold: float = 0.015  # of the full range: allows for noise on a dark table
    box_margin_px: int = 28  # the finder needs table around a part's outline
    min_foreground_fraction: float = 0.2  # of an outline's area; below it, the outline belongs to the table


PARAMETERS = BackgroundParameters()


def _subsample_image(grey: Array) -> Array:
    scale = 1 / PARAMETERS.stride_px
    return smooth_image(cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST))


class BackgroundModel:
    def __init__(self, grey: Array) -> None:
        self._grey, self._subsampled = grey, _subsample_image(grey)

    def extract_foreground(self, grey: Array) -> Foreground:
        background, frame, stride = self._subsampled, _subsample_image(grey), PARAMETERS.gain_stride
        ratios = np.sort((frame[::stride, ::stride] + 1) / (background[::stride, ::stride] + 1), axis=None)
        gain = float(ratios[len(ratios) // 2])
        threshold = PARAMETERS.absolute_threshold * np.iinfo(grey.dtype).max
        is_brighter = cv2.scaleAdd(background, -gain * (1 + PARAMETERS.relative_threshold), frame) > threshold
        is_darker = cv2.scaleAdd(background, -gain * (1 - PARAMETERS.relative_threshold), frame) < -threshold
        return Foreground(self._grey, gain, (is_brighter | is_darker).view(np.uint8))


@dataclass(frozen=True, eq=False)
class Foreground:
    """Where one frame differs from the empty table."""

    background: Array
    gain: float  # the frame's brightness over the background's
    mask: Array  # subsampled by stride_px

    def predict_background(self, box: Region) -> Array:
        """Return the smoothed empty table in `box`, at this frame's brightness."""
        return smooth_image(box.crop(self.background)) * self.gain

    def compute_bounding_box(self) -> Region | None:
        """Return the box in frame pixels that contains all foreground, or None if there is none."""
        box = Region(*(PARAMETERS.stride_px * value for value in cv2.boundingRect(self.mask)))
        return box.expand(PARAMETERS.box_margin_px, self.background.shape) if box.width else None

    def is_background(self, outline: Array) -> bool:
        """Return whether the inside of `outline` was on the empty table too, as a mat's corner or a bolt is."""
        subsampled = outline / PARAMETERS.stride_px
        box = compute_clipped_box(subsampled, 0, self.mask.shape)
        inside = rasterise_polygons(box, [subsampled])
        foreground_count = np.count_nonzero(inside & box.crop(self.mask))
        return bool(foreground_count <= PARAMETERS.min_foreground_fraction * np.count_nonzero(inside))
