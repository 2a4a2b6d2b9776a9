"""Decisions as users see them: matches, and rejections with their reasons."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from showonce.find.candidate import transport_covariance
from showonce.find.config import SearchConfig
from showonce.find.match import MAX_REJECTIONS, Match, Rejection, RejectionCode
from showonce.find.verification.constraints import compute_angle_offset
from showonce.find.verification.verifier import Decision
from showonce.geometry import Pose, Region, wrap_angle

_BORDER_TOLERANCE_PX = 1.0
_SEPARATE_OVERLAP = 0.2


def make_match(decision: Decision, config: SearchConfig, region: Region) -> Match:
    """`region` is the part of the frame that was searched; the match is in the whole frame's pixels."""
    candidate = decision.candidate
    geometry, pose, covariance = candidate.geometry, candidate.pose, candidate.covariance
    angle, scale = pose.angle, pose.scale
    if candidate.is_mirrored:
        geometry = replace(geometry, outline=geometry.outline * (-1, 1))
    else:
        (low, high), offset = config.angle, compute_angle_offset(candidate, config)
        if not (candidate.refined or decision.defect):
            offset = min(max(offset, (low - high) / 2), (high - low) / 2)
        angle = (low + high) / 2 + offset
    if not decision.defect:
        scale = min(max(scale, config.scale[0]), config.scale[1])
    x, y = pose.x, pose.y
    pivot_scale = pose.scale if candidate.refined else scale  # a coarse pose is clipped about the point it measured
    if abs(wrap_angle(angle - pose.angle)) > 1e-9 or pivot_scale != pose.scale:
        pivot = geometry.symmetry_centre if geometry.symmetry != 1 else pose.inverse().apply(candidate.anchor).tolist()
        x, y = (pose.apply(pivot) - Pose(0, 0, angle, pivot_scale).apply(pivot)).tolist()
    if not geometry.symmetry:
        covariance = covariance.copy()
        covariance[2] = covariance[:, 2] = 0
    covariance = transport_covariance(covariance, candidate.anchor, (x, y), pose.scale)
    covariance.flags.writeable = False
    return Match(
        x + region.x,
        y + region.y,
        wrap_angle(angle),
        scale,
        candidate.score,
        candidate.coverage,
        candidate.clutter,
        _is_cut(decision, region),
        candidate.refined,
        covariance,
        geometry,
        decision.margin,
        candidate.foreshortening,
    )


def _is_cut(decision: Decision, region: Region) -> bool:
    geometry, pose = decision.candidate.geometry, decision.candidate.pose
    if min(pose.x, pose.y, region.width - 1 - pose.x, region.height - 1 - pose.y) > geometry.radius * pose.scale:
        return False
    outline = pose.apply(geometry.outline * (-1 if decision.candidate.is_mirrored else 1, 1))
    limits = region.width - 1 + _BORDER_TOLERANCE_PX, region.height - 1 + _BORDER_TOLERANCE_PX
    return bool((outline < -_BORDER_TOLERANCE_PX).any() or (outline > limits).any())


def list_rejections(decisions: Sequence[Decision], config: SearchConfig, region: Region) -> list[Rejection]:
    """Return the best rejected candidate of each object, best first, without the other poses of a match's object."""
    shown = {index for index, decision in enumerate(decisions) if not decision.defect}
    rejections: list[Rejection] = []
    for index, decision in enumerate(decisions):
        defect = decision.defect
        if not defect or decision.is_redundant or len(rejections) == MAX_REJECTIONS:
            continue
        others = [
            decisions[each.other_index]
            for each in decision.overlaps
            if each.other_index in shown and each.fraction > _SEPARATE_OVERLAP
        ]
        if defect.code == RejectionCode.OVERLAP:  # it is of interest beside the match that it overlaps, but not on it
            reach = 0.3 * decision.candidate.geometry.radius * decision.candidate.pose.scale
            others = [o for o in others if o.defect or math.dist(o.candidate.anchor, decision.candidate.anchor) < reach]
        if not others:
            shown.add(index)
            location = defect.location and (defect.location[0] + region.x, defect.location[1] + region.y)
            rejections.append(Rejection(make_match(decision, config, region), defect.message, defect.code, location))
    return rejections
