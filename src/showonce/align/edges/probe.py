"""Where an edge lies near a point, from exact Gaussian derivatives of the 8x8 pixels round it.

Nothing is interpolated, so the answer does not depend on where the point falls between pixels or on how the edge runs.
"""

from __future__ import annotations

import math
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types

from showonce.align.pyramid import MIN_SIDE, Levels
from showonce.align.records import Record
from showonce.geometry import Array
from showonce.kernels import llvm_intrinsic, nonallocating_helper

SIGMA = 1.0  # less lets aliasing through (0.02 px on a level edge at 0.85); more outgrows the window
MAX_POINTS = 1024
_PHASE_BITS = 5
_PHASE_COUNT = 1 << _PHASE_BITS
_SHIFT_COUNT = 9  # how the window can be pushed back inside the image: by -4 to 4 pixels

PointValues = Annotated[Array, "f4", MAX_POINTS]


class Probes(Record):
    """The inputs are the points and the directions in which the grey level should rise; the rest are outputs."""

    x: PointValues
    y: PointValues
    normal_x: PointValues
    normal_y: PointValues
    gradient_x: PointValues
    gradient_y: PointValues
    offset: PointValues  # from the point to the edge, along the normal
    strength: PointValues  # the gradient along the normal; 0 where no edge rises that way
    sharpness: PointValues  # 1 / variance of the edge's blur


def _make_taps() -> Array:
    """Weights for derivatives 0 to 3, by shift and phase. A shifted window repeats the image's last pixel."""
    t = (np.arange(MIN_SIDE) - 3 - (np.arange(_PHASE_COUNT)[:, None] + 0.5) / _PHASE_COUNT) / SIGMA
    gaussian = np.exp(-t * t / 2) / (SIGMA * math.sqrt(2 * math.pi))
    hermite = np.stack([np.ones_like(t), t, t * t - 1, t**3 - 3 * t], axis=1)
    taps = hermite * gaussian[:, None] / SIGMA ** np.arange(4)[:, None]
    taps[:, 0] /= taps[:, 0].sum(axis=1, keepdims=True)
    taps[:, 1:] -= taps[:, 1:].sum(axis=2, keepdims=True) * taps[:, :1]  # so that brightness alone gives nothing
    columns = np.arange(MIN_SIDE)
    folds = [np.clip(columns + shift, 0, MIN_SIDE - 1)[:, None] == columns for shift in range(-4, 5)]
    return np.stack([taps @ add_lane_pairs for add_lane_pairs in folds]).astype(np.float32).ravel()


_TAPS = _make_taps()


@llvm_intrinsic
def _compute_derivatives(
    typing: Any, pixels: Any, start: Any, stride: Any, taps: Any, x: Any, y: Any, nx: Any, ny: Any
) -> Any:
    """The gradient, and the second and third derivatives along (nx, ny), of the window that begins at `start`."""
    result = types.UniTuple(types.float32, 4)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pixel_data = context.make_array(pixels)(context, builder, arguments[0]).data
        tap_data = context.make_array(taps)(context, builder, arguments[3]).data
        _, first, step, _, x_taps, y_taps, normal_x, normal_y = arguments
        real, index = ir.FloatType(), first.type
        lanes = ir.VectorType(real, MIN_SIDE)
        flags = ("contract", "reassoc", "nsz")

        def load(data: Any, at: Any) -> Any:
            vector = ir.VectorType(data.type.pointee, MIN_SIDE)
            return builder.load(builder.bitcast(builder.gep(data, [at]), vector.as_pointer()), align=1)

        def broadcast(value: Any) -> Any:
            one = builder.insert_element(lanes(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), MIN_SIDE)(None))

        def dot(left: list[Any], right: list[Any]) -> Any:
            total = builder.fmul(left[0], right[0], flags=flags)
            for a, b in zip(left[1:], right[1:], strict=True):
                total = builder.fadd(total, builder.fmul(a, b, flags=flags), flags=flags)
            return total

        def load_tap(order: int, row: int) -> Any:
            return broadcast(builder.load(builder.gep(tap_data, [builder.add(y_taps, index(order * MIN_SIDE + row))])))

        starts = [builder.add(first, builder.mul(step, index(row))) for row in range(MIN_SIDE)]
        rows = [builder.uitofp(load(pixel_data, at), lanes) for at in starts]
        down = [dot(rows, [load_tap(order, row) for row in range(MIN_SIDE)]) for order in range(4)]
        across = [load(tap_data, builder.add(x_taps, index(order * MIN_SIDE))) for order in range(4)]

        def differentiate_along_normal(order: int) -> Any:
            """The binomial expansion of (nx d/dx + ny d/dy) ** order."""
            terms = []
            for k in range(order + 1):
                factor = real(math.comb(order, k))
                for part in [normal_x] * (order - k) + [normal_y] * k:
                    factor = builder.fmul(factor, part, flags=flags)
                terms.append(builder.fmul(broadcast(factor), across[order - k], flags=flags))
            return dot(terms, down[: order + 1])

        vectors = [
            dot([down[0]], [across[1]]),
            dot([down[1]], [across[0]]),
            differentiate_along_normal(2),
            differentiate_along_normal(3),
        ]

        def add_lane_pairs(a: Any, b: Any, low: list[int], distance: int) -> Any:
            """Add pairs of lanes, of two vectors at once."""
            mask = ir.VectorType(ir.IntType(32), len(low))
            halves = [builder.shuffle_vector(a, b, mask([lane + shift for lane in low])) for shift in (0, distance)]
            return builder.fadd(*halves)

        evens = [0, 2, 8, 10, 4, 6, 12, 14]
        both = add_lane_pairs(
            add_lane_pairs(vectors[0], vectors[1], evens, 1), add_lane_pairs(vectors[2], vectors[3], evens, 1), evens, 1
        )
        sums = add_lane_pairs(both, both, [0, 1, 2, 3], 4)
        return context.make_tuple(builder, result, [builder.extract_element(sums, index(k)) for k in range(4)])

    integer, real = types.intp, types.float32
    return result(pixels, integer, integer, taps, integer, integer, real, real), generate


@nonallocating_helper
def probe_edges(levels: Levels, level: int, probes: Probes, count: int) -> None:
    """Fill in the results of the first `count` probes. One outside the image finds no edge."""
    base, coarse, layout = levels
    pixels = base if level == 0 else coarse
    start, width, height = layout.start[level], layout.width[level], layout.height[level]
    right = np.float32(min(layout.right / (1 << level) + 0.5, width - 0.5))
    bottom = np.float32(min(layout.bottom / (1 << level) + 0.5, height - 0.5))
    zero, half = np.float32(0), np.float32(0.5)
    for i in range(count):
        x, y = probes.x[i], probes.y[i]
        derivatives = (zero, zero, zero, zero)
        if x > -half and y > -half and x < right and y < bottom:
            fine_x, fine_y = int(np.floor(x * np.float32(_PHASE_COUNT))), int(np.floor(y * np.float32(_PHASE_COUNT)))
            left, top = (fine_x >> _PHASE_BITS) - 3, (fine_y >> _PHASE_BITS) - 3
            column, row = min(max(left, 0), width - MIN_SIDE), min(max(top, 0), height - MIN_SIDE)
            x_taps = ((left - column + _SHIFT_COUNT // 2) * _PHASE_COUNT + (fine_x & _PHASE_COUNT - 1)) * 4 * MIN_SIDE
            y_taps = ((top - row + _SHIFT_COUNT // 2) * _PHASE_COUNT + (fine_y & _PHASE_COUNT - 1)) * 4 * MIN_SIDE
            first = start + row * width + column
            # Unused, and compiled away, except that bounds checking then covers the window and its weights.
            _ = pixels[first + (MIN_SIDE - 1) * (width + 1)], _TAPS[max(x_taps, y_taps) + 4 * MIN_SIDE - 1]
            derivatives = _compute_derivatives(
                pixels, first, width, _TAPS, x_taps, y_taps, probes.normal_x[i], probes.normal_y[i]
            )
        probes.gradient_x[i], probes.gradient_y[i], probes.offset[i], probes.sharpness[i] = derivatives
    phases = np.float32(_PHASE_COUNT)
    for i in range(count):
        nx, ny = probes.normal_x[i], probes.normal_y[i]
        gradient = probes.gradient_x[i] * nx + probes.gradient_y[i] * ny
        inverse = np.float32(1) / max(gradient, np.float32(1e-3))
        # Across a blurred step the logarithm of the gradient is a parabola, so one Newton step lands on its top.
        slope = probes.offset[i] * inverse
        sharpness = slope * slope - probes.sharpness[i] * inverse
        rounding_x = (np.floor(probes.x[i] * phases) + half) / phases - probes.x[i]
        rounding_y = (np.floor(probes.y[i] * phases) + half) / phases - probes.y[i]
        probes.offset[i] = slope / max(sharpness, np.float32(0.02)) + rounding_x * nx + rounding_y * ny
        probes.sharpness[i] = sharpness
        probes.strength[i] = gradient if (gradient > np.float32(1e-3)) & (sharpness > np.float32(0.02)) else zero
