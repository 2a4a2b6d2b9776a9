"""Matrix products and correlations by one kernel. NumPy's BLAS would use every core, regardless of `threads`."""

from __future__ import annotations

import numpy as np

from showonce.geometry import Array
from showonce.kernels import kernel

_CHUNK_LENGTH = 1024  # sums, which then stay in the first-level cache


@kernel
def sum_weighted_slices(values: Array, starts: Array, weights: Array, length: int) -> Array:
    """Row r is the sum over k of `weights[r, k] * values[starts[r, k]:][:length]`. Nothing is checked."""
    sums = np.zeros((len(weights), length), np.float32)
    term_count = weights.shape[1]
    for first in range(0, length, _CHUNK_LENGTH):
        count = min(_CHUNK_LENGTH, length - first)
        remaining = values[first:]
        for row in range(len(weights)):
            output, offsets, factors = sums[row, first : first + count], starts[row], weights[row]
            # Eight slices per pass, each sliced first and indexed from zero, which is what LLVM vectorises.
            for k in range(0, term_count - 7, 8):
                a, b, c, d = (
                    remaining[offsets[k] :],
                    remaining[offsets[k + 1] :],
                    remaining[offsets[k + 2] :],
                    remaining[offsets[k + 3] :],
                )
                e, f, g, h = (
                    remaining[offsets[k + 4] :],
                    remaining[offsets[k + 5] :],
                    remaining[offsets[k + 6] :],
                    remaining[offsets[k + 7] :],
                )
                p, q, r, s = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
                t, u, v, w = factors[k + 4], factors[k + 5], factors[k + 6], factors[k + 7]
                for i in range(count):
                    output[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i] + t * e[i] + u * f[i] + v * g[i] + w * h[i]
            for k in range(term_count - term_count % 8, term_count):
                a, p = remaining[offsets[k] :], factors[k]
                for i in range(count):
                    output[i] += p * a[i]
    return sums


def multiply_planes(matrix: Array, planes: Array) -> Array:
    """Return `matrix @ planes` along the first axis of `planes`, in float32."""
    values, length = np.ascontiguousarray(planes, np.float32).reshape(-1), planes[0].size
    starts = np.tile(np.arange(len(planes)) * length, (len(matrix), 1))
    sums = sum_weighted_slices(values, starts, np.array(matrix, np.float32, order="C"), length)
    return sums.reshape(len(matrix), *planes.shape[1:])


def normalize_cells(planes: Array) -> Array:
    """Scale each cell's vector to length 1, in place."""
    planes /= np.sqrt(np.einsum("c...,c...->...", planes, planes)) + np.float32(1e-6)
    return planes
