"""The searcher of `method="ltm"`: every part at every octave of the scale range."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from showonce.find.candidate import Candidate, SearchResult
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.ltm import coarse_search
from showonce.find.ltm.candidates import MIRROR_SCORE_TOLERANCE, CandidateBuilder
from showonce.find.ltm.refinement import PoseEstimate, PoseEstimator
from showonce.find.ltm.scaled_image import ScaledImage
from showonce.find.ltm.stage_images import draw_stages
from showonce.find.ltm.template import LtmTemplate
from showonce.find.match import PartGeometry
from showonce.find.verification.constraints import check_candidate
from showonce.geometry import Array, Pose
from showonce.images import to_bgr8

DEFAULT_MIN_SCORE = 0.75
_MIN_WINDOW_FRACTION = 0.1  # of the best window's sum
_COMPETING_WINDOW_FRACTION = 0.6  # a window with this much is evaluated even after `max_matches` matches
_MAX_CONSECUTIVE_FAILURES = 4


class LtmSearcher:
    def __init__(self, parts: Sequence[tuple[LtmTemplate, PartGeometry]], config: SearchConfig) -> None:
        self._config, self._min_score = config, config.get_min_score(DEFAULT_MIN_SCORE)
        low, high = config.scale
        octave_bounds = np.geomspace(low, high, max(math.ceil(math.log2(high / low) - 1e-9), 1) + 1).tolist()
        self._estimators = [
            (PoseEstimator(template, config, octave), CandidateBuilder(template, geometry, config))
            for template, geometry in parts
            for octave in itertools.pairwise(octave_bounds)
        ]

    def search(self, frame: Array, request: SearchRequest) -> SearchResult:
        bgr = to_bgr8(frame)
        candidates: list[Candidate] = []
        stages: dict[str, Array] = {}
        best_score, image, features = -1.0, None, np.empty(0)
        for estimator, builder in self._estimators:
            if not self._fits_in_frame(estimator.template, frame.shape):
                continue
            zoom = estimator.compute_zoom(frame.shape)
            if image is None or image.zoom != zoom:
                image = ScaledImage(bgr, zoom)
                features = image.compute_features(estimator.backbone, request)
            for likelihood, estimate, candidate in self._iter_candidates(estimator, builder, image, features, request):
                candidates.append(candidate)
                if request.explain and estimate.best.evidence.score > best_score:
                    best_score = estimate.best.evidence.score
                    pose, outline = estimate.best.pose @ Pose(*estimator.template.origin), builder.geometry.outline
                    stages = draw_stages(bgr, image.image_from_cells, likelihood, estimate, pose, outline)
        return SearchResult(candidates, stages, "" if image else "The frame is too small to hold the part.")

    def _fits_in_frame(self, template: LtmTemplate, frame_shape: tuple[int, ...]) -> bool:
        box, sides = template.box, np.array(frame_shape[:2]) / self._config.scale[0]
        return bool(sides.min() >= min(box.width, box.length) / 2 and np.hypot(*sides) >= box.length)

    def _iter_candidates(
        self,
        estimator: PoseEstimator,
        builder: CandidateBuilder,
        image: ScaledImage,
        features: Array,
        request: SearchRequest,
    ) -> Iterator[tuple[coarse_search.Likelihood, PoseEstimate, Candidate]]:
        """Evaluate LTM's windows, best first, until their sums are too low or several in a row add no match.

        Eq. 2 gives nearly all its weight to the most similar instance, so the matches are masked and LTM is run again.
        """
        max_matches, match_count = request.max_matches or math.inf, 0
        is_explained = np.zeros(features.shape[1:], bool)
        while match_count < max_matches:
            likelihood = estimator.compute_likelihood(image, features * ~is_explained)
            scores = likelihood.kept if likelihood.kept.any() else likelihood.removed
            previous_match_count, failure_count, best_sum = match_count, 0, 0.0
            windows = coarse_search.iter_best_windows(scores, estimator.compute_window_cells(image))
            for column, row, window_sum in windows:
                best_sum = max(best_sum, window_sum)
                min_fraction = _COMPETING_WINDOW_FRACTION if match_count >= max_matches else _MIN_WINDOW_FRACTION
                if failure_count >= _MAX_CONSECUTIVE_FAILURES or window_sum < min_fraction * best_sum:
                    break
                request.check_deadline()
                estimate, mirrored_estimate = estimator.estimate_pose(image, scores, column, row), None
                if 0 < self._min_score <= estimate.best.evidence.score < 1 - 2 * MIRROR_SCORE_TOLERANCE:
                    mirrored_estimate = estimator.estimate_mirrored_pose(image, estimate)
                candidate = builder.build_candidate(estimate, mirrored_estimate, self._min_score)
                yield likelihood, estimate, candidate
                if not self._min_score:  # the first window would count as a match and end the search
                    candidate = builder.build_candidate(estimate, None, DEFAULT_MIN_SCORE)
                cells = estimator.compute_cell_mask(image, estimate.best.pose, is_explained.shape)
                is_new = (cells & ~is_explained).sum() > cells.sum() / 4
                if is_new and not check_candidate(candidate, self._config):
                    match_count, failure_count, is_explained = match_count + 1, 0, is_explained | cells
                else:
                    failure_count += 1
            if match_count == previous_match_count:
                return
