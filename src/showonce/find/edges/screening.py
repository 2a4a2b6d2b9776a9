"""Screening of the coarse search's proposals, best first, on the two coarsest levels."""

from __future__ import annotations

import math

import numpy as np

from showonce.align.edges.solver import WORKSPACE_DTYPE, EdgePose, compute_linear_map, transform_point
from showonce.align.records import Record, make_dtype
from showonce.find.edges.pyramid_refinement import initialize_fit, refine_level
from showonce.find.edges.records import FIT_DTYPE, EdgeFit, Pattern, RefinementLimits, compute_angle_distance
from showonce.find.footprint import Affine, SpatialGrid, insert_item, list_nearby_items, make_grid, measure_overlap
from showonce.geometry import Array
from showonce.kernels import kernel, nonallocating_helper

_CONVINCING_COVERAGE = 0.8
_PROMISING_COVERAGE = 0.45
_COMPETING_SCORE_FRACTION = 0.8  # of another fit's coarse score
_SEPARATE_OVERLAP = 0.3
_MAX_FITS_PER_INSTANCE = 12  # a periodic surface has hundreds of equally good poses under each instance


class ScreeningState(Record):
    fit_count: int
    instance_count: int  # separate positions that hold a convincing fit
    max_matches: int  # after this many instances, only their close competitors are screened; 0 for no limit
    max_consecutive_failures: int  # after which a pattern's weaker proposals are skipped
    min_coarse_score: float


STATE_DTYPE = make_dtype(ScreeningState)


@nonallocating_helper
def _get_affine(pose: EdgePose) -> Affine:
    a, b, c, d = compute_linear_map(pose)
    return a, b, pose.x, c, d, pose.y


@nonallocating_helper
def _measure_fit_overlap(patterns: Array, fit: EdgeFit, other: EdgeFit) -> float:
    first, second = patterns[fit.pattern_index].footprint, patterns[other.pattern_index].footprint
    return measure_overlap(first, _get_affine(fit.best_pose), second, _get_affine(other.best_pose))


@nonallocating_helper
def _is_same_pose(pattern: Pattern, fit: EdgeFit, other: EdgeFit, tolerance_px: float) -> bool:
    a, b = fit.best_pose, other.best_pose
    if fit.pattern_index != other.pattern_index or a.handedness != b.handedness or a.polarity != b.polarity:
        return False
    x, y = transform_point(a, pattern.pivot[0], pattern.pivot[1])
    other_x, other_y = transform_point(b, pattern.pivot[0], pattern.pivot[1])
    has_angle = pattern.period_count > 0 and pattern.rotation_count == 0
    rotation = compute_angle_distance(a.angle, b.angle, math.tau / pattern.period_count) if has_angle else 0.0
    outline_distance = pattern.radius * max(rotation * a.scale, abs(a.scale - b.scale))
    return bool(max(math.hypot(x - other_x, y - other_y), outline_distance) < tolerance_px)


@nonallocating_helper
def _get_screened_coverage(fit: EdgeFit) -> float:
    return float(fit.coverages[max(fit.first_level - 1, 0)])


@nonallocating_helper
def _is_redundant(patterns: Array, fits: Array, fit: EdgeFit, neighbours: Array, limits: RefinementLimits) -> bool:
    """Whether fits that are already kept make this one unnecessary. It is asked before and after each level."""
    pattern, depth, competitor_count = patterns[fit.pattern_index], fit.first_level - fit.next_level, 0
    for index in neighbours:
        other = fits[index]
        coverage = _get_screened_coverage(other)
        is_convincing = coverage > _CONVINCING_COVERAGE
        tolerance_px = (1.0 if depth else 1.5 * is_convincing) * (1 << fit.first_level) / max(depth, 1)
        if _is_same_pose(pattern, fit, other, tolerance_px) and _get_screened_coverage(fit) < coverage + 0.05:
            return True
        is_larger = (
            pattern.size * fit.best_pose.scale > 1.2 * patterns[other.pattern_index].size * other.best_pose.scale
        )
        if not is_convincing or is_larger:
            continue
        if _measure_fit_overlap(patterns, fit, other) <= max(limits.max_overlap, _SEPARATE_OVERLAP):
            continue
        if depth == 0:
            competitor_count += fit.pattern_index == other.pattern_index
            is_weaker = fit.coarse_score < _COMPETING_SCORE_FRACTION * other.coarse_score
        else:
            level = fit.next_level + 1
            is_weaker = fit.coverages[level] < min(other.coverages[level] or 1.0, coverage) - 0.25
        if is_weaker or competitor_count >= _MAX_FITS_PER_INSTANCE:
            return True
    return False


@nonallocating_helper
def _list_neighbours(grid: SpatialGrid, patterns: Array, fits: Array, fit: EdgeFit, indices: Array) -> int:
    """Write the kept fits whose circles meet this one's into `indices`, and return their count."""
    pose, count = fit.best_pose, 0
    for k in range(list_nearby_items(grid, pose.x, pose.y, indices)):
        other = fits[indices[k]].best_pose
        distance = patterns[fit.pattern_index].radius * pose.scale
        distance += patterns[fits[indices[k]].pattern_index].radius * other.scale
        if (other.x - pose.x) ** 2 + (other.y - pose.y) ** 2 < distance * distance:
            indices[count], count = indices[k], count + 1
    return count


@kernel
def screen_proposals(
    base: Array,
    coarse: Array,
    layouts: Array,
    patterns: Array,
    proposals: Array,
    fits: Array,
    failure_counts: Array,
    states: Array,
    all_limits: Array,
) -> None:
    """Append the proposals that are worth refining to `fits`. The same state resumes with further proposals."""
    workspaces, covariance, zeroed = np.empty(1, WORKSPACE_DTYPE), np.empty((4, 4)), np.zeros(1, FIT_DTYPE)
    state, limits, levels = states[0], all_limits[0], (base, coarse, layouts[0])
    max_distance = 0.0
    for pattern in patterns:
        max_distance = max(max_distance, 2.2 * pattern.radius * limits.scales[1])
    grid, indices = (
        make_grid(layouts[0].right, layouts[0].bottom, max_distance, len(fits)),
        np.empty(len(fits), np.int32),
    )
    for index in range(state.fit_count):
        insert_item(grid, index, fits[index].best_pose.x, fits[index].best_pose.y)
    for proposal in proposals:
        pattern_index = proposal.pattern_index
        if proposal.score < state.min_coarse_score or state.fit_count == len(fits):
            return
        if failure_counts[pattern_index] > state.max_consecutive_failures:
            continue
        fits[state.fit_count] = zeroed[0]
        fit = fits[state.fit_count]
        initialize_fit(fit, proposal)
        neighbours = indices[: _list_neighbours(grid, patterns, fits, fit, indices)]
        is_kept = not _is_redundant(patterns, fits, fit, neighbours, limits)
        while is_kept and fit.next_level >= max(fit.first_level - 1, 0):
            is_kept = refine_level(levels, patterns[pattern_index], fit, limits, workspaces[0], covariance)
            failure_counts[pattern_index] += not is_kept
            is_kept = is_kept and not _is_redundant(patterns, fits, fit, neighbours, limits)
        if not is_kept:
            continue
        coverage = _get_screened_coverage(fit)
        failure_counts[pattern_index] = 0 if coverage > _PROMISING_COVERAGE else failure_counts[pattern_index] + 1
        is_new_instance = coverage > _CONVINCING_COVERAGE
        for index in neighbours:
            is_new_instance = is_new_instance and _measure_fit_overlap(patterns, fit, fits[index]) < _SEPARATE_OVERLAP
        state.instance_count += is_new_instance
        if is_new_instance and state.instance_count == state.max_matches:
            state.min_coarse_score = _COMPETING_SCORE_FRACTION * fit.coarse_score
        insert_item(grid, state.fit_count, fit.best_pose.x, fit.best_pose.y)
        state.fit_count += 1
