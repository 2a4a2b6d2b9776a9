"""The evidence of the classifier and of an edge fit, combined into one candidate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from showonce.find.candidate import Candidate, Defect, Point
from showonce.find.edges.appearance import FrameComparator
from showonce.find.edges.difference import Difference
from showonce.find.edges.edge_search import EdgeMatch
from showonce.find.edges.hypotheses import OrientedBox
from showonce.find.edges.model import RigidModel
from showonce.find.match import RejectionCode
from showonce.find.verification.scoring import Evidence, compute_logit, compute_score, compute_tolerance
from showonce.geometry import Array, Pose, wrap_angle
from showonce.nets.verifier import Comparison


@dataclass(frozen=True)
class PoseParameters:
    min_refined_coverage: float = 0.4
    max_disagreement: float = 0.015  # of the part's size, between the two poses, beyond the network's uncertainty
    scale_tolerance: float = 0.075  # a part that looks different may be nearer, or seen obliquely


PARAMETERS = PoseParameters()
_REJECT_DEFECT = Defect(RejectionCode.REJECT_EXAMPLE, "it looks more like one of the taught rejects than like the part")
_DISCRIMINANT_WEIGHT = 12.0  # in logits
_DISCRIMINANT_THRESHOLD = 0.3  # under a half, since much of one reject's difference is peculiar to that image
_REMEDY = "if it is a good part, add it as an example"


def make_candidates(
    comparator: FrameComparator,
    model: RigidModel,
    hypotheses: Array,
    comparison: Comparison,
    matches: Sequence[EdgeMatch],
) -> list[Candidate]:
    """Return a candidate for each of the `hypotheses`, from the classifier's `comparison` and the edge fit near it."""
    box, candidates = model.shape.box, []
    corrected = box.apply_corrections(hypotheses, comparison.correction)
    for index, (pose, match) in enumerate(zip(box.get_poses(corrected), matches, strict=True)):
        covariance = box.estimate_covariance(comparison.correction_error[index], pose.scale)
        candidate, agrees = _choose_pose(box, pose, complex(corrected["centre"][index]), covariance, match)
        difference = Difference(0.0, 0.0)
        if match.is_tight and agrees and not match.is_clear:
            difference = measure_difference(comparator, model, match)
        evidence = Evidence(
            float(comparison.same_logit[index]),
            float(hypotheses["logit"][index]),
            match.candidate.score * agrees,
            match.candidate.coverage * agrees,
            match.is_tight and agrees,
            match.is_clear and agrees,
            match.lacks_detail and agrees,
            difference.detail_area,
            difference.foreign_area,
        )
        logit = compute_logit(evidence)
        candidate.score, candidate.score_tolerance = compute_score(logit), compute_tolerance(logit)
        if candidate.score < candidate.min_score and not candidate.defect:
            location = _locate_peak(box, hypotheses[index : index + 1], comparison.difference_logits[index])
            candidate.defect = _explain_low_score(evidence, match, location)
        candidates.append(candidate)
    rows = np.flatnonzero([each.score >= each.min_score for each in candidates])
    for reject, discriminant in zip(model.rejects, model.discriminants if len(rows) else (), strict=False):
        leads = comparator.compare("classifier", [reject], corrected[rows]).same_logit - comparison.same_logit[rows]
        for row, lead in zip(rows.tolist(), leads, strict=True):
            position = discriminant.project(comparator.sample_crop(box, candidates[row], matches[row].is_reversed))
            if lead + _DISCRIMINANT_WEIGHT * (position - _DISCRIMINANT_THRESHOLD) > 0:
                candidates[row].defect = _REJECT_DEFECT
    return candidates


def measure_difference(comparator: FrameComparator, model: RigidModel, match: EdgeMatch) -> Difference:
    """Return a tight fit's smallest difference from any appearance. It is measured once."""
    if match.difference is None:
        crop = comparator.sample_crop(model.shape.box, match.candidate, match.is_reversed)
        differences = (appearance.variation_model.compare(crop) for appearance in model.appearances)
        match.difference = min(differences, key=lambda each: each.detail_area + each.foreign_area)
    return match.difference


def _choose_pose(
    box: OrientedBox, pose: Pose, centre: complex, covariance: Array, match: EdgeMatch
) -> tuple[Candidate, bool]:
    """Return a candidate at the edge fit's pose or at the network's, and whether the two agree."""
    edge = match.candidate
    shift_px = math.hypot(edge.pose.x - pose.x, edge.pose.y - pose.y)
    rotation_deg = abs(wrap_angle(edge.pose.angle - pose.angle)) if edge.geometry.symmetry else 0.0
    tolerance = (4 if match.is_tight else 1) * PARAMETERS.max_disagreement
    agrees = shift_px < 2 * math.sqrt(covariance[0, 0]) + tolerance * box.size * pose.scale
    agrees = agrees and rotation_deg < 2 * math.sqrt(covariance[2, 2]) + math.degrees(tolerance)
    if not match.is_tight:  # loose edges fit a shorter or longer part too, at the taught scale
        agrees = agrees and abs(edge.pose.scale / pose.scale - 1) < PARAMETERS.scale_tolerance
    elif agrees:
        return replace(edge), True
    candidate = replace(
        edge, foreshortening=0.0, margin=1.0, scale_tolerance=max(PARAMETERS.scale_tolerance, edge.scale_tolerance)
    )
    if agrees and edge.coverage > PARAMETERS.min_refined_coverage:
        # The edges that fit may be a shadow's or a side wall's, so the network's other opinion counts as an error.
        mismatch = (1 - edge.coverage) * np.array([shift_px, shift_px, rotation_deg, 0.0])
        candidate.covariance = edge.covariance + np.diag(mismatch**2)
    else:
        candidate.pose, candidate.anchor = pose, (centre.real, centre.imag)
        candidate.covariance, candidate.refined = covariance, False
    candidate.angle_tolerance_deg = max(edge.angle_tolerance_deg, 2 * math.sqrt(candidate.covariance[2, 2]))
    return candidate, agrees


def _explain_low_score(evidence: Evidence, match: EdgeMatch, difference_location: Point) -> Defect:
    if evidence.lacks_detail and not evidence.is_disturbed:
        return Defect(
            RejectionCode.VARIANT, f"a taught detail is missing; {_REMEDY}", match.discrepancy, is_decisive=False
        )
    if evidence.edge_score > 0.6 and not evidence.is_disturbed:
        message = f"it differs from the taught part in a detail; {_REMEDY}"
        return Defect(RejectionCode.VARIANT, message, difference_location, is_decisive=False)
    cause = "something seems to cover it" if evidence.is_disturbed else _REMEDY
    message = f"only {match.candidate.coverage:.0%} of the taught edges are there; {cause}"
    return Defect(RejectionCode.LOW_SCORE, message, match.discrepancy, is_decisive=False)


def _locate_peak(box: OrientedBox, hypothesis: Array, logits: Array) -> Point:
    """Return the point of the frame under the highest of a crop's cell `logits`."""
    row, column = divmod(int(logits.argmax()), len(logits))
    x_axes, y_axes = box.get_crop_axes(hypothesis)
    point = complex(
        (hypothesis["centre"] + ((2 * column + 1) * x_axes + (2 * row + 1) * y_axes) / len(logits) - x_axes - y_axes)[0]
    )
    return point.real, point.imag
