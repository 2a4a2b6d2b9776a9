"""The highest peaks of many correlation maps."""

import numpy as np

from showonce.geometry import Array
from showonce.kernels import helper, kernel

_MIN_FRACTION_OF_BEST = 0.55  # lower peaks are never proposed


@helper
def _interpolate_peak(before: float, centre: float, after: float) -> float:
    return min(max((after - before) / (2 * (2 * centre - before - after) + 1e-12), -0.5), 0.5)


@kernel
def find_peaks(maps: Array, weights: Array, first_label: int, peaks: Array, count: int) -> int:
    """Merge the peaks of two periodic maps, shaped (h, w, 2), into the first `count` rows of `peaks`.

    The rows are (weighted height, x, y, label), highest first. Return the new row count.
    """
    height, width = weights.shape
    values = maps.reshape(height, 2 * width)
    for y in range(height):
        threshold = np.float32(max(_MIN_FRACTION_OF_BEST * peaks[0, 0], peaks[-1, 0]))
        line, line_weights, exceeds_threshold = values[y], weights[y], np.int32(0)
        for x in range(width):
            exceeds_threshold |= np.int32(max(line[2 * x], line[2 * x + 1]) * line_weights[x] > threshold)
        for i in range(2 * width if exceeds_threshold else 0):
            x, channel, value = i // 2, i % 2, line[i]
            weighted = value * line_weights[x]
            if weighted <= max(threshold, peaks[-1, 0]):
                continue
            left, right = maps[y, x - 1, channel], maps[y, x + 1 - width, channel]
            up, down = maps[y - 1, x, channel], maps[y + 1 - height, x, channel]
            if value < left or value <= right or value < up or value <= down:
                continue
            count = min(count + 1, len(peaks))
            row = count - 1
            while row > 0 and peaks[row - 1, 0] < weighted:
                for column in range(4):
                    peaks[row, column] = peaks[row - 1, column]
                row -= 1
            peaks[row, 0], peaks[row, 3] = weighted, first_label + channel
            peaks[row, 1], peaks[row, 2] = (
                x + _interpolate_peak(left, value, right),
                y + _interpolate_peak(up, value, down),
            )
    return count
