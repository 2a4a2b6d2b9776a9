"""What tells a reject from the part, as a linear discriminant of their aligned crops.

The classifier is trained to overlook faint marks and shading, and those may be just what sets a reject apart.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from showonce.geometry import Array

_BAND_PX = 0.8, 5.0  # the sigmas between which details are compared
_MIN_VARIANCE = 0.02  # of a normalized pixel
_MISALIGNMENT_PX = 1.5


class RejectDiscriminant:
    def __init__(self, part_crops: Sequence[Array], reject_crop: Array, mask: Array) -> None:
        self._mask = cv2.dilate((mask > 0.5).view(np.uint8), np.ones((3, 3), np.uint8))
        parts = np.array([self._normalize(crop) for crop in part_crops])
        self._mean = parts.mean(axis=0)
        difference = self._normalize(reject_crop) - self._mean
        # A pixel counts for less where the examples disagree, or where a small misalignment would change it.
        gradient = np.square(np.gradient(self._mean)).sum(axis=0)
        variance = cv2.GaussianBlur(parts.var(axis=0) + _MISALIGNMENT_PX**2 * gradient, (0, 0), 1.5) + _MIN_VARIANCE
        weights = self._mask * difference / variance
        self._weights = weights / max(float((weights * difference).sum()), 1e-6)

    def project(self, crop: Array) -> float:
        """Return 0 for the part's crops and 1 for the reject's."""
        return float(((self._normalize(crop) - self._mean) * self._weights).sum())

    def _normalize(self, crop: Array) -> Array:
        band = cv2.GaussianBlur(crop, (0, 0), _BAND_PX[0]) - cv2.GaussianBlur(crop, (0, 0), _BAND_PX[1])
        return np.asarray(band / (cv2.meanStdDev(band, mask=self._mask)[1].item() + 1e-6))
