"""Competition between candidates: duplicates, mirror images, other parts, overlap and margins."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from showonce.find.candidate import Candidate, Defect
from showonce.find.config import SearchConfig
from showonce.find.match import RejectionCode
from showonce.find.verification.constraints import check_candidate
from showonce.find.verification.suppression import Overlap, find_overlaps
from showonce.geometry import wrap_angle

_SAME_OBJECT_OVERLAP = 0.5  # of both candidates' areas
_VETO_OVERLAP = 0.3
_VARIANT_COVERAGE_LEAD = 0.1
_VETO_CODES = (RejectionCode.MIRRORED, RejectionCode.ANGLE)
_DUPLICATE_DISTANCE, _DUPLICATE_ANGLE_DEG = 0.07, 8.0  # the distance is a fraction of the part's radius


@dataclass(slots=True)
class Decision:
    candidate: Candidate
    defect: Defect | None  # None for a match
    margin: float
    overlaps: list[Overlap]  # with the other decisions of its list
    is_redundant: bool = False  # another decision says all there is to say about its object


def verify_candidates(candidates: Iterable[Candidate], config: SearchConfig) -> list[Decision]:
    """Return a decision on each candidate, best first."""
    # Among equally good parts the larger wins, since the smaller may be a piece of it.
    ranked = sorted(candidates, key=lambda each: -each.score - 0.005 * math.log(each.geometry.radius))
    overlaps = find_overlaps([each.geometry for each in ranked], [each.matrix for each in ranked])
    decisions = [
        Decision(candidate, check_candidate(candidate, config), candidate.margin, others)
        for candidate, others in zip(ranked, overlaps, strict=True)
    ]
    for index, decision in enumerate(decisions):
        if decision.overlaps and not decision.defect:
            _apply_competition(decision, [(decisions[o.other_index], o) for o in decision.overlaps], index, config)
    return decisions


def compute_margin(best: Candidate, second: Candidate) -> float:
    """Return the significant score difference divided by 1 - second.score, clipped to [0, 1]."""
    return min(max(best.score - second.score - best.score_tolerance, 0.0) / max(1 - second.score, 1e-6), 1.0)


def _apply_competition(
    decision: Decision, neighbours: list[tuple[Decision, Overlap]], index: int, config: SearchConfig
) -> None:
    candidate = decision.candidate
    for other, overlap in neighbours:
        is_duplicate = _is_same_pose(candidate, other.candidate)
        if overlap.other_index < index and not other.defect:
            if is_duplicate or overlap.fraction > config.max_overlap:
                message = (
                    f"it overlaps a better match by {overlap.fraction:.0%}, and max_overlap is {config.max_overlap:g}"
                )
                decision.defect, decision.is_redundant = Defect(RejectionCode.OVERLAP, message), is_duplicate
                return
        elif other.defect and overlap.fraction > _VETO_OVERLAP and candidate.min_score > 0:
            is_better_measurement = is_duplicate and overlap.other_index < index
            if is_better_measurement or _vetoes(other.candidate, other.defect, candidate):
                decision.defect, decision.is_redundant = other.defect, True
                return
        is_same_object = min(overlap.fraction, overlap.other_fraction) > _SAME_OBJECT_OVERLAP
        # The mirror image of a left-handed part is no evidence against its right-handed twin.
        is_twin = other.candidate.is_mirrored and other.candidate.geometry is not candidate.geometry
        if is_same_object and not is_duplicate and not is_twin and not _has_decisive_defect(other.candidate):
            decision.margin = min(decision.margin, compute_margin(candidate, other.candidate))


def _vetoes(rejected: Candidate, defect: Defect, candidate: Candidate) -> bool:
    """Whether a rejected candidate explains the object better, so that its rejection stands for the object."""
    coverage_lead = rejected.coverage - candidate.coverage
    if defect.code == RejectionCode.VARIANT:
        # A variant fits more edges at its true position than at any other. Angles say less, since reflections stay put.
        is_shifted = math.dist(rejected.anchor, candidate.anchor) > _DUPLICATE_DISTANCE * candidate.geometry.radius
        return is_shifted and rejected.geometry is candidate.geometry and coverage_lead > _VARIANT_COVERAGE_LEAD
    if defect.code == RejectionCode.REJECT_EXAMPLE:  # at another angle, the same object may pass for the part
        return rejected.geometry is candidate.geometry and compute_margin(candidate, rejected) == 0
    is_significant = coverage_lead > candidate.coverage_tolerance or not (rejected.refined and candidate.refined)
    return defect.code in _VETO_CODES and is_significant and compute_margin(rejected, candidate) > 0


def _has_decisive_defect(candidate: Candidate) -> bool:
    return candidate.defect is not None and candidate.defect.is_decisive


def _is_same_pose(first: Candidate, second: Candidate) -> bool:
    """Whether two candidates are one pose of one part, within their uncertainty and the part's symmetry."""
    geometry = first.geometry
    if geometry is not second.geometry or first.is_mirrored != second.is_mirrored:
        return False
    variance = first.covariance.diagonal() + second.covariance.diagonal()
    rotation = wrap_angle(first.pose.angle - second.pose.angle, 360 / geometry.symmetry) if geometry.symmetry else 0.0
    if abs(rotation) > min(max(_DUPLICATE_ANGLE_DEG, 3 * math.sqrt(variance[2])), 20.0):
        return False
    distance = math.dist(*(each.pose.apply(geometry.symmetry_centre) for each in (first, second)))
    return distance < max(
        _DUPLICATE_DISTANCE * geometry.radius * first.pose.scale, 3 * math.sqrt(variance[:2].max()), 2
    )
