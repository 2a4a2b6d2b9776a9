"""The searcher of `method="edges"`, and the wider searches with which `explain` finds the cause of a miss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property

import cv2
import numpy as np

from showonce.align.pyramid import MAX_LEVELS, Pyramid
from showonce.find.candidate import Candidate, SearchResult
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.edges.edge_search import EdgeSearch
from showonce.find.edges.frame_search import FrameSearch
from showonce.find.edges.locator import Locator
from showonce.find.edges.model import RigidModel
from showonce.find.match import PartGeometry
from showonce.find.verification.suppression import find_overlaps
from showonce.geometry import SCALE_LIMITS, Array, Pose
from showonce.images import to_grey

_DIAGNOSTIC_SCALE_RATIO = 1.4
_DIAGNOSTIC_MIN_SCORE = 0.3
_MIN_MIRRORED_SCORE = 0.8  # a variant of a nearly symmetric part also fits the mirror image, but barely
_ADVICE = (
    "If the part is there but looks different, add that instance as an example. If it is soft, tall or seen from "
    "another side, teach it with method='features'."
)


class RigidSearcher:
    def __init__(self, parts: Sequence[tuple[RigidModel, PartGeometry]], config: SearchConfig) -> None:
        self._parts, self._config, self._models = parts, config, [model for model, _ in parts]
        self._edges = EdgeSearch([(model.template, geometry) for model, geometry in parts], config)
        self._get_locator = cache(self._build_locator)
        find_overlaps([parts[0][1]] * 2, np.tile(np.eye(2, 3), (2, 1, 1)))  # compiles now, not within a deadline
        max_step_px = config.scale[1] * max(model.shape.locator_step_px for model in self._models)
        self._top_level = min(max(self._edges.top_level, int(max_step_px).bit_length() - 1), MAX_LEVELS - 1)

    def _build_locator(self, part_index: int) -> Locator:
        model = self._models[part_index]
        period_count = model.template.patterns["period_count"][0]
        angles = self._config.angle if period_count == model.report.symmetry else (-180.0, 180.0)
        return Locator(model.appearances, angles, 360 / period_count if period_count else 0.0)

    def search(self, frame: Array, request: SearchRequest) -> SearchResult:
        if min(frame.shape[:2]) < self._edges.min_side_px:
            return SearchResult([], advice="The frame is too small to hold the part.")
        diagnostics = self._diagnose(frame, request) if request.explain else []
        return SearchResult(self._find_candidates(frame, request), advice=_ADVICE, diagnostics=diagnostics)

    def _find_candidates(self, frame: Array, request: SearchRequest) -> list[Candidate]:
        pyramid = Pyramid(to_grey(frame), self._top_level)
        return FrameSearch(
            self._models, self._edges, self._get_locator, self._config, frame, pyramid, request
        ).find_candidates()

    @cached_property
    def _diagnostic_searchers(self) -> tuple[RigidSearcher, RigidSearcher]:
        """One for every angle and for more scales, and one for the mirrored frame."""
        config = replace(self._config, angle=(-180.0, 180.0), min_score=_DIAGNOSTIC_MIN_SCORE)
        low, high = config.scale[0] / _DIAGNOSTIC_SCALE_RATIO, config.scale[1] * _DIAGNOSTIC_SCALE_RATIO
        wide = replace(config, scale=(max(low, SCALE_LIMITS[0]), min(high, SCALE_LIMITS[1])))
        return RigidSearcher(self._parts, wide), RigidSearcher(self._parts, replace(config, min_score=None))

    def _diagnose(self, frame: Array, request: SearchRequest) -> list[Candidate]:
        wide, mirrored = self._diagnostic_searchers
        request, last_column = SearchRequest(deadline=request.deadline), frame.shape[1] - 1
        candidates = wide._find_candidates(frame, request)
        for each in mirrored._find_candidates(cv2.flip(frame, 1), request):
            if each.score >= _MIN_MIRRORED_SCORE and not (each.defect or each.is_mirrored):
                pose = Pose(last_column - each.pose.x, each.pose.y, -each.pose.angle, each.pose.scale)
                anchor = last_column - each.anchor[0], each.anchor[1]
                candidates.append(replace(each, pose=pose, anchor=anchor, is_mirrored=True))
        min_score = self._config.get_min_score(0.5)
        return [replace(each, min_score=min_score) for each in candidates]
