"""The exhaustive search at the top level: every position, angle and scale, 64 positions at a time.

The planes are flattened, so one point of one stencil is one offset, and a score is a sum of contiguous slices.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from showonce.align.records import Record, make_dtype
from showonce.find.edges.response_planes import MAX_RESPONSE
from showonce.geometry import Array
from showonce.kernels import kernel, llvm_intrinsic, nonallocating_helper

BLOCK_SIZE = 64
GROUP_SIZE = 16
_SCALE_BITS = 6  # a cell holds its score above these bits, and which scale gave it in them
# After each group of points, a block is dropped unless a position has this fraction of the threshold.
_MIN_PARTIAL_FRACTION = np.array([0.7, 0.85, 0.95, 1.0])


class Peak(Record):
    score: float
    x: int
    y: int
    angle_index: int
    scale_index: int


PEAK_DTYPE = make_dtype(Peak)


@llvm_intrinsic
def _add_group(typing: Any, planes: Any, at: Any, offsets: Any, first: Any, sums: Any, keep: Any, min_sum: Any) -> Any:
    """sums = sums * keep + the blocks at GROUP_SIZE offsets from `at`. Return a bit for each sum >= `min_sum`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        plane_data, offset_data, sum_data = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data for k in (0, 2, 4)
        )
        narrow, wide = ir.VectorType(ir.IntType(8), BLOCK_SIZE), ir.VectorType(ir.IntType(16), BLOCK_SIZE)
        block, total = builder.gep(plane_data, [arguments[1]]), narrow(None)
        for k in range(GROUP_SIZE):
            offset = builder.load(builder.gep(offset_data, [builder.add(arguments[3], arguments[3].type(k))]))
            pointer = builder.bitcast(builder.gep(block, [offset]), narrow.as_pointer())
            total = builder.add(total, builder.load(pointer, align=1))
        target = builder.bitcast(sum_data, wide.as_pointer())
        before = builder.select(arguments[5], builder.load(target, align=1), wide(None))
        builder.store(after := builder.add(before, builder.zext(total, wide)), target, align=1)
        one = builder.insert_element(wide(None), arguments[6], ir.IntType(32)(0))
        threshold = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), BLOCK_SIZE)(None))
        return builder.bitcast(builder.icmp_signed(">=", after, threshold), ir.IntType(BLOCK_SIZE))

    return types.uint64(planes, types.intp, offsets, types.intp, sums, types.boolean, types.int16), generate


@llvm_intrinsic
def _count_trailing_zeros(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return bits(bits), generate


@kernel
def scan_planes(
    planes: Array, activity: Array, stencils: Array, margin: int, rows: int, width: int, wraps: bool, threshold: float
) -> Array:
    """Return the local maxima over position and angle, as PEAK_DTYPE records.

    `stencils` is (angle, scale, point, [plane, dy, dx]). Rows `margin` to `margin + rows` of the planes are searched,
    and y counts from there. Every stencil must extend less than `margin` - 2 pixels, and the planes must be that much
    wider than `width`, with a block to spare below.
    """
    angles, scales, points = stencils.shape[:3]
    stride, flat = planes.shape[2], planes.reshape(-1)
    offsets, radius = np.empty(angles * scales * points, np.int32), 0
    for k, (plane, dy, dx) in enumerate(stencils.reshape(-1, 3)):
        offsets[k] = (plane * planes.shape[1] + dy) * stride + dx
        radius = max(radius, abs(dy), abs(dx))
    groups, min_sum = points // GROUP_SIZE, np.empty(len(_MIN_PARTIAL_FRACTION), np.int16)
    for g in range(groups):
        min_sum[g] = max(
            threshold * MAX_RESPONSE * GROUP_SIZE * (g + 1) * (1.0 if g == groups - 1 else _MIN_PARTIAL_FRACTION[g]), 1
        )
    # One more row and column each way, so that a peak in the searched rows has all of its neighbours.
    origin, blocks = (margin - 1) * stride - 1, ((rows + 2) * stride + 2) // BLOCK_SIZE + 1
    # Blocks of bare table fraction row 0 below, and those with no hit fraction slot 0. Both stay empty.
    row_of, block_of, active_count = np.zeros(blocks, np.int32), np.empty(blocks + 1, np.int32), 1
    for block in range(blocks):
        at, edge_pixels = origin + block * BLOCK_SIZE, 0
        for row in range(at - radius * stride, at + radius * stride + 1, stride):
            edge_pixels += activity[np.uint64(row + BLOCK_SIZE + radius)] - activity[np.uint64(row - radius)]
        if edge_pixels >= threshold * points:
            row_of[block], block_of[active_count], active_count = active_count, block, active_count + 1
    hits, slots = np.zeros((active_count, angles), np.uint64), np.zeros((active_count, angles), np.int32)
    cells = np.empty((active_count * angles, BLOCK_SIZE), np.uint16)
    sums, used = np.empty(BLOCK_SIZE, np.uint16), 0
    for lane in range(BLOCK_SIZE):
        cells[0, lane] = 0
    for angle in range(angles):
        for block in range(1, active_count):
            at = origin + block_of[block] * BLOCK_SIZE
            for scale in range(scales):
                first = (angle * scales + scale) * points
                for g in range(groups):
                    reached = _add_group(flat, at, offsets, first + g * GROUP_SIZE, sums, g > 0, min_sum[g])
                    if not reached:
                        break
                if not reached:
                    continue
                if not hits[block, angle]:
                    slots[block, angle] = used = used + 1
                    for lane in range(BLOCK_SIZE):
                        cells[used, lane] = 0
                hits[block, angle] |= reached
                for lane in range(BLOCK_SIZE):
                    cells[used, lane] = max(cells[used, lane], np.uint16(sums[lane] << _SCALE_BITS | scale))
    total = 0
    for block in range(1, active_count):
        for angle in range(angles):
            left = hits[block, angle]
            while left:
                bit = np.uint64(1) << _count_trailing_zeros(left)
                position = block_of[block] * BLOCK_SIZE + np.int64(_count_trailing_zeros(left))
                left ^= bit
                inside = stride < position <= (rows + 1) * stride
                if (
                    inside
                    and _is_peak(cells, slots, row_of, position, angle, stride, wraps)
                    and (position - 1) % stride < width
                ):
                    total += 1
                else:
                    hits[block, angle] ^= bit
    peaks = np.empty(total, PEAK_DTYPE)
    for block in range(1, active_count):
        for angle in range(angles):
            left = hits[block, angle]
            while left:
                lane = int(np.int64(_count_trailing_zeros(left)))
                left &= left - np.uint64(1)
                cell, position, total = (
                    cells[slots[block, angle], lane],
                    block_of[block] * BLOCK_SIZE + lane - 1,
                    total - 1,
                )
                peak = peaks[total]
                peak.score = (cell >> _SCALE_BITS) / (MAX_RESPONSE * points)
                peak.x, peak.y = position % stride, position // stride - 1
                peak.angle_index, peak.scale_index = angle, cell & ((1 << _SCALE_BITS) - 1)
    return peaks


@nonallocating_helper
def _is_peak(cells: Array, slots: Array, row_of: Array, position: int, angle: int, stride: int, wraps: bool) -> bool:
    """Of equal neighbours the first wins, so a plateau gives one peak."""
    angles = slots.shape[1]
    value = cells[slots[row_of[position // BLOCK_SIZE], angle], position % BLOCK_SIZE]
    for angle_step in (0, -1, 1):
        other = angle + angle_step
        if not 0 <= other < angles:
            if not wraps:
                continue
            other = angles - 1 if other < 0 else 0
        for down in (0, -stride, stride):
            for across in (-1, 1, 0):
                neighbour_position = position + down + across
                neighbour = cells[
                    slots[row_of[neighbour_position // BLOCK_SIZE], other], neighbour_position % BLOCK_SIZE
                ]
                if neighbour > value or (
                    neighbour == value
                    and (neighbour_position < position or (neighbour_position == position and other < angle))
                ):
                    return False
    return True
