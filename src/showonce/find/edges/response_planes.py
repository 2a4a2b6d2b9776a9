"""The response of each pixel of a coarse level to each of 16 edge directions."""

from __future__ import annotations

import numpy as np

from showonce.geometry import Array
from showonce.kernels import kernel, nonallocating_helper

DIRECTION_COUNT = 16
MAX_RESPONSE = 15  # so that 16 responses add up in a byte
_COSINES = np.cos(np.arange(DIRECTION_COUNT // 2) * 2 * np.pi / DIRECTION_COUNT).astype(np.float32)
_SINES = np.sin(np.arange(DIRECTION_COUNT // 2) * 2 * np.pi / DIRECTION_COUNT).astype(np.float32)
_RUN_PX = 96  # pixels
_NEIGHBOUR_SUPPRESSION = 0.25  # a gradient beside a stronger one counts for less, which keeps the peaks narrow


@nonallocating_helper
def _maximum(a: np.float32, b: np.float32) -> np.float32:
    return a if a > b else b  # `max` would look for NaN too


@nonallocating_helper
def _compute_sobel_row(
    above: Array, centre: Array, below: Array, smooth: Array, difference: Array, dx: Array, dy: Array, size: Array
) -> None:
    """One row's gradient, times 8. Its square goes into `size` shifted by one, which leaves a zero at each end."""
    width, two = len(centre), np.float32(2)
    for x in range(width):
        smooth[x + 1] = np.float32(above[x]) + two * np.float32(centre[x]) + np.float32(below[x])
        difference[x + 1] = np.float32(below[x]) - np.float32(above[x])
    smooth[0], difference[0], smooth[width + 1], difference[width + 1] = (
        smooth[1],
        difference[1],
        smooth[width],
        difference[width],
    )
    for x in range(width):
        dx[x], dy[x] = smooth[x + 2] - smooth[x], difference[x] + two * difference[x + 1] + difference[x + 2]
    for x in range(width):
        size[x + 1] = dx[x] * dx[x] + dy[x] * dy[x]


@nonallocating_helper
def _normalize_gradients(
    dx: Array, dy: Array, above: Array, size: Array, below: Array, squared_floor: np.float32, scratch: Array
) -> None:
    """Scale a run of gradients, in index, so that the fourth power of a component is a response."""
    for x in range(len(size)):
        scratch[x] = _maximum(_maximum(above[x], size[x]), below[x])
    for x in range(len(dx)):
        strongest = _maximum(_maximum(scratch[x], scratch[x + 1]), scratch[x + 2])
        total = (
            np.float32(1 - _NEIGHBOUR_SUPPRESSION) * size[x + 1]
            + np.float32(_NEIGHBOUR_SUPPRESSION) * strongest
            + squared_floor
        )
        unit = np.sqrt(np.float32(MAX_RESPONSE**0.5) / total)
        dx[x] *= unit
        dy[x] *= unit


@kernel
def fill_planes(image: Array, first_row: int, floor: float, planes: Array) -> Array:
    """Row r of each plane gets the image's row `first_row` + r; the planes come zeroed, and wider than the image.

    A response is the fourth power of the cosine to the gradient, faded where the gradient is near `floor`; a run of
    pixels that all lie below it gives none. Returns the running count, over a flattened plane, of pixels above it.
    """
    height, width = image.shape
    smooth, difference = np.empty(width + 2, np.float32), np.empty(width + 2, np.float32)
    dx, dy = np.empty((3, width), np.float32), np.empty((3, width), np.float32)
    squared = np.zeros((3, width + 2), np.float32)
    running, count, filled_count = np.empty(planes[0].size, np.int32), np.int32(0), 0
    squared_floor = np.float32((8 * floor) ** 2)
    start, stop = max(first_row, 0), min(first_row + planes.shape[1], height)
    for ahead in range(start - 1, stop + 1):
        row, slot = min(max(ahead, 0), height - 1), ahead % 3
        above, below = image[max(row - 1, 0)], image[min(row + 1, height - 1)]
        _compute_sobel_row(above, image[row], below, smooth, difference, dx[slot], dy[slot], squared[slot])
        y, slot, before = ahead - 1 - first_row, (ahead - 1) % 3, (ahead - 2) % 3
        for left in range(0, width if ahead > start else 0, _RUN_PX):
            right = min(left + _RUN_PX, width)
            size, strong = squared[slot, left : right + 2], np.int32(0)
            for x in range(right - left):
                strong = np.int32(strong | (size[x + 1] > squared_floor))
            if not strong:
                continue
            at = y * planes.shape[2] + left
            running[filled_count:at] = count
            for x in range(right - left):
                running[at + x] = count = count + (size[x + 1] > squared_floor)
            filled_count = at + right - left
            ux, uy = dx[slot, left:right], dy[slot, left:right]
            _normalize_gradients(
                ux,
                uy,
                squared[before, left : right + 2],
                size,
                squared[ahead % 3, left : right + 2],
                squared_floor,
                difference,
            )
            for k in range(DIRECTION_COUNT // 2):
                c, s = _COSINES[k], _SINES[k]
                positive, negative = planes[k, y, left:right], planes[k + DIRECTION_COUNT // 2, y, left:right]
                for x in range(right - left):
                    cosine = ux[x] * c + uy[x] * s
                    response = np.uint8(np.int32(cosine * cosine * cosine * cosine + np.float32(0.5)))
                    positive[x] = response if cosine > np.float32(0) else np.uint8(0)
                    negative[x] = response if cosine < np.float32(0) else np.uint8(0)
    running[filled_count:] = count
    return running
