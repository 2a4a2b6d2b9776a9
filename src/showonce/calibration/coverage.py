"""The image region that a calibration's samples cover: a convex polygon in pixels."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import ArrayLike

from showonce.errors import InputError
from showonce.geometry import Array, parse_finite_numbers

Polygon = tuple[tuple[float, float], ...]
_MAX_PIXEL = 1e6


def compute_hull(pixels: ArrayLike) -> Polygon:
    corners = cv2.convexHull(np.asarray(pixels, np.float32).reshape(-1, 2)).reshape(-1, 2)
    return tuple((round(x, 1), round(y, 1)) for x, y in corners.tolist())


def validate_polygon(polygon: Polygon) -> Polygon:
    corners = tuple((x, y) for x, y in (parse_finite_numbers("a covered corner", corner, "x, y") for corner in polygon))
    if corners and (len(corners) < 3 or np.abs(corners).max() > _MAX_PIXEL):
        raise InputError("the covered region needs three or more corners, in pixels")
    return corners


def contains(polygon: Polygon, pixels: ArrayLike, margin_px: float = 0.0) -> Array:
    """Return, for each pixel, whether it lies inside `polygon` or within `margin_px` of it."""
    points, contour = np.asarray(pixels, float), np.array(polygon, np.float32)
    inside = [cv2.pointPolygonTest(contour, point, True) >= -margin_px for point in points.reshape(-1, 2).tolist()]
    return np.reshape(inside, points.shape[:-1]).astype(bool)


def compute_area_fraction(polygon: Polygon, size: tuple[int, int]) -> float:
    """Return the polygon's area as a fraction of an image of `size` (width, height)."""
    return cv2.contourArea(np.array(polygon, np.float32)) / (size[0] * size[1]) if polygon else 0.0
