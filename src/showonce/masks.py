"""Masks as users give them: an image, a cut-out or a polygon."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import ArrayLike

from showonce.errors import InputError
from showonce.geometry import Array, Region
from showonce.images import ImageLike, read_image

MaskLike = ImageLike | ArrayLike


def read_mask(mask: MaskLike, shape: tuple[int, ...], region: Region) -> Array:
    """Return a boolean mask over `region`, from an image of either size (white is True) or a polygon of (x, y)."""
    if isinstance(mask, list | tuple) or (isinstance(mask, np.ndarray) and mask.ndim == 2 and mask.shape[1] == 2):
        marked = _rasterise_polygon(mask, region)
    else:
        image = read_image(mask)  # type: ignore[arg-type]
        if image.ndim == 3:
            has_alpha = image.shape[2] == 4 and image[..., 3].min() < image[..., 3].max()
            image = image[..., 3] if has_alpha else image[..., :3].max(axis=2)
        marked = image > image.max() / 2
        if marked.shape == shape[:2]:
            marked = region.crop(marked).copy()
        elif marked.shape != (region.height, region.width):
            raise InputError(
                f"the mask is {marked.shape[1]}x{marked.shape[0]}; it must match the image ({shape[1]}x{shape[0]}) "
                f"or the region ({region.width}x{region.height})"
            )
    return marked


def _rasterise_polygon(polygon: ArrayLike, region: Region) -> Array:
    try:
        corners = np.asarray(polygon, float)
    except (TypeError, ValueError):
        corners = np.empty(0)
    if corners.ndim != 2 or corners.shape[1] != 2 or len(corners) < 3 or not (np.abs(corners) < 1e6).all():
        raise InputError("a polygon mask must be three or more (x, y) points in the image")
    canvas = np.zeros((region.height, region.width), np.uint8)
    return cv2.fillPoly(canvas, [np.rint(corners - region[:2]).astype(np.int32)], 1).astype(bool)
