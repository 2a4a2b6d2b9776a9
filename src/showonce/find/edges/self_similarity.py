"""How a pattern resembles itself when rotated, shifted or mirrored, from a search of its own teach image."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from showonce.align.edges.probe import MAX_POINTS
from showonce.align.edges.solver import (
    IMPORTANCE,
    POSE_DTYPE,
    STRENGTH,
    WORKSPACE_DTYPE,
    measure_agreement,
    rotate_about,
)
from showonce.align.pyramid import Pyramid
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.edges.coarse_search import COARSE_THRESHOLD, make_banks, propose_poses
from showonce.find.edges.evidence import MIN_DETAIL_CONTRAST, get_max_missing_count
from showonce.find.edges.records import DISCRIMINATIVE_POINT_COUNT
from showonce.find.edges.refiner import CandidateRefiner, make_limits
from showonce.geometry import Array, Pose, wrap_angle
from showonce.kernels import kernel

_ROTATION_RADIUS_PX = 128  # rotations are tried at the finest level where the part's radius is within this
_SHIFT_RADIUS_PX = 200  # likewise for shifts
_MAX_SYMMETRY_ORDER = 120
_SIMILAR_COVERAGE = 0.6
_MAX_PROPOSAL_COUNT = 24
_MAX_ALTERNATIVE_COUNT = 8


@dataclass(frozen=True, slots=True)
class AlternativePose:
    """A pose of the pattern on itself at which it nearly fits. A mirrored one negates x first."""

    pose: Pose
    is_mirrored: bool
    coverage: float
    is_shift: bool  # it moves the pattern by a period, without rotating it


def analyse_self_similarity(pyramid: Pyramid, patterns: Array, symmetry: int | None) -> list[AlternativePose]:
    """Fill in the one pattern's symmetry and rotation search, and return its alternative poses, best first.

    A given `symmetry` replaces the detected one.
    """
    pattern = patterns[0]
    refiner = CandidateRefiner(pyramid, patterns, make_limits(SearchConfig(max_overlap=1.0)), SearchRequest())
    upright, mirrored = (_search_teach_image(refiner, handedness) for handedness in (1, -1))
    if len(mirrored) and _is_exact(pyramid, patterns, mirrored["best_pose"][:1], 0.0):
        mirrored = mirrored[:0]  # the mirror image is the same shape
    rotated = upright[np.cos(upright["best_pose"]["angle"]) < math.cos(math.radians(25))]
    if len(rotated) and _get_coverage(rotated[0]) > _SIMILAR_COVERAGE:
        pattern["pivot"] = _compute_pivot(rotated[0]["best_pose"], pattern["origin"])
    rotations = np.linspace(0.4, math.tau - 0.4, 31)
    is_nearly_round = measure_support(pyramid, patterns, pattern["top_level"], rotations).mean() > _SIMILAR_COVERAGE
    order = _detect_symmetry(pyramid, patterns, rotated)
    pattern["symmetry"] = order if symmetry is None else symmetry
    pattern["period_count"] = math.gcd(order, pattern["symmetry"])
    if is_nearly_round and pattern["period_count"]:
        _prepare_rotation_search(pyramid, patterns)
    alternatives = (
        _list_alternatives(pattern, upright)[:_MAX_ALTERNATIVE_COUNT] + _list_alternatives(pattern, mirrored)[:4]
    )
    alternatives = [each for each in alternatives if not each.is_shift] + _list_shifts(pyramid, patterns)
    return sorted(alternatives, key=lambda alternative: -alternative.coverage)


def _list_alternatives(pattern: np.void, fits: Array) -> list[AlternativePose]:
    alternatives = []
    for fit in fits:
        best, (x, y) = fit["best_pose"], pattern["origin"].tolist()
        pose = Pose(float(best["x"]) - x, float(best["y"]) - y, wrap_angle(math.degrees(best["angle"])))
        is_centred = math.dist(pose.apply(pattern["pivot"]), pattern["pivot"]) < 2
        is_symmetry = not pattern["symmetry"] or abs(wrap_angle(pose.angle, 360 / pattern["symmetry"])) < 3
        is_mirrored = bool(best["handedness"] < 0)
        if _get_coverage(fit) > _SIMILAR_COVERAGE and (is_mirrored or not (is_centred and is_symmetry)):
            is_shift = is_symmetry and not is_mirrored
            alternatives.append(AlternativePose(pose, is_mirrored, _get_coverage(fit), is_shift))
    return alternatives


def _list_shifts(pyramid: Pyramid, patterns: Array) -> list[AlternativePose]:
    """Return the shifts along the sides of the pattern's rectangle at which it repeats; the scan misses them."""
    pattern = patterns[0]
    level = min(max(math.ceil(math.log2(pattern["radius"] / _SHIFT_RADIUS_PX)), 0), pattern["top_level"])
    points = pattern["points"][level, :, : pattern["count"][level]]
    _, sides, angle_deg = cv2.minAreaRect(np.ascontiguousarray(points[:2].T))
    shifts = []
    for side, angle in zip(sides, np.radians([angle_deg, angle_deg + 90]), strict=True):
        offsets = np.arange(0, side / 3, 2.0**level)[:, None] * (math.cos(angle), math.sin(angle))
        poses = np.array([(*(pattern["origin"] + offset), 0, 1, (0, 0), 0, 1, 1) for offset in offsets], POSE_DTYPE)
        supports = _measure_poses(*pyramid.buffers, patterns, int(level), poses, np.zeros(len(poses)))
        coverages = supports @ points[IMPORTANCE] / points[IMPORTANCE].sum()
        for k in range(3, len(poses) - 1):
            is_peak = coverages[k - 1] < coverages[k] >= coverages[k + 1]
            if is_peak and coverages[k] > max(_SIMILAR_COVERAGE, coverages[:k].min() + 0.15):
                shifts += [
                    AlternativePose(Pose(*(sign * offsets[k]).tolist()), False, float(coverages[k]), True)
                    for sign in (1, -1)
                ]
    return sorted(shifts, key=lambda shift: -shift.coverage)[:_MAX_ALTERNATIVE_COUNT]


def _get_coverage(fit: np.void) -> float:
    return float(fit["coverages"][fit["score_level"]])


def _search_teach_image(refiner: CandidateRefiner, handedness: int) -> Array:
    banks = make_banks(refiner.patterns, 0, (-math.pi, math.pi), (1, 1), handedness, 1)
    proposals = propose_poses(refiner.pyramid, banks, COARSE_THRESHOLD, refiner.request, 1)
    fits, _ = refiner.refine_proposals(proposals[:_MAX_PROPOSAL_COUNT])
    return fits[np.argsort(-fits["coverages"][:, :2].sum(axis=1), kind="stable")]


def _compute_pivot(pose: np.void, origin: Array) -> Array:
    """Return the point of the pattern that this rotated pose leaves where it was."""
    rotation = Pose(angle=math.degrees(pose["angle"])).matrix[:, :2]
    return np.linalg.solve(np.eye(2) - rotation, np.array([pose["x"], pose["y"]]) - origin)


def measure_support(
    pyramid: Pyramid, patterns: Array, level: int, rotations: Array, pose: Array | None = None
) -> Array:
    """Return the support of each point of a level, for each rotation about the pivot from `pose` (default: taught)."""
    start = [(*patterns[0]["origin"], 0, 1, (0, 0), 0, 1, 1)] if pose is None else pose
    return _measure_poses(
        *pyramid.buffers,
        patterns,
        int(level),
        np.array(start, POSE_DTYPE).repeat(len(rotations)),
        np.asarray(rotations, float),
    )


@kernel
def _measure_poses(
    base: Array, coarse: Array, layouts: Array, patterns: Array, level: int, poses: Array, rotations: Array
) -> Array:
    pattern, workspaces = patterns[0], np.empty(1, WORKSPACE_DTYPE)
    count = pattern.count[level]
    supports = np.empty((len(rotations), count), np.float32)
    for k in range(len(rotations)):
        pose = poses[k]
        rotate_about(pose, pattern.pivot, rotations[k])
        measure_agreement((base, coarse, layouts[0]), level, pattern.points[level], count, pose, workspaces[0])
        for i in range(count):
            supports[k, i] = workspaces[0].support[i]
    return supports


def _is_exact(pyramid: Pyramid, patterns: Array, pose: Array | None, rotation: float) -> bool:
    """Whether no detail is missing. A percentage alone would overlook the keyway of a large gear."""
    pattern = patterns[0]
    support = measure_support(pyramid, patterns, 0, np.array([rotation]), pose)[0]
    importance = pattern["points"][0, IMPORTANCE, : len(support)]
    is_detail = pattern["points"][0, STRENGTH, : len(support)] > MIN_DETAIL_CONTRAST * pattern["contrast"][0]
    missing_count = np.count_nonzero((support < 0.1) & is_detail)
    return bool(missing_count <= get_max_missing_count(len(support)) and np.average(support, weights=importance) > 0.9)


def _detect_symmetry(pyramid: Pyramid, patterns: Array, rotated: Array) -> int:
    if not len(rotated) or _get_coverage(rotated[0]) < 0.85:
        return 1
    if all(_is_exact(pyramid, patterns, None, rotation) for rotation in (0.7, 1.3, 2.4, 3.9)):
        return 0
    orders = np.arange(2, _MAX_SYMMETRY_ORDER + 1)
    likely = orders[measure_support(pyramid, patterns, 0, math.tau / orders).mean(axis=1) > 0.9]
    for order in likely[::-1].tolist():
        # Every step counts: a small hexagon also repeats after 3, 120 and 180 degrees.
        if all(_is_exact(pyramid, patterns, None, k * math.tau / order) for k in range(order // 2, 0, -1)):
            return int(order)
    return 1


def _prepare_rotation_search(pyramid: Pyramid, patterns: Array) -> None:
    """Choose, one at a time, the point that best rules out the rotations that the earlier points allow."""
    pattern = patterns[0]
    level = min(max(math.ceil(math.log2(pattern["radius"] / _ROTATION_RADIUS_PX)), 0), pattern["top_level"])
    period = math.tau / pattern["period_count"]
    count = min(math.ceil(period * pattern["radius"] / 2**level), MAX_POINTS)
    if count < 8:
        return
    points = pattern["points"][level, :, : pattern["count"][level]]
    misses = 1 - measure_support(pyramid, patterns, level, np.arange(2, count - 1) * period / count)
    remaining, weights = np.ones(len(misses), np.float32), points[IMPORTANCE] ** 2
    for k in range(DISCRIMINATIVE_POINT_COUNT):
        chosen = int(np.argmax(remaining @ misses * weights))
        pattern["discriminative_points"][:, k] = points[:, chosen]
        remaining *= 1 - 0.5 * misses[:, chosen]
        weights[chosen] *= 0.3
    pattern["rotation_count"], pattern["rotation_level"] = count, level
