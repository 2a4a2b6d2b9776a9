"""Pose estimates as candidates for the verifier."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from showonce.find.candidate import Candidate
from showonce.find.config import SearchConfig
from showonce.find.ltm.refinement import Hypothesis, PoseEstimate
from showonce.find.ltm.template import LtmTemplate
from showonce.find.match import PartGeometry
from showonce.find.verification.verifier import compute_margin
from showonce.geometry import Pose

MIRROR_SCORE_TOLERANCE = 0.05
_OPPOSITE_SCORE_TOLERANCE = 0.02
_ANGLE_TOLERANCE_SIGMAS = 4
_SCALE_TOLERANCE = 1e-9  # only scales inside the range are evaluated
_SIGMA_SCALE = 0.07  # half a step of the search over scales


@dataclass(frozen=True, slots=True)
class CandidateBuilder:
    """Of the competing poses in one window, only the best becomes a candidate.

    The verifier relates candidates by their overlap, and an L-shaped part hardly overlaps itself once it is rotated by
    180 degrees or mirrored.
    """

    template: LtmTemplate
    geometry: PartGeometry
    config: SearchConfig

    def build_candidate(
        self, estimate: PoseEstimate, mirrored_estimate: PoseEstimate | None, min_score: float
    ) -> Candidate:
        """With `min_score` 0 the result is the best unmirrored pose inside the angle range."""
        best, opposite = estimate.best, estimate.opposite
        if mirrored_estimate and min_score > 0:
            mirrored = self._build_mirrored(mirrored_estimate, min_score)
            if mirrored.score > best.evidence.score + mirrored.score_tolerance:
                return mirrored
        if min_score > 0 and self._has_distinct_ends and estimate.score_difference < -_OPPOSITE_SCORE_TOLERANCE:
            return self._convert_hypothesis(opposite, min_score)
        if min_score > 0 and self.template.is_angle_reliable:
            best = replace(best, pose=replace(best.pose, angle=best.srl_angle_deg))
        candidate = self._convert_hypothesis(best, min_score)
        candidate.angle_tolerance_deg = _ANGLE_TOLERANCE_SIGMAS * self.template.report.sigma_deg
        if self._has_distinct_ends and opposite.is_near_range:
            second_score = max(candidate.score - estimate.score_difference, 0.0)
            candidate.margin = compute_margin(candidate, replace(candidate, score=second_score))
        return candidate

    @property
    def _has_distinct_ends(self) -> bool:
        return self.geometry.symmetry % 2 == 1

    def _build_mirrored(self, estimate: PoseEstimate, min_score: float) -> Candidate:
        """`estimate` is from the frame reflected in its x axis. The angle range does not apply to a mirror image."""
        is_opposite_better = self._has_distinct_ends and estimate.score_difference < 0
        candidate = self._convert_hypothesis(estimate.opposite if is_opposite_better else estimate.best, min_score)
        pose, (x, y) = candidate.pose, candidate.anchor
        return replace(
            candidate,
            pose=Pose(pose.x, -pose.y, 180 - pose.angle, pose.scale),
            anchor=(x, -y),
            score=min(estimate.best.evidence.score - is_opposite_better * estimate.score_difference, 1.0),
            score_tolerance=MIRROR_SCORE_TOLERANCE,
            is_mirrored=True,
        )

    def _convert_hypothesis(self, hypothesis: Hypothesis, min_score: float) -> Candidate:
        pose, evidence, report = hypothesis.pose, hypothesis.evidence, self.template.report
        (min_angle, max_angle), (min_scale, max_scale) = self.config.angle, self.config.scale
        sigmas = (
            *[report.sigma_px * pose.scale] * 2,
            min(report.sigma_deg, (max_angle - min_angle) / 2),
            min(_SIGMA_SCALE * pose.scale, (max_scale - min_scale) / 2),
        )
        return Candidate(
            self.geometry,
            pose @ Pose(*self.template.origin),
            (pose.x, pose.y),
            np.diag(np.square(sigmas)),
            evidence.score,
            min_score,
            evidence.coverage,
            evidence.clutter,
            refined=False,
            angle_tolerance_deg=0.0,
            scale_tolerance=_SCALE_TOLERANCE,
        )
