"""What a candidate must satisfy on its own: the score, the angle and scale ranges, and the method's evidence."""

from __future__ import annotations

import math

from showonce.find.candidate import Candidate, Defect
from showonce.find.config import SearchConfig
from showonce.find.match import RejectionCode
from showonce.geometry import wrap_angle

_MAX_FORESHORTENING = 0.08  # a tilt of 23 degrees
_MIRRORED = Defect(
    RejectionCode.MIRRORED,
    "it is the mirror image of the taught part, so it may be overturned; to find it, teach this side as another part",
)


def check_candidate(candidate: Candidate, config: SearchConfig) -> Defect | None:
    """Return why the candidate is no match, whatever lies near it, or None."""
    defect, has_threshold = candidate.defect, candidate.min_score > 0
    if candidate.score < candidate.min_score:
        return _describe_low_score(candidate)
    if candidate.is_mirrored:
        return _MIRRORED
    if defect and defect.is_decisive and has_threshold:
        return defect
    if not (candidate.refined or has_threshold):  # a coarse pose is then moved into the ranges
        return None
    return _check_scale(candidate, config) or _check_angle(candidate, config)


def compute_angle_offset(candidate: Candidate, config: SearchConfig) -> float:
    """Return the distance from the middle of the angle range to the candidate's nearest equivalent angle."""
    symmetry = candidate.geometry.symmetry
    return wrap_angle(candidate.pose.angle - sum(config.angle) / 2, 360 / symmetry) if symmetry else 0.0


def _describe_low_score(candidate: Candidate) -> Defect:
    figures = f"it scores {candidate.score:.2f}, and min_score is {candidate.min_score:.2f}"
    if defect := candidate.defect:
        return Defect(defect.code, f"{defect.message} ({figures})", defect.location)
    return Defect(RejectionCode.LOW_SCORE, figures)


def _check_scale(candidate: Candidate, config: SearchConfig) -> Defect | None:
    (low, high), scale, tolerance = config.scale, candidate.pose.scale, candidate.scale_tolerance
    if not low * (1 - tolerance) <= scale <= high * (1 + tolerance):
        remedy = f"({min(low, math.floor(100 * scale - 1) / 100):g}, {max(high, math.ceil(100 * scale + 1) / 100):g})"
        message = f"it measures {scale:.2f} times the taught size, outside the range {low:g} to {high:g}"
        return Defect(RejectionCode.SCALE, f"{message}; scale={remedy} finds it")
    if candidate.foreshortening > _MAX_FORESHORTENING + 0.6 / (candidate.geometry.radius * scale):
        message = f"one axis is {candidate.foreshortening:.0%} shorter than the other, and the limit is"
        return Defect(
            RejectionCode.TILTED, f"{message} {_MAX_FORESHORTENING:.0%}: it is tilted, or has other proportions"
        )
    return None


def _check_angle(candidate: Candidate, config: SearchConfig) -> Defect | None:
    (low, high), offset = config.angle, compute_angle_offset(candidate, config)
    if abs(offset) <= (high - low) / 2 + candidate.angle_tolerance_deg:
        return None
    angle = (low + high) / 2 + offset
    remedy = f"({min(low, math.floor(angle - 2)):g}, {max(high, math.ceil(angle + 2)):g})"
    message = f"its angle is {wrap_angle(angle):.0f} degrees, outside the range {low:g} to {high:g}"
    return Defect(RejectionCode.ANGLE, f"{message}; angle={remedy} finds it")
