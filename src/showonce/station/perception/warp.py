"""A fixed bilinear warp that is fast when it is close to a translation, as undistortion with a small tilt is.

`cv2.remap` gathers every pixel separately. Here each row is split into runs of pixels whose sources are contiguous, so
that a run needs only vector loads.
"""

from __future__ import annotations

import cv2
import numpy as np

from showonce.geometry import Array, Region
from showonce.kernels import kernel

# Compile-time constants of the kernel.
_SUBPIXEL_STEPS = 128
_VECTOR_WIDTH = 16  # a run's length is rounded up to a multiple of this; the next run overwrites the excess


class Warp:
    """`sources` holds, for each output pixel, its (x, y) in an input image of `shape`.

    Outside the input, its border is replicated, which creates no edge.
    """

    def __init__(self, sources: Array, shape: tuple[int, int]) -> None:
        height, width = self._shape = shape
        self._sources = np.nan_to_num(sources.astype(np.float32)).clip(0, np.array([width - 1, height - 1], np.float32))
        x, y = np.rint(self._sources * _SUBPIXEL_STEPS).astype(np.int32).reshape(-1, 2).T
        source_indices = y // _SUBPIXEL_STEPS * width + x // _SUBPIXEL_STEPS
        on_border = (x == 0) | (y == 0) | (x >= (width - 1) * _SUBPIXEL_STEPS)
        on_border |= source_indices + width + _VECTOR_WIDTH >= height * width
        shift = np.where(on_border, -len(x), source_indices - np.arange(len(x), dtype=np.int32))
        is_run_start = np.r_[True, shift[1:] != shift[:-1], True]
        is_run_start[:: sources.shape[1]] = True
        run_starts = np.flatnonzero(is_run_start).astype(np.int32)
        x_weights, y_weights = (
            np.pad((axis % _SUBPIXEL_STEPS).astype(np.uint8), (0, _VECTOR_WIDTH)) for axis in (x, y)
        )
        self._run_tables: tuple[Array, Array, Array, Array, Array] = (
            np.searchsorted(run_starts, np.arange(0, len(x) + 1, sources.shape[1])),
            run_starts,
            np.where(on_border[run_starts[:-1]], -1, source_indices[run_starts[:-1]]).astype(np.int32),
            x_weights,
            y_weights,
        )

    def __call__(self, image: Array, region: Region | None = None, fill: int = -1) -> Array:
        """Return the output, or only `region` of it. For a grey image, `fill` >= 0 replaces the replicated border."""
        if image.shape[:2] != self._shape:
            raise ValueError(f"image must have shape {self._shape}, not {image.shape}")
        box = Region.from_bounds(self._sources.shape, region)
        if image.ndim == 3 or image.dtype.kind != "u":
            sources = np.ascontiguousarray(box.crop(self._sources))
            return cv2.remap(image, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        height, width = self._sources.shape[:2]
        output = np.empty(height * width + _VECTOR_WIDTH, image.dtype)
        _interpolate_runs(image.ravel(), image.shape[1], self._sources, *self._run_tables, *box, fill, output)
        return box.crop(output[:-_VECTOR_WIDTH].reshape(height, width))


@kernel
def _interpolate_runs(
    image: Array,
    image_width: int,
    sources: Array,
    first_run_of_row: Array,
    run_starts: Array,
    run_sources: Array,
    x_weights: Array,
    y_weights: Array,
    left: int,
    top: int,
    width: int,
    height: int,
    fill: int,
    output: Array,
) -> None:
    # Unsigned indices avoid the negative-index check, which would stop LLVM from vectorising.
    one, stride = np.uint64(1), np.uint64(image_width)
    step, half = np.float32(1 / _SUBPIXEL_STEPS), np.float32(0.5)
    for row in range(top, top + height):
        row_start = row * sources.shape[1]
        for run in range(first_run_of_row[row], first_run_of_row[row + 1]):
            begin, end = max(run_starts[run], row_start + left), min(run_starts[run + 1], row_start + left + width)
            if begin >= end:
                continue
            if run_sources[run] < 0:
                for column in range(begin - row_start, end - row_start):
                    x, y = int(sources[row, column, 0] + half), int(sources[row, column, 1] + half)
                    output[row_start + column] = image[y * image_width + x] if fill < 0 else fill
                continue
            first_target, first_source = np.uint64(begin), np.uint64(run_sources[run] + begin - run_starts[run])
            for offset in range(np.uint64((end - begin + _VECTOR_WIDTH - 1) & -_VECTOR_WIDTH)):
                source, target = first_source + np.uint64(offset), first_target + np.uint64(offset)
                x_weight = np.float32(x_weights[target]) * step
                a, b = np.float32(image[source]), np.float32(image[source + one])
                c, d = np.float32(image[source + stride]), np.float32(image[source + stride + one])
                upper, lower = a + (b - a) * x_weight, c + (d - c) * x_weight
                output[target] = np.int32(upper + (lower - upper) * (np.float32(y_weights[target]) * step) + half)
