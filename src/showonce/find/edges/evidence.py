"""Local evidence in both directions: taught edges that the frame lacks, and edges in the frame that the part lacks."""

from __future__ import annotations

import math

from showonce.align.edges.solver import NORMAL_X, NORMAL_Y, STRENGTH, Workspace, measure_agreement, measure_edges
from showonce.align.pyramid import Levels
from showonce.find.edges.records import EdgeFit, Pattern, get_pattern_level
from showonce.geometry import Array
from showonce.kernels import nonallocating_helper

MIN_DETAIL_CONTRAST = 0.09  # of the strong edges' contrast: a fainter edge is no feature of the part
_MIN_DETAIL_TO_NOISE = 9.0  # noise alone can hide a fainter edge
_MIN_EXTRA_CONTRAST = 0.3  # of the strong edges' contrast
_MIN_EXTRA_TO_NOISE = 5.0
_MAX_MISSING_FRACTION = 0.2  # of a part that is otherwise unchanged
_MAX_FLAT_GRADIENT = 0.3  # of the taught edge's
_DETAIL_RADIUS, _MIN_DETAIL_LENGTH = 0.2, 0.2  # of the part's size
_MAX_MEAN_NORMAL = 0.55  # the edges round a detail face every way; those lost to a touching neighbour face one way


@nonallocating_helper
def measure_evidence(levels: Levels, pattern: Pattern, fit: EdgeFit, workspace: Workspace) -> None:
    """Fill in the fit's missing and extra points, and its clutter."""
    pose, level, noise = fit.best_pose, 0 if fit.is_tight else fit.score_level, levels[2].noise
    pattern_level = get_pattern_level(pattern, pose, level)
    points, count = pattern.points[pattern_level], pattern.count[pattern_level]
    measure_agreement(levels, level, points, count, pose, workspace)
    measured, taught = 1e-6, 1e-6
    for i in range(count):
        measured += workspace.is_found[i] * workspace.strength[i]
        taught += workspace.is_found[i] * points[STRENGTH, i]
    gain = measured / taught
    min_strength = max(
        MIN_DETAIL_CONTRAST * pattern.contrast[pattern_level], _MIN_DETAIL_TO_NOISE * noise[level] / gain
    )
    for i in range(count):
        if workspace.support[i] < 0.1 and points[STRENGTH, i] > min_strength:
            fit.missing_count += 1
            fit.missing_centre[0] += (workspace.x[i] * (1 << level) - fit.missing_centre[0]) / fit.missing_count
            fit.missing_centre[1] += (workspace.y[i] * (1 << level) - fit.missing_centre[1]) / fit.missing_count
    if fit.is_tight and 0 < fit.missing_count < _MAX_MISSING_FRACTION * count:
        _find_absent_detail(
            levels,
            pattern,
            points,
            count,
            gain,
            max(min_strength, _MIN_EXTRA_CONTRAST * pattern.contrast[pattern_level]),
            fit,
            workspace,
        )

    level = min(max(pattern.plain_level + math.floor(math.log2(pose.scale) + 0.5), 0), fit.first_level)
    min_gradient = max(
        _MIN_EXTRA_CONTRAST * pattern.contrast[pattern.plain_level] * gain, _MIN_EXTRA_TO_NOISE * noise[level]
    )
    measure_edges(levels, level, pattern.plain_points, pattern.plain_count, pose, workspace)
    for i in range(pattern.plain_count):
        if workspace.gradient_x[i] ** 2 + workspace.gradient_y[i] ** 2 > min_gradient**2:
            fit.extra_count += 1
            fit.extra_centre[0] += (workspace.x[i] * (1 << level) - fit.extra_centre[0]) / fit.extra_count
            fit.extra_centre[1] += (workspace.y[i] * (1 << level) - fit.extra_centre[1]) / fit.extra_count
    fit.clutter = fit.extra_count / max(pattern.plain_count, 1)


@nonallocating_helper
def _find_absent_detail(
    levels: Levels,
    pattern: Pattern,
    points: Array,
    count: int,
    gain: float,
    min_strength: float,
    fit: EdgeFit,
    workspace: Workspace,
) -> None:
    """Look for a compact group of taught edges where the frame is flat, neither saturated nor past its border."""
    base, _, layout = levels
    indices, flat_count = workspace.weight, 0
    for i in range(count):
        x, y, limit = workspace.x[i], workspace.y[i], _MAX_FLAT_GRADIENT * gain * points[STRENGTH, i]
        is_flat = workspace.gradient_x[i] ** 2 + workspace.gradient_y[i] ** 2 < limit * limit
        is_inside = 0 <= x < layout.right - 0.5 and 0 <= y < layout.bottom - 0.5
        if (
            is_flat
            and is_inside
            and points[STRENGTH, i] > min_strength
            and base[int(y) * layout.width[0] + int(x)] < layout.saturation
        ):
            indices[flat_count], flat_count = i, flat_count + 1
    size, spacing = pattern.size * fit.best_pose.scale, pattern.length[0] / pattern.count[0] * fit.best_pose.scale
    best_count = max(_MIN_DETAIL_LENGTH * size / spacing, 5.0)
    for first in indices[:flat_count]:
        x, y, member_count, normal_x, normal_y = workspace.x[int(first)], workspace.y[int(first)], 0, 0.0, 0.0
        for second in indices[:flat_count]:
            j = int(second)
            if (workspace.x[j] - x) ** 2 + (workspace.y[j] - y) ** 2 < (_DETAIL_RADIUS * size) ** 2:
                member_count, normal_x, normal_y = (
                    member_count + 1,
                    normal_x + points[NORMAL_X, j],
                    normal_y + points[NORMAL_Y, j],
                )
        if member_count > best_count and math.hypot(normal_x, normal_y) < _MAX_MEAN_NORMAL * member_count:
            best_count, fit.lacks_detail, fit.missing_centre[0], fit.missing_centre[1] = member_count, True, x, y


def get_max_missing_count(point_count: int) -> float:
    """Return how many of a pattern's points may be missing by chance."""
    return 1 + 0.003 * point_count
