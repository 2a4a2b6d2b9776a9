"""A grey image at halving sizes, laid out for kernels. Level n maps x to x / 2**n."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Annotated

import cv2
import numpy as np

from showonce.align.records import Record, make_dtype
from showonce.geometry import Array
from showonce.kernels import kernel

MAX_LEVELS = 12
MIN_SIDE = 8  # the edge probe's window


class PyramidLayout(Record):
    start: Annotated[Array, "i8", MAX_LEVELS]  # of level 0 in its own buffer, and of the others in theirs
    width: Annotated[Array, "i8", MAX_LEVELS]
    height: Annotated[Array, "i8", MAX_LEVELS]
    noise: Annotated[Array, "f8", MAX_LEVELS]  # of the probe's gradient, in grey levels per pixel
    right: float  # the image's own outer edges, which padding does not move
    bottom: float
    saturation: float  # the grey level from which glare may have erased edges


_LAYOUT_DTYPE = make_dtype(PyramidLayout)
# What the probe's gradient keeps of white noise at each level; each further level halves it.
_NOISE_GAIN = np.array([0.2] + [0.09 / 2**level for level in range(MAX_LEVELS - 1)])
_NOISE_SAMPLE_COUNT = 400
_MIN_MOSAIC_FRACTION = 0.6  # of the second differences' size that follows a checkerboard; noise gives 0.05

Levels = tuple[Array, Array, PyramidLayout]  # level 0, the other levels, and their layout


class Pyramid:
    def __init__(self, grey: Array, top: int, noise: float | None = None) -> None:
        """`grey` is contiguous uint8 or uint16. Levels 0 to `top` are built.

        Unless `noise` is given, it is measured, and a Bayer mosaic is removed.
        """
        if noise is None:
            grey, noise = remove_mosaic(grey)
        self.noise, self.shape = noise, grey.shape
        layout_bytes, shapes = _plan_layout(grey.shape[0], grey.shape[1], top)
        if shapes[0] != grey.shape:
            bottom, right = shapes[0][0] - grey.shape[0], shapes[0][1] - grey.shape[1]
            grey = cv2.copyMakeBorder(grey, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        self.images, end = [grey], 0
        coarse = np.empty(sum(height * width for height, width in shapes[1:]), grey.dtype)
        for height, width in shapes[1:]:
            start, end = end, end + height * width
            self.images.append(cv2.pyrDown(self.images[-1], coarse[start:end].reshape(height, width)))
        base, layout = grey.reshape(-1), np.frombuffer(bytearray(layout_bytes), _LAYOUT_DTYPE)
        base.flags.writeable = coarse.flags.writeable = False  # one type for the kernels, whatever the caller's array
        self.gradient_noise = layout["noise"] = self.noise * _NOISE_GAIN
        layout["saturation"] = 250 if grey.dtype == np.uint8 else 64_000
        self.buffers = base, coarse, layout


@lru_cache(maxsize=64)
def _plan_layout(height: int, width: int, top: int) -> tuple[bytes, list[tuple[int, int]]]:
    """The layout but for its noise, and each level's shape. An image is padded until its top level holds a probe."""
    layout = np.zeros(1, _LAYOUT_DTYPE)
    layout["bottom"], layout["right"] = height - 0.5, width - 0.5
    height, width = max(height, MIN_SIDE << top), max(width, MIN_SIDE << top)
    shapes = [(-(-height >> level), -(-width >> level)) for level in range(top + 1)]
    layout["height"][0, : top + 1], layout["width"][0, : top + 1] = zip(*shapes, strict=True)
    layout["start"][0, 2 : top + 1] = np.cumsum([rows * columns for rows, columns in shapes[1:-1]])
    return layout.tobytes(), shapes


def remove_mosaic(grey: Array) -> tuple[Array, float]:
    """Return the image without the 2x2 pattern of a raw colour sensor, if it has one, and its noise.

    The noise is a standard deviation, and at least that of rounding to 8 or to 12 bits.
    """
    pixels, min_noise = grey.reshape(-1), 0.5 if grey.dtype == np.uint8 else 8.0
    pixels.flags.writeable = False
    if min(grey.shape) < 3:
        return grey, min_noise
    noise, mosaic_fraction = _measure_noise(pixels, grey.shape[1])
    if mosaic_fraction > _MIN_MOSAIC_FRACTION and noise > min_noise and pixels.size > 2 * _NOISE_SAMPLE_COUNT:
        # The binomial kernel cancels every pattern with a period of 2 px, and most of the noise that the stencil sees.
        grey = cv2.GaussianBlur(grey, (3, 3), 0)
        pixels = grey.reshape(-1)
        pixels.flags.writeable = False
        noise = 4 * _measure_noise(pixels, grey.shape[1])[0]
    return grey, max(noise, min_noise)


@kernel
def _measure_noise(pixels: Array, width: int) -> tuple[float, float]:
    """Return the noise from scattered second differences, and the fraction of their size that is a checkerboard."""
    span = len(pixels) - 2 * width - 2
    count = min(_NOISE_SAMPLE_COUNT, span)
    sizes = np.empty(count, np.float32)
    at, step = 0, int(span * 0.6180339887498949)  # the golden ratio spreads the samples evenly
    alternating, absolute = np.int64(0), np.int64(1)
    for i in range(count):
        at = at + step - span if at + step >= span else at + step
        total = np.int64(0)
        for row in range(3):
            start = at + row * width
            difference = np.int64(pixels[start]) - 2 * np.int64(pixels[start + 1]) + np.int64(pixels[start + 2])
            total += -2 * difference if row == 1 else difference
        sizes[i] = abs(total)
        alternating += total if (at // width + at % width) & 1 else -total
        absolute += abs(total)
    # Edges only inflate the mean, so it is taken again without what lies far above it.
    limit = np.float32(math.inf)
    for _ in range(4):
        kept, kept_count = np.float32(0), np.float32(0)
        for size in sizes:
            kept += size if size <= limit else np.float32(0)
            kept_count += np.float32(size <= limit)
        limit = np.float32(3) * kept / kept_count
    # 6 is the stencil's norm, and 0.74 the trimmed mean of a unit normal's size.
    return float(limit) / 3 / (6 * 0.74), float(abs(alternating) / absolute)
