"""Raster operations that perception and collision checking share."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from showonce.geometry import Array, Region


def smooth_image(grey: Array) -> Array:
    """Return the 3x3 mean as float32."""
    return cv2.boxFilter(grey, cv2.CV_32F, (3, 3))


def rasterise_polygons(box: Region, polygons: Sequence[Array]) -> Array:
    """Return a uint8 mask of `box` that is 1 inside the polygons, which are in image pixels."""
    mask = np.zeros((box.height, box.width), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [np.rint(polygon).astype(np.int32)], 1, offset=(-box.x, -box.y))
    return mask


def compute_bounding_box(points: Array) -> Region:
    return Region(*cv2.boundingRect(points.reshape(-1, 2).astype(np.float32)))


def compute_clipped_box(points: Array, margin_px: int, shape: tuple[int, ...]) -> Region:
    """Return the bounding box of `points` plus `margin_px`, clipped to an image of `shape`."""
    clipped = np.minimum(np.maximum(points, 0), (shape[1] - 1, shape[0] - 1)).astype(np.int32)
    return Region(*cv2.boundingRect(clipped)).expand(margin_px, shape)
