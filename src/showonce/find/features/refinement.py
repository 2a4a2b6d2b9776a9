"""From a proposal to a candidate: the cell fit, the edge fit where it agrees, and the evidence against the result."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from showonce.find.candidate import Candidate, Defect
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.features.appearance import AppearanceModel
from showonce.find.features.cell_fit import CellFit, fit_cells
from showonce.find.features.coarse_search import Proposal
from showonce.find.features.descriptors import DescriptorExtractor
from showonce.find.features.edge_refinement import EdgeRefiner
from showonce.find.match import PartGeometry, RejectionCode
from showonce.find.verification.constraints import check_candidate
from showonce.geometry import Array, Pose
from showonce.nets.views import ImageSampler

DEFAULT_MIN_SCORE = 0.56
_COARSE_SCORE_WEIGHT = 0.3
_MIN_RAW_SIMILARITY = 0.6  # at the default min_score and above; it falls in proportion with a lower one
_MIN_REFIT_SIMILARITY = 0.6  # from which another fit, started at the last one's pose, is more precise
_MIN_EDGE_FIT_SIMILARITY = 0.35
_CONVERGED_CELLS = 0.5
_MAX_FIT_COUNT = 3
_MAX_COLOUR_DIFFERENCE = 0.4
_ANGLE_TOLERANCE_DEG = 10.0
_MIN_SCALE_TOLERANCE, _MAX_SCALE_TOLERANCE = 0.02, 0.12


@dataclass(frozen=True, eq=False)
class SearchTarget:
    """One appearance of a part: in colour, in grey or with reversed contrast."""

    geometry: PartGeometry
    box_from_part: Pose
    appearance: AppearanceModel
    edge_refiner: EdgeRefiner | None


@dataclass(frozen=True, slots=True)
class RefinedProposal:
    candidate: Candidate
    coarse_score: float
    is_similar: bool  # it resembles the part, even if its colour, angle, scale or side is wrong


@dataclass(frozen=True, eq=False)
class ProposalRefiner:
    """Refines the proposals of one frame. `sampler` shows that frame in the targets' colour mode."""

    frame: Array
    sampler: ImageSampler
    extractor: DescriptorExtractor
    config: SearchConfig
    request: SearchRequest

    def refine_proposal(self, target: SearchTarget, proposal: Proposal) -> RefinedProposal:
        pose, edge_refiner = proposal.frame_from_box, target.edge_refiner
        for _ in range(_MAX_FIT_COUNT):
            fit = self._fit_cells_at(target.appearance, pose)
            pose = fit.frame_from_box
            candidate = coarse = self._make_candidate(target, proposal, fit)
            if edge_refiner and fit.similarity >= _MIN_EDGE_FIT_SIMILARITY:
                candidate = edge_refiner.refine_pose(self.frame, coarse, self.request) or coarse
            if candidate.refined or fit.similarity < _MIN_REFIT_SIMILARITY or fit.displacement_cells < _CONVERGED_CELLS:
                break
        # With min_score 0 everything is a match, so the default threshold decides when the search ends.
        threshold = candidate.min_score or DEFAULT_MIN_SCORE
        min_raw_similarity = _MIN_RAW_SIMILARITY * min(threshold / DEFAULT_MIN_SCORE, 1)
        is_similar = candidate.score >= threshold and fit.raw_similarity >= min_raw_similarity
        if 0 < candidate.min_score <= candidate.score:
            candidate.defect = self._find_defect(target.appearance, fit, min_raw_similarity)
            if edge_refiner and not check_candidate(candidate, self.config):
                # It replaces the candidate: the two may overlap too little for the verifier to relate them.
                candidate = edge_refiner.fit_mirror_image(self.frame, coarse, self.request) or candidate
        return RefinedProposal(candidate, proposal.score, is_similar)

    def _fit_cells_at(self, appearance: AppearanceModel, frame_from_box: Pose) -> CellFit:
        window = appearance.window
        observed = window.describe_image(self.extractor, self.sampler, frame_from_box)
        grid = np.dstack(np.meshgrid(np.arange(window.columns), np.arange(window.rows)))
        points, margin_px = (frame_from_box @ window.box_from_cells).apply(grid), window.box_from_centre.scale
        limits = self.sampler.width - 1 + margin_px, self.sampler.height - 1 + margin_px
        observed[:, ((points < -margin_px) | (points > limits)).any(axis=-1)] = 0
        return fit_cells(appearance, observed, frame_from_box)

    def _make_candidate(self, target: SearchTarget, proposal: Proposal, fit: CellFit) -> Candidate:
        pose = fit.frame_from_box
        score = (1 - _COARSE_SCORE_WEIGHT) * fit.similarity + _COARSE_SCORE_WEIGHT * proposal.score
        scale_tolerance = _MIN_SCALE_TOLERANCE + 2 * math.sqrt(fit.covariance[3, 3]) / pose.scale
        return Candidate(
            target.geometry,
            pose @ target.box_from_part,
            (pose.x, pose.y),
            fit.covariance,
            min(max(score, 0.0), 1.0),
            self.config.get_min_score(DEFAULT_MIN_SCORE),
            fit.coverage,
            fit.clutter,
            refined=False,
            angle_tolerance_deg=_ANGLE_TOLERANCE_DEG,
            scale_tolerance=min(scale_tolerance, _MAX_SCALE_TOLERANCE),
        )

    def _find_defect(self, appearance: AppearanceModel, fit: CellFit, min_raw_similarity: float) -> Defect | None:
        if fit.raw_similarity < min_raw_similarity:
            message = f"the similarity of its details is {fit.raw_similarity:.2f}, below {min_raw_similarity:.2f}"
            return Defect(RejectionCode.VARIANT, f"{message}; teach this view as another part, or lower min_score")
        difference = appearance.measure_colour_difference(self.sampler, fit.frame_from_box)
        if difference > _MAX_COLOUR_DIFFERENCE:
            message = f"its colours differ from the taught ones by {difference:.2f}, above {_MAX_COLOUR_DIFFERENCE:.2f}"
            return Defect(RejectionCode.COLOUR, f"{message}; to ignore colour, teach from a grey image")
        return None
