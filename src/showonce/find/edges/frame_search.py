"""One search of one frame for rigid parts. Each stage handles only what the cheaper ones have left open."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from showonce.align.pyramid import Pyramid
from showonce.find.candidate import Candidate, Defect
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.edges.alignment import align_hypotheses, select_distinct
from showonce.find.edges.appearance import FrameComparator
from showonce.find.edges.candidate_pool import CandidatePool
from showonce.find.edges.classification import make_candidates, measure_difference
from showonce.find.edges.edge_search import EdgeMatch, EdgeSearch, make_longer_defect
from showonce.find.edges.locator import Locator
from showonce.find.edges.model import RigidModel
from showonce.find.match import RejectionCode
from showonce.find.verification.scoring import (
    compute_clear_logit,
    compute_conclusive_logit,
    compute_score,
    compute_tolerance,
)
from showonce.find.verification.suppression import find_overlaps
from showonce.geometry import Array


@dataclass(frozen=True)
class SearchParameters:
    min_edge_score: float = 0.35  # of a fit that is worth showing to the networks
    max_tight_per_object: int = 4
    tight_score_range: float = 0.15  # behind the best tight fit of an object
    contested_overlap: float = 0.5
    min_locator_logit: float = -1.0
    angle_logit_range: float = 1.2  # behind the locator's best angle
    max_angle_count: int = 4
    min_aligner_logit: float = -1.0
    classified_logit_range: float = 1.0  # behind the aligner's best pose of an object
    max_classified_per_object: int = 2
    rotation_count: int = 3  # of a nearly round part
    location_batch_size: int = 4  # the search ends after a batch with no plausible candidate
    plausible_score: float = 0.3
    scale_margin: float = 1.15  # how far outside the range the aligner may follow an object


PARAMETERS = SearchParameters()
_REVERSED_DEFECT = Defect(
    RejectionCode.REVERSED_CONTRAST, "it is the part's exact negative; reversed_contrast=True finds it"
)


class FrameSearch:
    def __init__(
        self,
        models: Sequence[RigidModel],
        edges: EdgeSearch,
        get_locator: Callable[[int], Locator],
        config: SearchConfig,
        frame: Array,
        pyramid: Pyramid,
        request: SearchRequest,
    ) -> None:
        self._models, self._edges, self._get_locator, self._config = models, edges, get_locator, config
        self._frame, self._pyramid, self._request = frame, pyramid, request
        self._refiner = edges.make_refiner(pyramid, request)
        self._comparator = FrameComparator(pyramid, request, config.threads)
        self._pool = CandidatePool(frame, config)
        # A threshold under the default asks for weaker candidates too.
        self._logit_allowance = 20 * max(0.0, 1 - config.get_min_score(0.5) / 0.5) ** 3

    def find_candidates(self) -> list[Candidate]:
        proposals, limit = self._edges.scan(self._refiner), self._request.max_matches
        for max_matches in (min(limit or 0, len(proposals)), 0):
            fits, is_partial = self._refiner.refine_proposals(proposals, max_matches)
            matches = self._edges.make_matches(fits[fits["score"] >= PARAMETERS.min_edge_score])
            matches.sort(key=lambda match: -match.candidate.score)
            by_part = [[each for each in matches if each.part_index == index] for index in range(len(self._models))]
            self._pool = CandidatePool(self._frame, self._config)
            for stage in (self._add_clear_fits, self._add_tight_fits):
                by_part = [stage(index, part_matches) for index, part_matches in enumerate(by_part)]
                if self._pool.has_matches(limit):
                    return self._pool.candidates
            if not is_partial:
                break
        for index, part_matches in enumerate(by_part):
            self._search_with_networks(index, part_matches)
        return self._pool.candidates

    def _add_clear_fits(self, part_index: int, matches: list[EdgeMatch]) -> list[EdgeMatch]:
        """Accept the fits that leave nothing for a network to judge, and return the others."""
        model = self._models[part_index]
        if model.rejects:  # a reject may differ by less than an edge
            return matches
        clear = [match.candidate for match in matches if match.is_clear]
        for candidate in clear:
            candidate.score = compute_score(compute_clear_logit(candidate.coverage))
            candidate.score_tolerance = (1 - candidate.score) / 2
        self._pool.add_candidates(model, clear)
        return [match for match in matches if not match.is_clear]

    def _add_tight_fits(self, part_index: int, matches: list[EdgeMatch]) -> list[EdgeMatch]:
        """Classify the fits whose pose needs no alignment, and return the others."""
        model, geometry = self._models[part_index], self._edges.parts[part_index][1]
        matches = [
            matches[i] for i in self._pool.find_unexplained(geometry, [each.candidate.matrix for each in matches])
        ]
        if tight := [match for match in matches if match.is_tight]:
            tight = self._select_distinct_fits(model, tight)
            tight = self._select_distinct_fits(model, tight + self._refine_alternatives(part_index, tight))
            tight = self._add_conclusive_fits(model, tight)
        if tight:
            hypotheses = _make_hypotheses(model, tight)
            hypotheses["logit"] = self._comparator.compare("aligner", model.appearances, hypotheses).same_logit
            comparison = self._comparator.compare("classifier", model.appearances, hypotheses)
            self._pool.add_candidates(model, make_candidates(self._comparator, model, hypotheses, comparison, tight))
        return [match for match in matches if not match.is_tight]

    def _add_conclusive_fits(self, model: RigidModel, tight: list[EdgeMatch]) -> list[EdgeMatch]:
        """Accept the uncontested fits that their edges and grey levels settle, and return the others."""
        if model.rejects or len(self._models) > 1:
            return tight
        overlaps = find_overlaps([each.candidate.geometry for each in tight], [each.candidate.matrix for each in tight])
        accepted, remaining = [], []
        for match, others in zip(tight, overlaps, strict=True):
            candidate, logit = match.candidate, None
            if all(other.fraction < PARAMETERS.contested_overlap for other in others):
                difference = measure_difference(self._comparator, model, match)
                logit = compute_conclusive_logit(
                    candidate.score, match.lacks_detail, difference.detail_area, difference.foreign_area
                )
            if logit is None:
                remaining.append(match)
            else:
                candidate.score, candidate.score_tolerance = compute_score(logit), compute_tolerance(logit)
                accepted.append(candidate)
        self._pool.add_candidates(model, accepted)
        return remaining

    @staticmethod
    def _select_distinct_fits(model: RigidModel, matches: list[EdgeMatch]) -> list[EdgeMatch]:
        limits = PARAMETERS.max_tight_per_object, PARAMETERS.tight_score_range
        hypotheses = _make_hypotheses(model, matches)
        return [matches[i] for i in select_distinct(hypotheses, model.shape.box.size, model.report.symmetry, *limits)]

    def _refine_alternatives(self, part_index: int, matches: list[EdgeMatch]) -> list[EdgeMatch]:
        """Return the tight fits among the look-alike poses and mirror images, which the scan may not have followed.

        A match whose periodic pattern fits better than it should when shifted gets a defect: the object is longer.
        """
        starts = [(match, *each) for match in matches for each in self._edges.list_alternatives(match)]
        poses = [(pose, alternative.is_mirrored, match.is_reversed) for match, alternative, pose in starts]
        fits = self._edges.make_matches(self._edges.refine_poses(self._refiner, part_index, poses)) if poses else []
        for (match, alternative, _), fit in zip(starts, fits, strict=True):
            expected = alternative.coverage + max(0.5 * (1 - alternative.coverage), 0.025)
            if alternative.is_shift and fit.is_tight and not fit.is_clear and fit.candidate.coverage > expected:
                for each in (match, fit):
                    each.candidate.defect = make_longer_defect(each.discrepancy)
        return [fit for fit in fits if fit.is_tight]

    def _search_with_networks(self, part_index: int, loose: list[EdgeMatch]) -> None:
        model, geometry, size = (
            self._models[part_index],
            self._edges.parts[part_index][1],
            PARAMETERS.location_batch_size,
        )
        locations = self._get_locator(part_index).locate(
            self._pyramid,
            self._config.scale,
            self._pool.list_explained_outlines(geometry),
            PARAMETERS.min_locator_logit - self._logit_allowance,
            self._request,
            self._config.threads,
        )
        seeds = self._select_open(part_index, _make_hypotheses(model, loose), 1)
        angle_count = 1 if model.rotation_search else PARAMETERS.max_angle_count
        first = 0
        while first < max(len(locations), len(seeds)):
            batch = slice(first, first := first + max(size, first // 2))
            proposed = [each.make_hypotheses(PARAMETERS.angle_logit_range, angle_count) for each in locations[batch]]
            hypotheses = self._select_open(part_index, np.concatenate([seeds[batch], *proposed]), angle_count + 1)
            if not len(hypotheses):
                continue
            candidates = self._judge_hypotheses(part_index, self._align_hypotheses(part_index, hypotheses))
            self._pool.add_candidates(model, candidates)
            is_exhausted = all(each.score < PARAMETERS.plausible_score for each in candidates)
            if is_exhausted or self._pool.has_matches(self._request.max_matches):
                break

    def _select_open(
        self, part_index: int, hypotheses: Array, max_per_object: int, logit_range: float = np.inf
    ) -> Array:
        """Return the best distinct hypotheses of each object that is not settled."""
        box, geometry = self._models[part_index].shape.box, self._edges.parts[part_index][1]
        hypotheses = hypotheses[self._pool.find_unexplained(geometry, box.get_matrices(hypotheses))]
        return hypotheses[select_distinct(hypotheses, box.size, geometry.symmetry, max_per_object, logit_range)]

    def _align_hypotheses(self, part_index: int, hypotheses: Array) -> Array:
        model, (low, high) = self._models[part_index], self._config.scale
        scales, symmetry = (low / PARAMETERS.scale_margin, high * PARAMETERS.scale_margin), model.report.symmetry
        min_logit = PARAMETERS.min_aligner_logit - self._logit_allowance
        hypotheses = align_hypotheses(self._comparator, model.appearances, hypotheses, scales, min_logit, symmetry)
        if not (search := model.rotation_search):
            limits = PARAMETERS.max_classified_per_object, PARAMETERS.classified_logit_range
            return self._select_open(part_index, hypotheses, *limits)
        objects = self._select_open(part_index, hypotheses, 1)
        rotations = [
            search.list_rotations(self._pyramid, each, symmetry, PARAMETERS.rotation_count) for each in objects
        ]
        return np.concatenate([objects[:0], *rotations])

    def _judge_hypotheses(self, part_index: int, hypotheses: Array) -> list[Candidate]:
        if not len(hypotheses):
            return []
        model = self._models[part_index]
        comparison = self._comparator.compare("classifier", model.appearances, hypotheses)
        poses = model.shape.box.get_poses(model.shape.box.apply_corrections(hypotheses, comparison.correction))
        starts = [
            (pose, False, is_reversed) for pose, is_reversed in zip(poses, hypotheses["is_reversed"], strict=True)
        ]
        matches = self._edges.make_matches(self._edges.refine_poses(self._refiner, part_index, starts))
        candidates = make_candidates(self._comparator, model, hypotheses, comparison, matches)
        rows = [i for i, each in enumerate(candidates) if each.coverage < 0.2 and each.score >= each.min_score]
        if rows and not self._config.reversed_contrast:
            negatives = self._edges.refine_poses(self._refiner, part_index, [(poses[i], False, True) for i in rows])
            for index, negative in zip(rows, self._edges.make_matches(negatives), strict=True):
                candidates[index].defect = _REVERSED_DEFECT if negative.is_clear else candidates[index].defect
        return candidates


def _make_hypotheses(model: RigidModel, matches: Sequence[EdgeMatch]) -> Array:
    poses = ((match.candidate.pose, match.candidate.is_mirrored, match.is_reversed) for match in matches)
    hypotheses = model.shape.box.make_hypotheses(poses)
    hypotheses["logit"] = [match.candidate.score for match in matches]
    return hypotheses
