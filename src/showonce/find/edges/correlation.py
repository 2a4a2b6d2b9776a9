"""Correlation of the locator's kernels with a feature map, at chosen cells only."""

from __future__ import annotations

import numpy as np

from showonce.geometry import Array
from showonce.kernels import kernel

KERNEL_GROUP_SIZE = 3
_CELL_GROUP_SIZE = 4


@kernel
def correlate_cells(features: Array, starts: Array, runs: Array, kernels: Array) -> Array:
    """Return the (start, kernel) dot products.

    `features` is flat. A window consists of the (offset, length) `runs` from its start, and each row of `kernels`
    holds the weights of those runs in order. The number of rows must be a multiple of KERNEL_GROUP_SIZE.
    """
    products = np.empty((len(starts) + _CELL_GROUP_SIZE, len(kernels)), np.float32)
    windows = np.empty((_CELL_GROUP_SIZE, kernels.shape[1]), np.float32)
    for first in range(0, len(starts), _CELL_GROUP_SIZE):
        for cell in range(_CELL_GROUP_SIZE):
            start, filled = starts[min(first + cell, len(starts) - 1)], 0
            for run in range(len(runs)):
                source = features[start + runs[run, 0] : start + runs[run, 0] + runs[run, 1]]
                target = windows[cell, filled : filled + runs[run, 1]]
                for i in range(len(source)):
                    target[i] = source[i]
                filled += len(source)
        # Twelve sums at once fill the vector registers, and need seven loads.
        for k in range(0, len(kernels), KERNEL_GROUP_SIZE):
            a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = np.float32(0)
            for i in range(kernels.shape[1]):
                k0, k1, k2 = kernels[k, i], kernels[k + 1, i], kernels[k + 2, i]
                a, b, c, d = windows[0, i], windows[1, i], windows[2, i], windows[3, i]
                a0, a1, a2 = a0 + a * k0, a1 + a * k1, a2 + a * k2
                b0, b1, b2 = b0 + b * k0, b1 + b * k1, b2 + b * k2
                c0, c1, c2 = c0 + c * k0, c1 + c * k1, c2 + c * k2
                d0, d1, d2 = d0 + d * k0, d1 + d * k1, d2 + d * k2
            for index, value in enumerate((a0, a1, a2, b0, b1, b2, c0, c1, c2, d0, d1, d2)):
                products[first + index // KERNEL_GROUP_SIZE, k + index % KERNEL_GROUP_SIZE] = value
    return products[: len(starts)]
