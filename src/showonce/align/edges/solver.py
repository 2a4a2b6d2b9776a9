"""A robust fit of taught edge points to a frame's edges at one pyramid level, and its uncertainty.

There are seven unknowns: x, y, angle, scale, two of shear (a tilted part), and one shift of every edge toward its
light side (exposure and gamma do that). Inside the fit each is measured in level pixels at the part's radius.
"""

from __future__ import annotations

import math
from typing import Annotated

import numpy as np

from showonce.align.edges.probe import MAX_POINTS, PointValues, Probes, probe_edges
from showonce.align.pyramid import Levels
from showonce.align.records import Record, make_dtype
from showonce.geometry import Array
from showonce.kernels import nonallocating_helper

# The rows of an array of taught points. Positions are in teach pixels from the pattern's origin.
X, Y, NORMAL_X, NORMAL_Y, STRENGTH, IMPORTANCE, SHARPNESS = range(7)
POINT_ROWS = 7
UNKNOWN_COUNT = 7
_ANGLE, _SCALE, _SHEAR, _EDGE_OFFSET = 2, 3, 4, 6


class EdgePose(Record):
    x: float
    y: float
    angle: float  # radians
    scale: float
    shear: Annotated[Array, "f8", 2]
    edge_offset_px: float  # toward each edge's light side, in level pixels
    handedness: float  # -1 for the mirror image
    polarity: float  # -1 for reversed contrast


class Workspace(Probes):
    is_found: PointValues  # 1 where the probe found an edge of the taught direction, else 0
    precision: PointValues  # of that edge's position, from 0 to 1
    weight: PointValues
    residual: PointValues
    support: PointValues  # each point's contribution to the coverage
    rotation_scores: PointValues
    jacobian: Annotated[Array, "f4", (UNKNOWN_COUNT + 1, MAX_POINTS)]  # the last row is the measured offsets
    normal: Annotated[Array, "f8", (UNKNOWN_COUNT, UNKNOWN_COUNT + 1)]
    augmented: Annotated[
        Array, "f8", (UNKNOWN_COUNT, 2 * UNKNOWN_COUNT + 1)
    ]  # ends as the identity, the step and the inverse
    prior_weight: Annotated[Array, "f8", UNKNOWN_COUNT]
    prior_step: Annotated[Array, "f8", UNKNOWN_COUNT]
    residual_px: float  # the mean absolute residual after the last fit


POSE_DTYPE, WORKSPACE_DTYPE = make_dtype(EdgePose), make_dtype(Workspace)

_MIN_COSINE = 0.88  # between the taught normal and the frame's gradient
_CAPTURE_PX = 2.0
_SUPPORT_PX = (0.35, 0.9)  # full support up to the first distance, none past the second
_REFERENCE_SHARPNESS = 0.55  # a softer edge than this gets more room, since its position varies more from part to part
_MIN_SIGMA_PX = 0.03  # how well a noise-free edge is placed
_DIRECTION_TOLERANCE = 0.05  # radians
_SHARPNESS_TOLERANCE = 0.03  # in sharpness
_EXPECTED_STRAIN = 0.015
_EXPECTED_EDGE_OFFSET_PX = 0.15
_ALIASING_PX = 0.004  # what the pixel grid does to a whole straight edge, which no number of points averages out
_LOCKED = 1e9


@nonallocating_helper
def compute_linear_map(pose: EdgePose) -> tuple[float, float, float, float]:
    """The 2x2 matrix from the pattern to the frame, row by row."""
    c, s = pose.scale * math.cos(pose.angle), pose.scale * math.sin(pose.angle)
    u, v, handedness = pose.shear[0], pose.shear[1], pose.handedness
    return (
        handedness * ((1 + u) * c - v * s),
        (1 + u) * s + v * c,
        handedness * (v * c - (1 - u) * s),
        v * s + (1 - u) * c,
    )


@nonallocating_helper
def measure_edges(levels: Levels, level: int, points: Array, count: int, pose: EdgePose, workspace: Workspace) -> None:
    """Probe the frame where the pose puts the points. `is_found` is 0 for each that found no edge of its own kind."""
    zoom = 1 / (1 << level)
    m = compute_linear_map(pose)
    a, b, c, d = (
        np.float32(m[0] * zoom),
        np.float32(m[1] * zoom),
        np.float32(m[2] * zoom),
        np.float32(m[3] * zoom),
    )
    x, y = np.float32(pose.x * zoom), np.float32(pose.y * zoom)
    unit = np.float32(pose.polarity / (pose.scale * zoom))
    for i in range(count):
        workspace.x[i] = a * points[X, i] + b * points[Y, i] + x
        workspace.y[i] = c * points[X, i] + d * points[Y, i] + y
    for i in range(count):
        workspace.normal_x[i] = unit * (a * points[NORMAL_X, i] + b * points[NORMAL_Y, i])
        workspace.normal_y[i] = unit * (c * points[NORMAL_X, i] + d * points[NORMAL_Y, i])
    probe_edges(levels, level, workspace, count)
    noise, edge_offset_px = np.float32(levels[2].noise[level]), np.float32(pose.edge_offset_px)
    zero, one, tiny = np.float32(0), np.float32(1), np.float32(1e-6)
    measured, taught = zero, tiny
    for i in range(count):
        strength, offset = workspace.strength[i], workspace.offset[i] - edge_offset_px
        squared = workspace.gradient_x[i] * workspace.gradient_x[i] + workspace.gradient_y[i] * workspace.gradient_y[i]
        aligned = strength * strength > np.float32(_MIN_COSINE**2) * squared
        found = aligned & (strength > np.float32(2.5) * noise) & (abs(offset) < np.float32(_CAPTURE_PX))
        workspace.residual[i] = offset if found else zero
        workspace.is_found[i] = one if found else zero
        blur = noise / (np.float32(_MIN_SIGMA_PX) * max(strength * workspace.sharpness[i], noise * np.float32(1e-3)))
        workspace.precision[i] = one / (one + blur * blur)
        measured += workspace.is_found[i] * strength
        taught += workspace.is_found[i] * points[STRENGTH, i]
    # A trace of shading where the part had a strong edge is no sign of that edge.
    min_gain = np.float32(0.15) * measured / taught
    for i in range(count):
        workspace.is_found[i] = (
            workspace.is_found[i] if workspace.strength[i] > min_gain * points[STRENGTH, i] else zero
        )


@nonallocating_helper
def downweight_changed_edges(points: Array, count: int, workspace: Workspace) -> None:
    """Lower the precision of edges whose direction or profile has changed, since that moves them as well."""
    for i in range(count):
        along = workspace.gradient_x[i] * workspace.normal_y[i] - workspace.gradient_y[i] * workspace.normal_x[i]
        direction_change = along / max(workspace.strength[i] * np.float32(_DIRECTION_TOLERANCE), np.float32(1e-3))
        sharpness_change = (workspace.sharpness[i] - points[SHARPNESS, i]) * np.float32(1 / _SHARPNESS_TOLERANCE)
        penalty = (
            direction_change * direction_change + sharpness_change * sharpness_change
            if workspace.is_found[i]
            else np.float32(0)
        )
        workspace.precision[i] /= np.float32(1) + workspace.precision[i] * penalty


@nonallocating_helper
def fit_pose(
    level: int, count: int, radius: float, pose: EdgePose, scales: Array, strain_tolerance: float, workspace: Workspace
) -> float:
    """Move the pose onto the edges last measured, and return how far in level pixels.

    `radius` is the pattern's, in teach pixels. `strain_tolerance` scales how far the fit may depart from a rigid pose
    within `scales`.
    """
    radius_px = radius * pose.scale / (1 << level)
    x, y, inverse_radius = (
        np.float32(pose.x / (1 << level)),
        np.float32(pose.y / (1 << level)),
        np.float32(1 / radius_px),
    )
    jacobian = workspace.jacobian
    for i in range(count):
        nx, ny, qx, qy = (
            workspace.normal_x[i],
            workspace.normal_y[i],
            (workspace.x[i] - x) * inverse_radius,
            (workspace.y[i] - y) * inverse_radius,
        )
        jacobian[0, i], jacobian[1, i] = nx, ny
        jacobian[_ANGLE, i], jacobian[_SCALE, i] = nx * qy - ny * qx, nx * qx + ny * qy
        jacobian[_SHEAR, i], jacobian[_SHEAR + 1, i] = nx * qx - ny * qy, nx * qy + ny * qx
        jacobian[_EDGE_OFFSET, i], jacobian[UNKNOWN_COUNT, i] = 1, workspace.residual[i]
    cutoff = _CAPTURE_PX + 0.5
    for _ in range(3):
        mean_weight = _accumulate_equations(count, cutoff, workspace)
        # Priors, against points whose errors are a quarter of the cutoff and shared with their neighbours.
        variance = mean_weight * (cutoff / 4) ** 2
        _set_priors(
            pose, scales, radius_px, variance / (strain_tolerance * _EXPECTED_STRAIN * radius_px) ** 2, workspace
        )
        workspace.prior_weight[_EDGE_OFFSET] = variance / (strain_tolerance * _EXPECTED_EDGE_OFFSET_PX) ** 2
        _solve_equations(workspace, UNKNOWN_COUNT + 1)
        workspace.residual_px = _update_residuals(count, workspace)
        cutoff = min(max(4.5 * workspace.residual_px, 0.1), cutoff)
    return _apply_step(level, radius_px, pose, workspace)


@nonallocating_helper
def _set_priors(pose: EdgePose, scales: Array, radius_px: float, prior_weight: float, workspace: Workspace) -> None:
    for k in range(_SCALE):
        workspace.prior_weight[k], workspace.prior_step[k] = 1e-6, 0.0
    # Tilt only shortens, so it is the longer axis that has to lie in the range.
    longer = pose.scale * (1 + math.hypot(pose.shear[0], pose.shear[1]))
    excess = longer - min(max(longer, scales[0]), scales[1])
    workspace.prior_weight[_SCALE] = prior_weight if excess != 0 or scales[0] == scales[1] else prior_weight / 30
    workspace.prior_step[_SCALE] = -excess / pose.scale * radius_px
    for k in range(2):
        workspace.prior_weight[_SHEAR + k], workspace.prior_step[_SHEAR + k] = prior_weight, -pose.shear[k] * radius_px
    workspace.prior_step[_EDGE_OFFSET] = -pose.edge_offset_px


@nonallocating_helper
def _accumulate_equations(count: int, cutoff: float, workspace: Workspace) -> float:
    """Tukey-weighted normal equations; returns the mean weight of the points in use."""
    zero, one, scale = np.float32(0), np.float32(1), np.float32(1 / cutoff**2)
    total, used = np.float32(1e-6), np.float32(1e-6)
    for i in range(count):
        tukey_weight = max(one - workspace.residual[i] * workspace.residual[i] * scale, zero)
        tukey_weight *= tukey_weight * workspace.is_found[i]
        workspace.weight[i] = tukey_weight * workspace.precision[i]
        total += workspace.weight[i]
        used += tukey_weight
    jacobian = workspace.jacobian
    for j in range(UNKNOWN_COUNT):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero
        for i in range(count):
            weighted = workspace.weight[i] * jacobian[j, i]
            s0 += weighted * jacobian[0, i]
            s1 += weighted * jacobian[1, i]
            s2 += weighted * jacobian[2, i]
            s3 += weighted * jacobian[3, i]
            s4 += weighted * jacobian[4, i]
            s5 += weighted * jacobian[5, i]
            s6 += weighted * jacobian[6, i]
            s7 += weighted * jacobian[7, i]
        for k, value in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
            workspace.normal[j, k] = value
    return float(total / used)


@nonallocating_helper
def _solve_equations(workspace: Workspace, columns: int) -> None:
    """Gauss-Jordan on the normal equations with their priors. With all the columns it gives the inverse too."""
    table = workspace.augmented
    for j in range(UNKNOWN_COUNT):
        for k in range(columns):
            table[j, k] = workspace.normal[j, k] if k <= UNKNOWN_COUNT else 1.0 * (k - UNKNOWN_COUNT - 1 == j)
        table[j, j] += workspace.prior_weight[j]
        table[j, UNKNOWN_COUNT] += workspace.prior_weight[j] * workspace.prior_step[j]
    for j in range(UNKNOWN_COUNT):
        inverse = 1 / max(table[j, j], 1e-9)
        for k in range(j, columns):
            table[j, k] *= inverse
        for row in range(UNKNOWN_COUNT):
            factor = table[row, j]
            if row != j:
                for k in range(j, columns):
                    table[row, k] -= factor * table[j, k]


@nonallocating_helper
def _update_residuals(count: int, workspace: Workspace) -> float:
    """What is left of each offset after the solved step; returns its weighted mean size."""
    for i in range(count):
        workspace.residual[i] = workspace.jacobian[UNKNOWN_COUNT, i]
    for j in range(UNKNOWN_COUNT):
        step = np.float32(workspace.augmented[j, UNKNOWN_COUNT])
        for i in range(count):
            workspace.residual[i] -= step * workspace.jacobian[j, i]
    size, total = np.float32(0), np.float32(1e-6)
    for i in range(count):
        size += workspace.weight[i] * abs(workspace.residual[i])
        total += workspace.weight[i]
    return float(size / total)


@nonallocating_helper
def _apply_step(level: int, radius_px: float, pose: EdgePose, workspace: Workspace) -> float:
    table, largest = workspace.augmented, 1e-9
    for j in range(UNKNOWN_COUNT):
        largest = max(largest, abs(table[j, UNKNOWN_COUNT]))
    step_fraction = min(1.0, _CAPTURE_PX / largest)  # no probe sees further, so a longer step is a guess
    pose.x += step_fraction * table[0, UNKNOWN_COUNT] * (1 << level)
    pose.y += step_fraction * table[1, UNKNOWN_COUNT] * (1 << level)
    pose.angle += step_fraction * table[_ANGLE, UNKNOWN_COUNT] / radius_px
    pose.scale *= math.exp(step_fraction * table[_SCALE, UNKNOWN_COUNT] / radius_px)
    for k in range(2):
        pose.shear[k] = min(
            max(pose.shear[k] + step_fraction * table[_SHEAR + k, UNKNOWN_COUNT] / radius_px, -0.1), 0.1
        )
    pose.edge_offset_px += step_fraction * table[_EDGE_OFFSET, UNKNOWN_COUNT]
    return largest


@nonallocating_helper
def compute_coverage(points: Array, count: int, workspace: Workspace) -> float:
    """The fraction of the points, by importance, that lie on an edge. Leaves each point's own fraction in `support`."""
    zero, one = np.float32(0), np.float32(1)
    far, ramp = np.float32(_SUPPORT_PX[1]), np.float32(1 / (_SUPPORT_PX[1] - _SUPPORT_PX[0]))
    supported, total = zero, np.float32(1e-6)
    for i in range(count):
        relative_sharpness = min(max(points[SHARPNESS, i] * np.float32(1 / _REFERENCE_SHARPNESS), np.float32(0.2)), one)
        workspace.support[i] = workspace.is_found[i] * min(
            max((far - abs(workspace.residual[i]) * relative_sharpness) * ramp, zero), one
        )
        supported += workspace.support[i] * points[IMPORTANCE, i]
        total += points[IMPORTANCE, i]
    return float(supported / total)


@nonallocating_helper
def estimate_covariance(
    level: int,
    count: int,
    spacing: float,
    radius: float,
    pose: EdgePose,
    scales: Array,
    workspace: Workspace,
    covariance: Array,
) -> None:
    """After a fit, drop the strain unless the frame demands it, and give the covariance of x, y, angle and scale.

    `spacing` is the distance between neighbouring points along an edge, in level pixels.
    """
    radius_px = radius * pose.scale / (1 << level)
    squares, used = np.float32(0), np.float32(0)
    for i in range(count):
        squares += workspace.weight[i] * workspace.residual[i] * workspace.residual[i]
        used += workspace.weight[i] / workspace.precision[i]
    # Neighbours fraction pixels, and so their noise; the weights also cut the tails off the residuals.
    variance = 2.0 * max(1.0, 3.0 / spacing) * (float(squares) + 1e-4) / max(float(used) - UNKNOWN_COUNT, 0.1)
    for j in range(UNKNOWN_COUNT):  # the equations, moved to the pose as it now stands
        for k in range(UNKNOWN_COUNT):
            workspace.normal[j, UNKNOWN_COUNT] -= workspace.normal[j, k] * workspace.augmented[k, UNKNOWN_COUNT]
    _set_priors(pose, scales, radius_px, workspace.prior_weight[_SHEAR], workspace)
    _solve_equations(workspace, 2 * UNKNOWN_COUNT + 1)
    is_scale_locked = scales[0] == scales[1]
    workspace.prior_step[_SCALE] = (scales[0] / pose.scale - 1) * radius_px if is_scale_locked else 0.0
    is_strained = False
    for k in range(_SCALE, _EDGE_OFFSET):
        is_strained |= abs(workspace.prior_step[k]) > max(
            0.25, 4 * math.sqrt(variance * workspace.augmented[k, UNKNOWN_COUNT + 1 + k])
        )
    if not is_strained:
        for k in range(_SCALE if is_scale_locked else _SHEAR, _EDGE_OFFSET):
            workspace.prior_weight[k] = _LOCKED
        _solve_equations(workspace, 2 * UNKNOWN_COUNT + 1)
        _apply_step(level, radius_px, pose, workspace)
    units = (float(1 << level), float(1 << level), 1 / radius_px, pose.scale / radius_px)
    for j in range(4):
        for k in range(4):
            covariance[j, k] = variance * workspace.augmented[j, UNKNOWN_COUNT + 1 + k] * units[j] * units[k]
    for j in range(2):
        covariance[j, j] += (_ALIASING_PX * (1 << level)) ** 2


@nonallocating_helper
def transform_point(pose: EdgePose, x: float, y: float) -> tuple[float, float]:
    """Map a point of the pattern into the frame."""
    a, b, c, d = compute_linear_map(pose)
    return a * x + b * y + pose.x, c * x + d * y + pose.y


@nonallocating_helper
def rotate_about(pose: EdgePose, pivot: Array, angle: float) -> None:
    """Add `angle` to the pose, keeping the pattern's point `pivot` where it is in the frame."""
    x, y = transform_point(pose, pivot[0], pivot[1])
    pose.angle += angle
    moved_x, moved_y = transform_point(pose, pivot[0], pivot[1])
    pose.x += x - moved_x
    pose.y += y - moved_y


@nonallocating_helper
def measure_agreement(
    levels: Levels, level: int, points: Array, count: int, pose: EdgePose, workspace: Workspace
) -> float:
    """Return the coverage without a fit, and so allowing for a pose that is half a pixel off."""
    measure_edges(levels, level, points, count, pose, workspace)
    supported, total = 0.0, 1e-6
    for i in range(count):
        workspace.support[i] = workspace.is_found[i] * min(max(2 - abs(workspace.residual[i]) / 0.6, 0.0), 1.0)
        supported += workspace.support[i] * points[IMPORTANCE, i]
        total += points[IMPORTANCE, i]
    return supported / total
