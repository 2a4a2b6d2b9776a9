"""The rectangle metric of Jiang et al. (2011), the success curve, and their summaries."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from showonce.geometry import Array, wrap_angle

OVERLAP_THRESHOLDS = np.arange(20) / 20  # the template-matching literature's AUC is the mean success at these
MAX_ANGLE_DEG = 30.0
ASPECT_EDGES = (1.0, 1.5, 2.0, 3.0, 5.0, math.inf)


@dataclass(frozen=True, slots=True)
class InstanceResult:
    """The match of one labelled instance. The errors are None if no match overlaps it."""

    overlap: float = 0.0
    angle_deg: float | None = None  # modulo 180 degrees, as for a parallel gripper
    position_px: float | None = None
    flipped: bool = False

    def is_success(self, min_overlap: float) -> bool:
        return self.overlap > min_overlap and self.angle_deg is not None and self.angle_deg <= MAX_ANGLE_DEG


@dataclass(frozen=True)
class TrialResult:
    trial: str
    group: str
    method: str
    aspect: float  # of the taught region: longer side over shorter
    hits: tuple[InstanceResult, ...]
    extra: int  # matches assigned to no labelled instance
    ms: float | None  # None where the part could not be taught
    refusal: str = ""


def jaccard(first: Array, second: Array) -> float:
    """Eq. 9 of the grasping paper, for convex outlines."""
    a, b = (cv2.convexHull(np.asarray(outline - first[0], np.float32)) for outline in (first, second))
    intersection = max(cv2.intersectConvexConvex(a, b)[0], 0.0)
    union = cv2.contourArea(a) + cv2.contourArea(b) - intersection
    return min(intersection / union, 1.0) if union > 0 else 0.0


def _compute_direction_deg(rectangle: Array) -> float:
    dx, dy = rectangle[1] - rectangle[0]
    return math.degrees(math.atan2(-dy, dx))


def compare_rectangle(found: Array, expected: Array, directed: bool) -> InstanceResult:
    """Compare `found` with the best of the `expected` rectangles, preferring one within 30 degrees."""
    angle_errors = [_compute_direction_deg(found) - _compute_direction_deg(target) for target in expected]
    flipped = directed and all(abs(wrap_angle(angle_error)) > 180 - MAX_ANGLE_DEG for angle_error in angle_errors)
    hits = [
        InstanceResult(
            overlap, abs(wrap_angle(angle_error, 180)), math.dist(found.mean(axis=0), target.mean(axis=0)), flipped
        )
        for target, angle_error in zip(expected, angle_errors, strict=True)
        if (overlap := jaccard(found, target)) > 0
    ]
    return max(hits, key=lambda hit: (hit.is_success(0.25), hit.overlap), default=InstanceResult())


def assign_matches(
    found: Sequence[Array], targets: Sequence[Array], directed: bool
) -> tuple[tuple[InstanceResult, ...], int]:
    """Assign each target at most one rectangle, greedily by overlap. Also return the unassigned count."""
    pairs = [(compare_rectangle(f, t, directed), i, j) for i, f in enumerate(found) for j, t in enumerate(targets)]
    hits, used = [InstanceResult()] * len(targets), set()
    for hit, i, j in sorted(pairs, key=lambda pair: -pair[0].overlap):
        if hit.overlap and i not in used and not hits[j].overlap:
            hits[j] = hit
            used.add(i)
    return tuple(hits), len(found) - len(used)


def _compute_percentage(flags: Sequence[bool]) -> float | None:
    return 100 * float(np.mean(flags)) if flags else None


def summarise_results(results: Sequence[TrialResult], mm_per_px: float | None = None) -> dict[str, Any]:
    """Return the metrics of one method on one group. A metric with no samples is None."""
    hits = [hit for result in results for hit in result.hits]
    angles = [hit.angle_deg for hit in hits if hit.angle_deg is not None]
    offsets = [hit.position_px for hit in hits if hit.position_px is not None]
    times = [result.ms for result in results if result.ms is not None]
    curve = (
        [float(np.mean([hit.overlap > threshold for hit in hits])) for threshold in OVERLAP_THRESHOLDS] if hits else []
    )
    by_aspect = []
    for low, high in itertools.pairwise(ASPECT_EDGES):
        successes = [hit.is_success(0.25) for result in results if low <= result.aspect < high for hit in result.hits]
        name = f"{low:g} to {high:g}" if math.isfinite(high) else f"{low:g} and over"
        by_aspect.append({"aspect": name, "parts": len(successes), "success_25": _compute_percentage(successes)})
    return {
        "group": results[0].group,
        "method": results[0].method,
        "pictures": len(results),
        "parts": len(hits),
        "auc": float(np.mean(curve)) if hits else None,
        "success_25": _compute_percentage([hit.is_success(0.25) for hit in hits]),
        "success_50": _compute_percentage([hit.is_success(0.5) for hit in hits]),
        "angle_deg": float(np.mean(angles)) if angles else None,
        "position_px": float(np.mean(offsets)) if offsets else None,
        "position_mm": float(np.mean(offsets)) * mm_per_px if offsets and mm_per_px else None,
        "flipped": sum(hit.flipped for hit in hits),
        "extra": sum(result.extra for result in results),
        "untaught": len(results) - len(times),
        "ms": float(np.median(times)) if times else None,
        "success_curve": curve,
        "by_aspect": by_aspect,
    }
