"""From proposals or approximate poses to refined edge fits, on one frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from showonce.align.edges.solver import WORKSPACE_DTYPE
from showonce.align.pyramid import Pyramid
from showonce.errors import InputError
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.edges.ends import continues_past_end
from showonce.find.edges.evidence import measure_evidence
from showonce.find.edges.pyramid_refinement import SUFFICIENT_SCORE, refine_level
from showonce.find.edges.records import FIT_DTYPE, LIMITS_DTYPE
from showonce.find.edges.screening import STATE_DTYPE, screen_proposals
from showonce.geometry import Array, Pose
from showonce.kernels import kernel
from showonce.parallel import map_in_order

MAX_CANDIDATES = 50_000
_MAX_CONSECUTIVE_FAILURES = 60
_PROPOSAL_BATCH_SIZE = 2048  # between checks of the deadline
_FIT_BATCH_SIZE = 12


@dataclass(frozen=True, slots=True)
class StartPose:
    """An approximate pose of a pattern's origin. A mirrored pattern has its x negated before the pose is applied."""

    pattern_index: int
    pose: Pose
    is_mirrored: bool = False
    is_reversed: bool = False


def make_limits(config: SearchConfig) -> Array:
    gate_factor = min(max(config.get_min_score(SUFFICIENT_SCORE) / SUFFICIENT_SCORE, 0.6), 1.0)
    return np.array([(np.radians(config.angle), config.scale, gate_factor, config.max_overlap)], LIMITS_DTYPE)


@dataclass(slots=True)
class CandidateRefiner:
    pyramid: Pyramid
    patterns: Array
    limits: Array
    request: SearchRequest
    threads: int = 1

    def refine_proposals(self, proposals: Array, max_matches: int = 0) -> tuple[Array, bool]:
        """Return the fits, and whether proposals were skipped because `max_matches` instances had been seen."""
        fits = np.empty(min(len(proposals), MAX_CANDIDATES + 1), FIT_DTYPE)
        failure_counts = np.zeros(len(self.patterns), np.int64)
        # A larger frame has more chance peaks above a faint true one.
        capacity = self.pyramid.images[0].size / self.patterns["size"].min() ** 2
        state = np.array([(0, 0, max_matches, _MAX_CONSECUTIVE_FAILURES + round(capacity / 4), 0.0)], STATE_DTYPE)
        for first in range(0, len(proposals), _PROPOSAL_BATCH_SIZE):
            self.request.check_deadline()
            batch = proposals[first : first + _PROPOSAL_BATCH_SIZE]
            screen_proposals(*self.pyramid.buffers, self.patterns, batch, fits, failure_counts, state, self.limits)
        fit_count = state["fit_count"].item()
        if fit_count > MAX_CANDIDATES:
            raise InputError(
                f"more than {MAX_CANDIDATES} positions in the frame look like the part; search a smaller region, "
                "narrow the angle or scale range, or teach a more distinctive region"
            )
        return self._complete_fits(fits[:fit_count]), state["min_coarse_score"].item() > 0

    def refine_poses(self, starts: Sequence[StartPose], skipped_level_count: int) -> Array:
        """Return one fit for each start, which must lie within 2 px on the first level that is not skipped."""
        fits, top_levels = np.zeros(len(starts), FIT_DTYPE), self.patterns["top_level"].tolist()
        poses, first_levels = [], []
        for start in starts:
            pose, signs = start.pose, (-1 if start.is_mirrored else 1, -1 if start.is_reversed else 1)
            poses.append((pose.x, pose.y, math.radians(pose.angle), pose.scale, (0, 0), 0, *signs))
            level = top_levels[start.pattern_index] + math.floor(math.log2(pose.scale) + 0.5)
            first_levels.append(min(max(level, 0), len(self.pyramid.images) - 1))
        fits["pose"] = fits["best_pose"] = np.array(poses, FIT_DTYPE["pose"])
        fits["pattern_index"], fits["first_level"] = [start.pattern_index for start in starts], first_levels
        fits["next_level"] = fits["score_level"] = np.maximum(fits["first_level"] - skipped_level_count, 0)
        fits["margin"], fits["keeps_angle"] = 1.0, True
        return self._complete_fits(fits)

    def _complete_fits(self, fits: Array) -> Array:
        def complete_batch(batch: Array) -> None:
            self.request.check_deadline()
            _refine_remaining_levels(*self.pyramid.buffers, self.patterns, batch, self.limits)

        batches = [fits[first : first + _FIT_BATCH_SIZE] for first in range(0, len(fits), _FIT_BATCH_SIZE)]
        map_in_order(complete_batch, batches, self.threads)
        return fits


@kernel
def _refine_remaining_levels(
    base: Array, coarse: Array, layouts: Array, patterns: Array, fits: Array, limits: Array
) -> None:
    workspaces, covariance, levels = np.empty(1, WORKSPACE_DTYPE), np.empty((4, 4)), (base, coarse, layouts[0])
    for fit in fits:
        pattern = patterns[fit.pattern_index]
        while fit.next_level >= 0:
            refine_level(levels, pattern, fit, limits[0], workspaces[0], covariance)
        if fit.score > SUFFICIENT_SCORE / 2 or fit.keeps_angle:
            measure_evidence(levels, pattern, fit, workspaces[0])
            fit.is_longer = fit.score >= SUFFICIENT_SCORE and continues_past_end(levels, pattern, fit, workspaces[0])
