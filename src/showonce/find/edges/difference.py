"""Where an aligned crop's grey levels differ from the taught ones: in a detail, or because of something foreign.

A variant differs in a small, bounded region. What lies across a part, or changes its light, reaches further.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from showonce.geometry import Array

_MIN_CONTRAST = 0.3  # of the taught crop's standard deviation round the part
_MAX_DETAIL_AREA = 0.12  # of the part's
_CHANGED_TABLE_FRACTION = 0.4  # of what lies round the part
_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, slots=True)
class Difference:
    """Areas on or at the edge of the part, as fractions of the part's."""

    detail_area: float
    foreign_area: float


class VariationModel:
    """The range of grey levels that each pixel of the taught crop has within a pixel of its position."""

    def __init__(self, image: Array, mask: Array) -> None:
        self._image, self._low, self._high = image, cv2.erode(image, _KERNEL), cv2.dilate(image, _KERNEL)
        self._near = cv2.dilate((mask > 0.5).view(np.uint8), _KERNEL, iterations=3)
        self._area, self._outside_area = max(float(mask.sum()), 1.0), mask.size - cv2.countNonZero(self._near)
        self._deviation = cv2.meanStdDev(image, mask=self._near)[1].item()

    def compare(self, crop: Array) -> Difference:
        differs = self._find_differing_pixels(crop, self._near)
        # The gain is matched again without what differs, unless that is nearly everything.
        agreeing = cv2.subtract(self._near, cv2.dilate(differs, _KERNEL))
        if cv2.countNonZero(agreeing) > 0.3 * self._area:
            differs = self._find_differing_pixels(crop, agreeing)
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(cv2.dilate(differs, _KERNEL))
        left, top, width, height, _ = statistics.T
        areas, near_areas = (
            np.bincount(labels[each.view(bool)], minlength=len(left)) for each in (differs, differs & self._near)
        )
        is_foreign = (np.minimum(left, top) == 0) | (np.maximum(left + width, top + height) == len(crop))
        is_foreign |= areas > _MAX_DETAIL_AREA * self._area
        is_foreign |= areas.sum() - near_areas.sum() > _CHANGED_TABLE_FRACTION * self._outside_area
        return Difference(
            near_areas[~is_foreign].max(initial=0) / self._area, near_areas[is_foreign].sum() / self._area
        )

    def _find_differing_pixels(self, crop: Array, reference_mask: Array) -> Array:
        """Match the gain and offset under `reference_mask`, and return 1 where an image leaves the other's range."""
        (mean, deviation), (taught_mean, taught_deviation) = (
            [each.item() for each in cv2.meanStdDev(image, mask=reference_mask)] for image in (crop, self._image)
        )
        crop = (crop - np.float32(mean)) * np.float32(taught_deviation / max(deviation, 1e-6)) + np.float32(taught_mean)
        excess = np.maximum(
            np.maximum(crop - self._high, self._low - crop),
            np.maximum(self._image - cv2.dilate(crop, _KERNEL), cv2.erode(crop, _KERNEL) - self._image),
        )
        return np.asarray(excess > _MIN_CONTRAST * self._deviation).view(np.uint8)
