"""The search by edges alone: the coarse scan, refinement, and the fits as candidates."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from showonce.align.pyramid import MAX_LEVELS, Pyramid
from showonce.align.records import concatenate_records
from showonce.find.candidate import Candidate, Defect, Point
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.edges.coarse_search import COARSE_THRESHOLD, make_banks, propose_poses
from showonce.find.edges.difference import Difference
from showonce.find.edges.evidence import get_max_missing_count
from showonce.find.edges.pyramid_refinement import SUFFICIENT_SCORE
from showonce.find.edges.records import PROPOSAL_DTYPE
from showonce.find.edges.refiner import CandidateRefiner, StartPose, make_limits
from showonce.find.edges.self_similarity import AlternativePose
from showonce.find.edges.template import EdgeTemplate
from showonce.find.match import PartGeometry, RejectionCode
from showonce.geometry import Array, Pose

_ANGLE_TOLERANCE_DEG = 1.0
_SCALE_TOLERANCE = 0.02  # for perspective and a part's height
_MIN_CLEAR_COVERAGE = 0.9
_MAX_CLEAR_SHEAR = 0.01
_MAX_EXTRA_COUNT = 1
_MAX_UNCOVERED_CLUTTER = 0.08  # with more, edges past a missing end are probably those of what covers it
_MISMATCH_FACTOR = 3.0  # a fit's bias, in units of its residual times the fraction of the edges that it misses
_TO_DEGREES = np.outer((1, 1, math.degrees(1), 1), (1, 1, math.degrees(1), 1))
_COLUMNS = (
    *("best_pose", "coverages", "pattern_index", "score_level", "score", "margin", "residual_px", "is_tight"),
    *("clutter", "missing_count", "extra_count", "is_longer", "lacks_detail", "missing_centre", "extra_centre"),
)


@dataclass(slots=True)
class EdgeMatch:
    """An edge fit as a candidate, with the evidence that the classifier needs."""

    candidate: Candidate
    part_index: int
    is_reversed: bool
    is_tight: bool  # the edges that fit are unchanged since teaching
    is_clear: bool  # it is tight, no taught edge is missing, and the part has no other edge
    lacks_detail: bool  # a whole pin, hole or tip is absent
    discrepancy: Point | None  # the centre of the missing or extra edges
    difference: Difference | None = None  # in grey levels, once it has been measured


def make_longer_defect(location: Point | None) -> Defect:
    message = "its edges continue past the end of the taught part, so it is a piece of something longer"
    return Defect(RejectionCode.VARIANT, message, location)


class EdgeSearch:
    def __init__(self, parts: Sequence[tuple[EdgeTemplate, PartGeometry]], config: SearchConfig) -> None:
        self.parts, self._config = parts, config
        self._patterns = concatenate_records([template.patterns for template, _ in parts])
        self._centres = [tuple(centre) for template, _ in parts for centre in template.centres.tolist()]
        self._part_indices = [index for index, (template, _) in enumerate(parts) for _ in template.patterns]
        self._sizes = list(zip(*(self._patterns[name].tolist() for name in ("radius", "width")), strict=True))
        self._max_missing_counts = [get_max_missing_count(count) for count in self._patterns["count"][:, 0].tolist()]
        self._lengths = self._patterns["length"][:, 0].tolist()
        self._limits = make_limits(config)
        self._threshold = COARSE_THRESHOLD * float(self._limits["gate_factor"][0])
        self._banks = [
            bank
            for index in range(len(self._patterns))
            for polarity in ((1, -1) if config.reversed_contrast else (1,))
            for bank in make_banks(self._patterns, index, np.radians(config.angle).tolist(), config.scale, 1, polarity)
        ]
        self.top_level = max(bank.level for bank in self._banks)
        # No frame with a shorter side than this holds enough of any part.
        self.min_side_px = 0.5 * config.scale[0] * float(self._patterns["width"].min())

    def make_refiner(self, pyramid: Pyramid, request: SearchRequest) -> CandidateRefiner:
        return CandidateRefiner(pyramid, self._patterns, self._limits, request, self._config.threads)

    def scan(self, refiner: CandidateRefiner) -> Array:
        return propose_poses(refiner.pyramid, self._banks, self._threshold, refiner.request, refiner.threads)

    def propose_near(self, pose: Pose) -> Array:
        """Return proposals that cover about a seventh of the part's size and 15 degrees round `pose`."""
        rows = []
        for index, (pattern, (centre_x, centre_y)) in enumerate(zip(self._patterns, self._centres, strict=True)):
            level = min(max(int(pattern["top_level"]) + math.floor(math.log2(pose.scale) + 0.5), 0), MAX_LEVELS - 1)
            (x, y), step_px = pose.apply((-centre_x, -centre_y)), 1.5 * 2**level
            for dx, dy, arc_px in itertools.product((0, -step_px, step_px), repeat=3):
                angle = math.radians(pose.angle) + arc_px / (pattern["radius"] * pose.scale)
                rows.append((1.0, x + dx, y + dy, angle, pose.scale, 1, 1, index, level))
        return np.array(rows, PROPOSAL_DTYPE)

    def refine_poses(
        self, refiner: CandidateRefiner, part_index: int, poses: Sequence[tuple[Pose, bool, bool]]
    ) -> Array:
        """Return a fit for each of the part's poses, which come with whether they are mirrored and reversed.

        A pose must be within about 3% of the part's size.
        """
        indices = [index for index, owner in enumerate(self._part_indices) if owner == part_index]
        starts = [
            StartPose(index, pose @ Pose(x if is_mirrored else -x, -y), is_mirrored, is_reversed)
            for pose, is_mirrored, is_reversed in poses
            for index in indices
            for x, y in [self._centres[index]]
        ]
        fits = refiner.refine_poses(starts, 2).reshape(len(poses), len(indices))
        return np.ascontiguousarray(fits[np.arange(len(poses)), fits["score"].argmax(axis=1)])

    def list_alternatives(self, match: EdgeMatch) -> list[tuple[AlternativePose, Pose]]:
        """Return the alternative poses that could explain the match's object, each with its pose in the frame."""
        template, candidate = self.parts[match.part_index][0], match.candidate
        x, y = template.centres[0].tolist()
        return [
            (each, candidate.pose @ Pose(-x, -y) @ each.pose @ Pose(-x if each.is_mirrored else x, y))
            for each in template.alternatives
            if each.is_shift or candidate.coverage < each.coverage + 0.3 * (1 - each.coverage)
        ]

    def make_matches(self, fits: Array) -> list[EdgeMatch]:
        matches, covariances = [], fits["covariance"] * _TO_DEGREES
        rows = zip(*(fits[name].tolist() for name in _COLUMNS), covariances, strict=True)
        for best, coverages, index, level, score, margin, residual_px, is_tight, clutter, *evidence, covariance in rows:
            x, y, angle, scale, shear, _, handedness, polarity = best
            (u, v), (centre_x, centre_y), (radius, width) = shear.tolist(), self._centres[index], self._sizes[index]
            missing_count, extra_count, is_longer, lacks_detail, missing_centre, extra_centre = evidence
            stretch, coverage = math.hypot(u, v), coverages[level]
            dx, dy = Pose(0, 0, math.degrees(angle), scale).apply((handedness * centre_x, centre_y)).tolist()
            # A tilt shortens one axis only, so the longer one is the part's scale.
            pose = Pose(x + dx + u * dx + v * dy, y + dy + v * dx - u * dy, math.degrees(angle), scale * (1 + stretch))
            bias_px = _MISMATCH_FACTOR * residual_px * (1 - coverage)
            covariance.flat[:11:5] += bias_px**2, bias_px**2, math.degrees(bias_px / (radius * scale)) ** 2
            candidate = Candidate(
                self.parts[self._part_indices[index]][1],
                pose,
                (x, y),
                covariance,
                score,
                self._config.get_min_score(SUFFICIENT_SCORE),
                coverage,
                clutter,
                refined=True,
                angle_tolerance_deg=_ANGLE_TOLERANCE_DEG,
                scale_tolerance=_SCALE_TOLERANCE + 1.5 / (width * scale),
                coverage_tolerance=0.02 + 5 / self._lengths[index],
                margin=margin,
                foreshortening=2 - 2 / (1 + stretch),
                is_mirrored=handedness < 0,
            )
            is_complete = missing_count <= self._max_missing_counts[index]
            centre = missing_centre if not is_complete else extra_centre
            discrepancy = None if is_complete and extra_count <= _MAX_EXTRA_COUNT else (centre[0], centre[1])
            if is_longer and is_tight and clutter < _MAX_UNCOVERED_CLUTTER:
                candidate.defect = make_longer_defect(discrepancy)
            is_tight = is_tight and score >= SUFFICIENT_SCORE
            is_clear = (
                is_tight and not discrepancy and coverages[0] > _MIN_CLEAR_COVERAGE and stretch < _MAX_CLEAR_SHEAR
            )
            matches.append(
                EdgeMatch(
                    candidate, self._part_indices[index], polarity < 0, is_tight, is_clear, lacks_detail, discrepancy
                )
            )
        return matches
