"""The coarse search: stencils of each pattern at every angle and scale, scanned over the frame in strips."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from showonce.align.edges.solver import NORMAL_X, NORMAL_Y, STRENGTH, X, Y
from showonce.align.pyramid import MAX_LEVELS, Pyramid
from showonce.align.records import concatenate_records
from showonce.find.config import SearchRequest
from showonce.find.edges.records import PROPOSAL_DTYPE
from showonce.find.edges.response_planes import DIRECTION_COUNT, fill_planes
from showonce.find.edges.scan import BLOCK_SIZE, GROUP_SIZE, scan_planes
from showonce.geometry import Array
from showonce.parallel import map_in_order

COARSE_THRESHOLD = 0.31
_STEP_PX = 1.3  # how far the outermost point moves from one stencil to the next
_STENCIL_POINT_COUNT = 3 * GROUP_SIZE
_MIN_STRENGTH_FRACTION = 0.25  # of the contrast of the strong edges
_MAX_SCALE_COUNT = 64  # what a cell of the scan can name
_STRIP_PIXELS = 80_000
_MAX_CELL_COUNT = 12_000_000  # positions times angles in one scan, which bounds its memory
_MIN_GRADIENT_FRACTION = 1 / 200  # of the frame's range of grey, per pixel


@dataclass(frozen=True)
class StencilBank:
    """One pattern's stencils for one level of the frame."""

    stencils: Array  # (angle, scale, point, [plane, dy, dx])
    angles: Array
    scales: Array
    wraps: bool  # the last angle is next to the first
    radius: int
    level: int
    pattern_index: int
    handedness: int
    polarity: int


def make_banks(
    patterns: Array,
    index: int,
    angles: Sequence[float],
    scales: Sequence[float],
    handedness: int,
    polarity: int,
) -> list[StencilBank]:
    """`angles` are in radians. There is one bank for each octave of scale."""
    pattern = patterns[index]
    top, period = int(pattern["top_level"]), math.tau / max(pattern["period_count"], 1)
    points = pattern["points"][top, :, : pattern["count"][top]]
    strong = points[
        :, points[STRENGTH] > _MIN_STRENGTH_FRACTION * pattern["contrast"][top]
    ]  # every point of a stencil counts the same
    points = strong if strong.shape[1] >= GROUP_SIZE else points
    points = points[
        :, np.arange(min(-(-points.shape[1] // GROUP_SIZE) * GROUP_SIZE, _STENCIL_POINT_COUNT)) % points.shape[1]
    ]
    positions, normals = (handedness * points[x] + 1j * points[y] for x, y in ((X, Y), (NORMAL_X, NORMAL_Y)))
    if (
        pattern["symmetry"] != pattern["period_count"]
    ):  # a rotation that the user calls the same may lie outside the range
        angles = (-math.pi, math.pi)
    banks = []
    for octave in range(math.floor(math.log2(scales[0]) + 0.5), math.floor(math.log2(scales[1]) + 0.5) + 1):
        low, high = max(scales[0], 2 ** (octave - 0.5)), min(scales[1], 2 ** (octave + 0.5))
        level = min(max(top + octave, 0), MAX_LEVELS - 1)
        radius_px = pattern["radius"] / 2**level
        bank_scales = _compute_midpoints(
            low, high, min(math.ceil((high - low) * radius_px / _STEP_PX), _MAX_SCALE_COUNT)
        )
        span = 0.0 if pattern["period_count"] == 0 else min(angles[1] - angles[0], period)
        rotations = _compute_midpoints(
            angles[0], angles[0] + span, math.ceil(span * radius_px * (low + high) / 2 / _STEP_PX)
        )
        rotation = np.exp(-1j * rotations)[:, None, None]
        offsets = rotation * bank_scales[:, None] / 2**level * positions
        planes = np.rint(np.angle(rotation * polarity * normals) * DIRECTION_COUNT / math.tau) % DIRECTION_COUNT
        stencils = np.stack(np.broadcast_arrays(planes, np.rint(offsets.imag), np.rint(offsets.real)), axis=-1)
        wraps = pattern["period_count"] == 1 and span > period - 1e-9
        radius = int(np.abs(stencils[..., 1:]).max())
        banks.append(
            StencilBank(
                stencils.astype(np.int16),
                rotations,
                bank_scales,
                bool(wraps),
                radius,
                level,
                index,
                handedness,
                polarity,
            )
        )
    return banks


def _compute_midpoints(low: float, high: float, count: int) -> Array:
    count = max(count, 1)
    return low + (high - low) * (np.arange(count) + 0.5) / count


def propose_poses(
    pyramid: Pyramid,
    banks: Sequence[StencilBank],
    threshold: float,
    request: SearchRequest,
    threads: int,
) -> Array:
    """Return proposals, best first. Banks on one level share its planes."""
    strips = []
    for level in sorted({bank.level for bank in banks}):
        level_banks = [bank for bank in banks if bank.level == level]
        image, margin = pyramid.images[level], max(bank.radius for bank in level_banks) + 2
        sample = image[:: image.shape[0] // 64 + 1]
        floor = max(
            6 * pyramid.gradient_noise[level], _MIN_GRADIENT_FRACTION * (float(sample.max()) - float(sample.min()))
        )
        height, width = image.shape
        image.flags.writeable = False
        stride, angle_count = width + margin, max(len(bank.angles) for bank in level_banks)
        rows = max(min(max(_STRIP_PIXELS // stride, 3 * margin), _MAX_CELL_COUNT // (stride * angle_count)), 1)
        count = -(-height // rows)
        boundaries = [height * k // count for k in range(count + 1)]
        strips += [
            _Strip(image, boundaries[k], boundaries[k + 1] - boundaries[k], margin, floor, level_banks)
            for k in range(count)
        ]

    def search(strip: _Strip) -> list[Array]:
        return strip.search(threshold, request)

    proposals = concatenate_records([each for arrays in map_in_order(search, strips, threads) for each in arrays])
    return proposals.take(np.argsort(-proposals["score"], kind="stable"))


@dataclass(slots=True)
class _Strip:
    image: Array
    first_row: int
    rows: int
    margin: int
    floor: float
    banks: list[StencilBank]

    def search(self, threshold: float, request: SearchRequest) -> list[Array]:
        width, margin = self.image.shape[1], self.margin
        stride = width + margin
        planes = np.zeros((DIRECTION_COUNT, self.rows + 2 * margin + BLOCK_SIZE // stride + 1, stride), np.uint8)
        activity = fill_planes(self.image, self.first_row - margin, self.floor, planes)
        found = []
        for bank in self.banks:
            request.check_deadline()
            peaks = scan_planes(planes, activity, bank.stencils, margin, self.rows, width, bank.wraps, threshold)
            proposals = np.empty(len(peaks), PROPOSAL_DTYPE)
            proposals["score"], proposals["level"], proposals["pattern_index"] = (
                peaks["score"],
                bank.level,
                bank.pattern_index,
            )
            proposals["x"] = peaks["x"] << bank.level
            proposals["y"] = (peaks["y"] + self.first_row) << bank.level
            proposals["angle"], proposals["scale"] = (
                bank.angles[peaks["angle_index"]],
                bank.scales[peaks["scale_index"]],
            )
            proposals["handedness"], proposals["polarity"] = bank.handedness, bank.polarity
            found.append(proposals)
        return found
