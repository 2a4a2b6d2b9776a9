"""Refinement down the pyramid: fit and score at each level, and stop where the frame no longer supports the fit."""

from __future__ import annotations

import math

from showonce.align.edges.probe import MAX_POINTS
from showonce.align.edges.solver import (
    EdgePose,
    Workspace,
    compute_coverage,
    downweight_changed_edges,
    estimate_covariance,
    fit_pose,
    measure_agreement,
    measure_edges,
    rotate_about,
)
from showonce.align.pyramid import Levels
from showonce.find.edges.records import (
    DISCRIMINATIVE_POINT_COUNT,
    EdgeFit,
    Pattern,
    Proposal,
    RefinementLimits,
    compute_angle_distance,
    get_pattern_level,
)
from showonce.geometry import Array
from showonce.kernels import nonallocating_helper

SUFFICIENT_SCORE = 0.5  # of a fit with just the coverage that its size needs
_POINT_COUNT_BY_DEPTH = (48, 96, 192)  # from the top level down; level 0 then uses them all
_MIN_COVERAGE_BY_DEPTH = (0.36, 0.33, 0.25)
_TIGHT_RESIDUAL_PX = 0.15  # only a fit this close has edges that are truly unchanged
_MIN_COVERAGE_FOR_ALL_POINTS, _MIN_COVERAGE_FOR_THIRD_FIT = 0.35, 0.6
_FULL_STRETCH, _STRETCHED_COVERAGE = 0.015, 0.58  # a stretched fit has had more freedom to meet chance edges
_CONVERGED_PX = 0.25
_DISTINCT_ROTATION_STEPS = 3.0
_OUT_OF_RANGE_PENALTY = 0.1  # an angle outside the range wins, and is then rejected, only if it is clearly better


@nonallocating_helper
def initialize_fit(fit: EdgeFit, proposal: Proposal) -> None:
    """`fit` must be zeroed."""
    pose = fit.pose
    pose.x, pose.y, pose.angle, pose.scale = proposal.x, proposal.y, proposal.angle, proposal.scale
    pose.handedness, pose.polarity = proposal.handedness, proposal.polarity
    fit.best_pose = pose
    fit.pattern_index, fit.coarse_score, fit.margin = proposal.pattern_index, proposal.score, 1.0
    fit.first_level = fit.next_level = fit.score_level = proposal.level


@nonallocating_helper
def _compute_score(coverage: float, size_px: float, pose: EdgePose) -> float:
    """A few coarse edges agree with many things, so nearly all must be there; hundreds of fine ones are unique."""
    stretch = min(math.hypot(pose.shear[0], pose.shear[1]) / _FULL_STRETCH, 1.0)
    required = max(min(max(0.42 + 0.15 * math.log2(128 / size_px), 0.45), 0.9), stretch * _STRETCHED_COVERAGE)
    if coverage < required:
        return SUFFICIENT_SCORE * coverage / required
    return SUFFICIENT_SCORE + (1 - SUFFICIENT_SCORE) * (coverage - required) / (1 - required)


@nonallocating_helper
def refine_level(
    levels: Levels, pattern: Pattern, fit: EdgeFit, limits: RefinementLimits, workspace: Workspace, covariance: Array
) -> bool:
    """Refine `fit` at its next level, and return whether the frame supports it there. `covariance` is scratch."""
    pose, level = fit.pose, fit.next_level
    pattern_level = get_pattern_level(pattern, pose, level)
    depth = min(fit.first_level - level, len(_MIN_COVERAGE_BY_DEPTH) - 1)
    points, count = pattern.points[pattern_level], min(pattern.count[pattern_level], _POINT_COUNT_BY_DEPTH[depth])
    min_coverage = limits.gate_factor * _MIN_COVERAGE_BY_DEPTH[depth]
    is_angle_open = pattern.rotation_count > 0 and pattern_level >= pattern.rotation_level and not fit.keeps_angle
    max_count = min(pattern.count[pattern_level], MAX_POINTS) if level == 0 and (depth > 0 or count < 48) else count
    coverage = 0.0
    for attempt in range(5):
        measure_edges(levels, level, points, count, pose, workspace)
        if level == 0 and attempt > 0 and workspace.residual_px < _TIGHT_RESIDUAL_PX:
            downweight_changed_edges(points, count, workspace)
        step_px = fit_pose(level, count, pattern.radius, pose, limits.scales, 1.0 if depth else 0.3, workspace)
        coverage = compute_coverage(points, count, workspace)
        if coverage < min_coverage * (0.75 if attempt == 0 else 1.0) or attempt == 4:
            break
        if is_angle_open and pattern_level == pattern.rotation_level:
            fit.margin, is_angle_open = _choose_rotation(levels, level, pattern, pose, limits, workspace), False
        elif step_px < _CONVERGED_PX or attempt >= (2 if coverage > _MIN_COVERAGE_FOR_THIRD_FIT else 1):
            if count == max_count or coverage < _MIN_COVERAGE_FOR_ALL_POINTS:
                break
            count = max_count
    fit.coverages[level] = coverage
    fit.is_tight = level == 0 and coverage > _MIN_COVERAGE_FOR_ALL_POINTS and workspace.residual_px < _TIGHT_RESIDUAL_PX
    score = _compute_score(coverage, pattern.size * min(pose.scale / (1 << level), 1 / (1 << pattern_level)), pose)
    if level > 0 and depth == 0:
        score = min(score, 0.9 * SUFFICIENT_SCORE)  # the search chose the pose for these very points
    if score >= fit.score:
        fit.score, fit.score_level = score, level
    is_supported = coverage >= min_coverage or (is_angle_open and depth > 0)
    fit.next_level = level - 1 if is_supported else -1
    if is_supported and coverage > 0.5 * fit.coverages[fit.score_level]:
        spacing = pattern.length[pattern_level] / count
        estimate_covariance(level, count, spacing, pattern.radius, pose, limits.scales, workspace, covariance)
        previous = fit.covariance[0, 0] + fit.covariance[1, 1]
        if depth < 2 or is_angle_open or covariance[0, 0] + covariance[1, 1] < 2 * previous or previous == 0:
            fit.best_pose, fit.residual_px = pose, workspace.residual_px * (1 << level)
            for j in range(4):
                for k in range(4):
                    fit.covariance[j, k] = covariance[j, k]
    pose.edge_offset_px *= 0.5
    return bool(is_supported)


@nonallocating_helper
def _choose_rotation(
    levels: Levels, level: int, pattern: Pattern, pose: EdgePose, limits: RefinementLimits, workspace: Workspace
) -> float:
    """Rotate a nearly round part to its best angle, and return that angle's margin over the second best."""
    count, points = pattern.rotation_count, pattern.discriminative_points
    step, period = math.tau / max(pattern.period_count, 1) / count, math.tau / max(pattern.symmetry, 1)
    middle, half_range = (limits.angles[0] + limits.angles[1]) / 2, (limits.angles[1] - limits.angles[0]) / 2
    scores, best = workspace.rotation_scores, 0
    for k in range(count):
        scores[k] = measure_agreement(levels, level, points, DISCRIMINATIVE_POINT_COUNT, pose, workspace)
        if pattern.symmetry and compute_angle_distance(pose.angle, middle, period) > half_range + step:
            scores[k] -= _OUT_OF_RANGE_PENALTY
        best = k if scores[k] > scores[best] else best
        rotate_about(pose, pattern.pivot, step)
    rotate_about(pose, pattern.pivot, (best - count) * step)
    second_score = 0.0
    for k in range(count if pattern.symmetry else 0):
        if compute_angle_distance(k * step, best * step, period) > _DISTINCT_ROTATION_STEPS * step:
            second_score = max(second_score, scores[k])
    return float(min(max(scores[best] - second_score, 0.0) / max(1 - second_score, 0.03), 1.0))
