"""Whether a fit ends where the taught part does. A longer screw holds nearly every edge of a shorter one."""

from __future__ import annotations

import math

import numpy as np

from showonce.align.edges.solver import NORMAL_X, NORMAL_Y, POINT_ROWS, Workspace, X, Y, measure_agreement
from showonce.align.pyramid import Levels
from showonce.find.edges.records import EdgeFit, Pattern, get_pattern_level
from showonce.geometry import Array
from showonce.kernels import helper, nonallocating_helper

_END_FRACTION = 0.25  # of the distance from the centre to the tip
_TIP_FRACTION = 0.1  # likewise: where the edges across the end lie
_STEP_FRACTIONS = (0.35, 1.0)  # of the end's length: how far past the last side that was found to look
_COMPLETE_COVERAGE = 0.96
_MAX_POINT_COUNT = 256


@helper
def continues_past_end(levels: Levels, pattern: Pattern, fit: EdgeFit, workspace: Workspace) -> bool:
    """Whether an end is missing and the sides beside it continue. What covers an end hides those sides too."""
    level, pose = fit.score_level, fit.best_pose
    if fit.coverages[level] > _COMPLETE_COVERAGE:
        return False
    pattern_level = get_pattern_level(pattern, pose, level)
    points, count = pattern.points[pattern_level], min(pattern.count[pattern_level], _MAX_POINT_COUNT)
    shifted, pixel_px = np.empty((POINT_ROWS, _MAX_POINT_COUNT), np.float32), 1 << pattern_level
    measure_agreement(levels, level, points, count, pose, workspace)
    for quarter in range(4):
        ux, uy = math.cos(pattern.axis + quarter * math.pi / 2), math.sin(pattern.axis + quarter * math.pi / 2)
        end_px, is_missing, last_side_px = _measure_end(points, count, ux, uy, pixel_px, workspace)
        if not is_missing or end_px < 1.5 * pixel_px:  # so short a step stays within the blur of the last edge
            continue
        for fraction in _STEP_FRACTIONS:
            side_count, step_px = 0, max(fraction * end_px, 3.0 * pixel_px)
            for i in range(count):
                if (
                    _is_found_side(points, i, ux, uy, workspace)
                    and points[X, i] * ux + points[Y, i] * uy > last_side_px - step_px
                ):
                    for row in range(POINT_ROWS):
                        shifted[row, side_count] = points[row, i]
                    shifted[X, side_count] += (step_px + pixel_px) * ux
                    shifted[Y, side_count] += (step_px + pixel_px) * uy
                    side_count += 1
            if side_count >= 4 and measure_agreement(levels, level, shifted, side_count, pose, workspace) > 0.6:
                return True
            measure_agreement(levels, level, points, count, pose, workspace)
    return False


@nonallocating_helper
def _is_found_side(points: Array, i: int, ux: float, uy: float, workspace: Workspace) -> bool:
    return bool(workspace.support[i] > 0.5 and abs(points[NORMAL_X, i] * ux + points[NORMAL_Y, i] * uy) < 0.3)


@nonallocating_helper
def _measure_end(
    points: Array, count: int, ux: float, uy: float, pixel_px: int, workspace: Workspace
) -> tuple[float, bool, float]:
    """Along (ux, uy): the end's length, whether its edges across are missing, and how far the sides are found."""
    tip_px, last_side_px = 0.0, -math.inf
    for i in range(count):
        along = points[X, i] * ux + points[Y, i] * uy
        tip_px = max(tip_px, along)
        last_side_px = max(last_side_px, along) if _is_found_side(points, i, ux, uy, workspace) else last_side_px
    support, across_count = 0.0, 0
    for i in range(count):
        is_at_tip = points[X, i] * ux + points[Y, i] * uy > tip_px - max(_TIP_FRACTION * tip_px, 2 * pixel_px)
        if is_at_tip and abs(points[NORMAL_X, i] * ux + points[NORMAL_Y, i] * uy) > 0.7:
            support, across_count = support + workspace.support[i], across_count + 1
    return _END_FRACTION * tip_px, across_count >= 3 and support < 0.3 * across_count, last_side_px
