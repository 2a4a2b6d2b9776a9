"""Sampling for dense alignment: compare two images tile by tile under a warp.

Within a tile, the new image is modelled as the base with a small shift and its own gain, offset, illumination ramp and
change of blur. These terms absorb shadows, glare and exposure; the rest gives the tile's displacement and its
uncertainty.
"""

import math
from typing import Any

import numpy as np

from showonce.geometry import Array
from showonce.kernels import helper, kernel

# Columns of a tile's record. g is the base's gradient and h the warped image's, each summed over the tile.
X, Y, PIXEL_COUNT, BASE_ENERGY, NEW_ENERGY, NOISE, RESIDUAL_GX, RESIDUAL_GY = range(8)
GG = 8  # xx, xy, yy of g.g after removing the illumination terms: the information matrix of a shift
GH = 11  # the same of g.h: the Hessian without noise bias, since the two images' noise is independent
STRUCTURE = 14  # g.g before removing the base's intensity terms; its trace is BASE_ENERGY
CROSS_STRUCTURE = 17  # g.h likewise
COLUMN_COUNT = 20

# Rows of the regression: five nuisance terms, then the base's gradient, then the warped image and its gradient.
_ONE, _RAMP_X, _RAMP_Y, _BASE, _CURVATURE, _GX, _GY, _NEW, _HX, _HY = range(10)
_ROW_COUNT = 10
_GREY_PER_UNIT = np.float32(1 / 257)  # records are in 8-bit grey levels, whatever the images' depth
_MIN_USABLE_FRACTION = 0.35  # of a tile's pixels must be usable in both images


@helper
def _compute_spline_weights(position: Any) -> Any:
    """Return cubic B-spline weights. They blur slightly, but have no bias, unlike cubic convolution."""
    one, sixth, t = np.float32(1), np.float32(1 / 6), position - np.floor(position)
    s = one - t
    first, last = s * s * s * sixth, t * t * t * sixth
    second = np.float32(2 / 3) - t * t + np.float32(3) * last
    return first, second, one - first - second - last, last


@helper
def _compute_addresses(
    columns: Array, rows: Array, affine: Array, width: int, height: int, starts: Array, positions: Array, usable: Array
) -> None:
    """Fill in each sample's position, less whole pixels, and the index of the first of its 4x4 pixels."""
    left, top = math.floor(affine[0]), math.floor(affine[1])  # kept apart, so that single precision suffices
    x0, y0 = np.float32(affine[0] - left), np.float32(affine[1] - top)
    xx, xy, yx, yy = np.float32(affine[2]), np.float32(affine[3]), np.float32(affine[4]), np.float32(affine[5])
    first_x, first_y = np.float32(left - 1), np.float32(top - 1)
    last_x, last_y, zero = np.float32(width - 4), np.float32(height - 4), np.float32(0)
    for i in range(len(starts)):
        positions[0, i] = x0 + xx * columns[i] + xy * rows[i]
    for i in range(len(starts)):
        positions[1, i] = y0 + yx * columns[i] + yy * rows[i]
    for i in range(len(starts)):
        column, row = np.floor(positions[0, i]) + first_x, np.floor(positions[1, i]) + first_y
        inside = np.int32((column >= zero) & (column <= last_x) & (row >= zero) & (row <= last_y))
        starts[i] = (np.int32(row) * width + np.int32(column)) * inside
        usable[i] *= np.float32(inside)


@helper
def _gather_pixels(pixels: Array, width: int, starts: Array, words: Array) -> None:
    """Load each sample's 4x4 pixels as four words. Only this loop is scalar; each word compiles to one load."""
    for row in range(4):
        line = pixels[row * width :]
        for i in range(len(starts)):
            word = np.uint64(0)
            for k in range(4):
                word |= np.uint64(line[np.uint64(np.uint32(starts[i])) + np.uint64(k)]) << np.uint64(16 * k)
            words[row, i] = word


@helper
def _interpolate_row(half_words: Array, row: int, i: int, weights: Any) -> Any:
    low, high = half_words[row, 2 * i], half_words[row, 2 * i + 1]
    total = weights[0] * np.float32(np.int32(low & 0xFFFF)) + weights[1] * np.float32(np.int32(low >> 16))
    return total + weights[2] * np.float32(np.int32(high & 0xFFFF)) + weights[3] * np.float32(np.int32(high >> 16))


@helper
def _interpolate(half_words: Array, positions: Array, out: Array) -> None:
    for i in range(positions.shape[1]):
        x_weights, y_weights = _compute_spline_weights(positions[0, i]), _compute_spline_weights(positions[1, i])
        upper = y_weights[0] * _interpolate_row(half_words, 0, i, x_weights) + y_weights[1] * _interpolate_row(
            half_words, 1, i, x_weights
        )
        lower = y_weights[2] * _interpolate_row(half_words, 2, i, x_weights) + y_weights[3] * _interpolate_row(
            half_words, 3, i, x_weights
        )
        out[i] = _GREY_PER_UNIT * (upper + lower)


@helper
def _copy_base_tile(image: Array, ignored: Array, left: int, top: int, side: int, out: Array, usable: Array) -> None:
    """Copy the base's pixels under a square of samples, with a border of one pixel."""
    height, width = image.shape
    stride = side + 2
    usable[:] = 1
    if ignored.size == 0 and 1 <= left < width - side and 1 <= top < height - side:
        for row in range(stride):
            line, target = image[top + row - 1, left - 1 :], out[row * stride :]
            for column in range(stride):
                target[column] = _GREY_PER_UNIT * np.float32(line[column])
        return
    for row in range(stride):
        for column in range(stride):
            x, y, index = left + column, top + row, row * stride + column
            out[index] = _GREY_PER_UNIT * image[min(max(y - 1, 0), height - 1), min(max(x - 1, 0), width - 1)]
            if not (1 <= x < width - 1 and 1 <= y < height - 1) or (ignored.size > 0 and ignored[y, x]):
                usable[index] = 0


@helper
def _linearise_warp(warp: Array, x: float, y: float, affine: Array) -> None:
    """Fill `affine` with the image of (x, y) under `warp`, followed by the 2x2 Jacobian there."""
    depth = warp[2, 0] * x + warp[2, 1] * y + warp[2, 2]
    for axis in range(2):
        affine[axis] = (warp[axis, 0] * x + warp[axis, 1] * y + warp[axis, 2]) / depth
        affine[2 + 2 * axis] = (warp[axis, 0] - affine[axis] * warp[2, 0]) / depth
        affine[3 + 2 * axis] = (warp[axis, 1] - affine[axis] * warp[2, 1]) / depth


@helper
def _apply_spline_blur(values: Array, step: int, out: Array, count: int) -> None:
    """Apply the B-spline's blur at integer positions, along one axis."""
    middle, last = values[step:], values[2 * step :]
    for i in range(count):
        out[i] = np.float32(1 / 6) * (values[i] + last[i]) + np.float32(2 / 3) * middle[i]


@helper
def _compute_cell_gradients(
    samples: Array, stride: int, used: Array, value: Array, along_x: Array, along_y: Array
) -> None:
    """Compute each 2x2 cell's mean and gradient. The tile's mean is subtracted, so float32 suffices."""
    right, below, diagonal = samples[1:], samples[stride:], samples[stride + 1 :]
    mean_value = np.float32(_dot(samples, used) / _dot(used, used))
    for i in range(len(used)):
        falling, rising = diagonal[i] - samples[i], right[i] - below[i]
        along_x[i] = np.float32(0.5) * (falling + rising) * used[i]
        along_y[i] = np.float32(0.5) * (falling - rising) * used[i]
    for i in range(len(used)):
        value[i] = (np.float32(0.25) * (samples[i] + right[i] + below[i] + diagonal[i]) - mean_value) * used[i]


@helper
def _dot(a: Array, b: Array) -> Any:
    total = np.float32(0)
    for i in range(len(b)):
        total += a[i] * b[i]
    return total


@helper
def _compute_gram_matrix(rows: Array, gram: Array) -> None:
    """Fill the upper triangle of rows @ rows.T in 2x2 blocks, so that each load is used twice."""
    for i in range(0, _ROW_COUNT, 2):
        for j in range(i, _ROW_COUNT, 2):
            a = b = c = d = np.float32(0)
            for k in range(rows.shape[1]):
                a += rows[i, k] * rows[j, k]
                b += rows[i, k] * rows[j + 1, k]
                c += rows[i + 1, k] * rows[j, k]
                d += rows[i + 1, k] * rows[j + 1, k]
            gram[i, j], gram[i, j + 1], gram[i + 1, j], gram[i + 1, j + 1] = a, b, c, d


@helper
def _multiply(a: Array, b: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = a[i] * b[i]


@helper
def _eliminate_rows(gram: Array, first: int, last: int) -> None:
    """Regress rows `first` to `last` - 1 out of the later rows (Gaussian elimination)."""
    for pivot in range(first, last):
        inverse = 1 / (abs(gram[pivot, pivot]) + 1e-3)
        for i in range(pivot + 1, _ROW_COUNT):
            factor = gram[pivot, i] * inverse
            for j in range(i, _ROW_COUNT):
                gram[i, j] -= factor * gram[pivot, j]


@helper
def _store_moments(gram: Array, record: Array, auto_column: int, cross_column: int) -> None:
    record[auto_column], record[auto_column + 1], record[auto_column + 2] = (
        gram[_GX, _GX],
        gram[_GX, _GY],
        gram[_GY, _GY],
    )
    record[cross_column], record[cross_column + 2] = gram[_GX, _HX], gram[_GY, _HY]
    record[cross_column + 1] = (gram[_GX, _HY] + gram[_GY, _HX]) / 2


@kernel
def compare_tiles(
    base: Array,
    base_ignored: Array,
    new: Array,
    new_ignored: Array,
    corners: Array,
    size: int,
    warp: Array,
    records: Array,
) -> int:
    """Fill `records` for the first tiles that are visible in both images, and return their count.

    The images are uint16, and an empty mask ignores nothing. `corners` are the tiles' top-left base pixels, and `warp`
    is the 3x3 homography from base pixels to new ones.
    """
    stride = size + 3
    # A tile is one flat run of rows, in whole vectors, so that every loop over it vectorises.
    length, sample_count = (size * stride + 31) // 32 * 32, ((size + 1) * stride + 31) // 32 * 32
    scratch = np.zeros((9, length + 5 * stride), np.float32)
    raw, temporary, smooth, warped, usable, pairs = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
        scratch[5],
    )
    inside, ramp_x, ramp_y = scratch[6], scratch[7], scratch[8]
    for index in range(sample_count):
        row, column = divmod(index, stride)
        inside[index], ramp_x[index], ramp_y[index] = max(row, column) < size, column - size / 2, row - size / 2
    starts, words = np.zeros(sample_count, np.int32), np.zeros((4, sample_count), np.uint64)
    half_words = words.view(np.uint32)
    positions, affine = np.zeros((2, sample_count), np.float32), np.zeros(6)
    rows, gram = np.zeros((_ROW_COUNT, length), np.float32), np.zeros((_ROW_COUNT, _ROW_COUNT))
    (height, width), new_pixels, new_mask = new.shape, new.reshape(-1), new_ignored.reshape(-1)
    used, count = rows[_ONE], 0
    for tile in range(len(corners) if min(height, width) >= 4 else 0):
        if count == len(records):
            break
        left, top = corners[tile, 0], corners[tile, 1]
        _linearise_warp(warp, left + size / 2, top + size / 2, affine)
        if not (0 <= affine[0] < width and 0 <= affine[1] < height):
            continue
        _copy_base_tile(base, base_ignored, left, top, size + 1, raw, usable)
        _compute_addresses(ramp_x, ramp_y, affine, width, height, starts, positions, usable)
        _gather_pixels(new_pixels, width, starts, words)
        _interpolate(half_words, positions, warped)
        for i in range(sample_count if len(new_mask) else 0):
            usable[i] *= new_mask[starts[i] + width + 1] == 0
        _multiply(usable, usable[1:], pairs[: length + stride])
        _multiply(pairs, pairs[stride:], temporary[:length])
        _multiply(temporary, inside, used)
        pixel_count = _dot(used, used)
        if pixel_count < _MIN_USABLE_FRACTION * size * size:
            continue
        _apply_spline_blur(raw, 1, temporary, length + 3 * stride + 1)
        _apply_spline_blur(temporary, stride, smooth, length + stride + 1)
        _multiply(ramp_x, used, rows[_RAMP_X])
        _multiply(ramp_y, used, rows[_RAMP_Y])
        # The unblurred minus the blurred base is its curvature, which models a change of blur.
        _compute_cell_gradients(raw[stride + 1 :], stride, used, rows[_CURVATURE], rows[_GX], rows[_GY])
        _compute_cell_gradients(smooth, stride, used, rows[_BASE], rows[_GX], rows[_GY])
        _compute_cell_gradients(warped, stride, used, rows[_NEW], rows[_HX], rows[_HY])
        curvature, blurred = rows[_CURVATURE], rows[_BASE]
        for i in range(length):
            curvature[i] -= blurred[i]
        _compute_gram_matrix(rows, gram)

        record = records[count]
        record[X], record[Y] = left + size / 2, top + size / 2
        record[PIXEL_COUNT] = pixel_count
        _eliminate_rows(gram, _ONE, _BASE)
        _store_moments(gram, record, STRUCTURE, CROSS_STRUCTURE)
        record[BASE_ENERGY] = max(gram[_GX, _GX] + gram[_GY, _GY], 0.0)
        record[NEW_ENERGY] = max(gram[_HX, _HX] + gram[_HY, _HY], 0.0)
        _eliminate_rows(gram, _BASE, _GX)
        _store_moments(gram, record, GG, GH)
        record[RESIDUAL_GX], record[RESIDUAL_GY] = gram[_GX, _NEW], gram[_GY, _NEW]
        _eliminate_rows(gram, _GX, _NEW)
        record[NOISE] = math.fabs(gram[_NEW, _NEW]) / pixel_count
        count += 1
    return count
