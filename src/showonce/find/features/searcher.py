"""The searcher of `method="features"`: describe the frame once, propose poses, and refine the best proposals."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import repeat

import cv2
import numpy as np

from showonce.find.candidate import Candidate, SearchResult
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.features.appearance import AppearanceModel
from showonce.find.features.coarse_search import FilterBank, Proposal
from showonce.find.features.descriptors import DescriptorExtractor
from showonce.find.features.edge_refinement import EdgeRefiner
from showonce.find.features.refinement import DEFAULT_MIN_SCORE, ProposalRefiner, RefinedProposal, SearchTarget
from showonce.find.features.scale_planning import choose_cell_sizes, list_scales
from showonce.find.features.template import FeatureTemplate
from showonce.find.match import PartGeometry
from showonce.find.verification.colour import has_colour
from showonce.find.verification.constraints import check_candidate
from showonce.find.verification.suppression import find_overlaps
from showonce.geometry import Array, Pose
from showonce.images import to_bgr8
from showonce.nets.views import ImageSampler

_MAX_CONSECUTIVE_FAILURES = 6  # proposals that add no match, for each part
_STAGE_SIDE_PX = 1280

_TargetBanks = list[tuple[SearchTarget, FilterBank]]


class FeatureSearcher:
    def __init__(self, parts: Sequence[tuple[FeatureTemplate, PartGeometry]], config: SearchConfig) -> None:
        self._parts, self._config = parts, config
        self._extractor = DescriptorExtractor(config.threads, config.device)
        self._part_has_colour = [has_colour(template.appearance.bgr) for template, _ in parts]
        self._scales = list_scales(*config.scale)
        self._get_targets = cache(self._make_targets)
        self._get_banks = lru_cache(maxsize=4 * len(parts) * len(self._scales))(self._make_banks)
        # Frames usually have the teach image's size and colour mode, so this fills the caches for the first one.
        self._plan_search(parts[0][0].appearance.bgr.shape, self._part_has_colour[0])

    def _make_targets(self, part_index: int, uses_colour: bool) -> list[SearchTarget]:
        template, geometry = self._parts[part_index]
        appearance, box = template.appearance, template.appearance.box
        if self._part_has_colour[part_index] and not uses_colour:
            appearance = AppearanceModel(_remove_colour(appearance.bgr), box, self._extractor)
        appearances = [appearance]
        if self._config.reversed_contrast:
            appearances.append(AppearanceModel(255 - appearance.bgr, box, self._extractor))
        edge_refiner = None
        if template.edge_template is not None:
            cell_px = appearance.window.box_from_centre.scale
            edge_refiner = EdgeRefiner(template.edge_template, geometry, self._config, box.size, cell_px)
        return [SearchTarget(geometry, template.box_from_part, each, edge_refiner) for each in appearances]

    def _make_banks(self, part_index: int, uses_colour: bool, scale: float, cell_px: float) -> _TargetBanks:
        return [
            (target, FilterBank(target.appearance, self._extractor, self._config.angle, scale, cell_px))
            for target in self._get_targets(part_index, uses_colour)
        ]

    def _plan_search(self, shape: Sequence[int], frame_has_colour: bool) -> dict[tuple[bool, float], _TargetBanks]:
        """Return the banks for each descriptor map of the frame, by whether it uses colour and by its cell size."""
        boxes = [template.appearance.box for template, _ in self._parts]
        searches = [
            (part_index, scale)
            for part_index, box in enumerate(boxes)
            for scale in self._scales
            if (np.sort(shape[:2]) >= 0.5 * scale * np.sort(box.sides)).all()
        ]
        cell_sizes = choose_cell_sizes([boxes[index].size * scale for index, scale in searches], shape[0] * shape[1])
        plan: dict[tuple[bool, float], _TargetBanks] = {}
        for (part_index, scale), cell_px in zip(searches, cell_sizes, strict=True):
            uses_colour = frame_has_colour and self._part_has_colour[part_index]
            plan.setdefault((uses_colour, cell_px), []).extend(self._get_banks(part_index, uses_colour, scale, cell_px))
        return plan

    def search(self, frame: Array, request: SearchRequest) -> SearchResult:
        bgr = to_bgr8(frame)
        frame_has_colour = has_colour(bgr)
        plan = self._plan_search(bgr.shape, frame_has_colour)
        if not plan:
            return SearchResult([], advice="The frame is too small to hold the part.")
        samplers = {
            uses_colour: ImageSampler(bgr if uses_colour == frame_has_colour else _remove_colour(bgr))
            for uses_colour in {key[0] for key in plan}
        }
        streams, similarity_maps = [], []
        for (uses_colour, cell_px), banks in plan.items():
            rows, columns = (math.ceil(side / cell_px) for side in bgr.shape[:2])
            cells = self._extractor.describe_tiled(samplers[uses_colour], Pose(scale=cell_px), rows, columns, request)
            refiner = ProposalRefiner(frame, samplers[uses_colour], self._extractor, self._config, request)
            for target, bank in banks:
                scores = bank.correlate(cells, request, self._config.threads)
                streams.append(zip(repeat(refiner), repeat(target), bank.iter_proposals(scores)))
                similarity_maps += [(scores.max(axis=0), cell_px)] if request.explain else []
        candidates = self._refine_proposals(heapq.merge(*streams, key=lambda entry: -entry[2].score), request)
        stages = {"similarity at the best angle": _draw_heat_map(bgr, similarity_maps)} if request.explain else {}
        return SearchResult(candidates, stages)

    def _refine_proposals(
        self, proposals: Iterable[tuple[ProposalRefiner, SearchTarget, Proposal]], request: SearchRequest
    ) -> list[Candidate]:
        """Refine `proposals`, which come best first, until the remaining ones cannot change the matches."""
        candidates: list[Candidate] = []
        instances: list[RefinedProposal] = []  # the first acceptable candidate of each object
        failure_count, min_coarse_score = 0, self._config.get_min_score(DEFAULT_MIN_SCORE) / 2
        for refiner, target, proposal in proposals:
            request.check_deadline()
            if candidates and proposal.score < min_coarse_score:
                break
            has_enough = request.max_matches is not None and len(instances) >= request.max_matches
            if failure_count >= _MAX_CONSECUTIVE_FAILURES * len(self._parts):
                break
            if has_enough and not _can_outscore(proposal, instances[-1]):
                break
            overlapping = self._find_overlapping_instance(target, proposal, instances)
            if overlapping and not _can_outscore(proposal, overlapping):
                continue
            result = refiner.refine_proposal(target, proposal)
            candidates.append(result.candidate)
            if has_enough or not (overlapping or result.is_similar):
                failure_count += 1
            elif not overlapping and not check_candidate(result.candidate, self._config):
                instances.append(result)
                failure_count = 0
        return candidates

    def _find_overlapping_instance(
        self, target: SearchTarget, proposal: Proposal, instances: Sequence[RefinedProposal]
    ) -> RefinedProposal | None:
        geometry, pose = target.geometry, proposal.frame_from_box @ target.box_from_part
        nearby = [
            each
            for each in instances
            if math.hypot(each.candidate.pose.x - pose.x, each.candidate.pose.y - pose.y)
            < geometry.radius * pose.scale + each.candidate.geometry.radius * each.candidate.pose.scale
        ]
        geometries = [geometry, *(each.candidate.geometry for each in nearby)]
        matrices = np.array([pose.matrix, *(each.candidate.pose.matrix for each in nearby)])
        for overlap in find_overlaps(geometries, matrices)[0]:
            if max(overlap.fraction, overlap.other_fraction) > self._config.max_overlap:
                return nearby[overlap.other_index - 1]
        return None


def _can_outscore(proposal: Proposal, other: RefinedProposal) -> bool:
    """Refinement reorders proposals of similar score, but not one with half the score or twice the distance from 1."""
    return proposal.score >= max(other.coarse_score / 2, 2 * other.coarse_score - 1)


def _draw_heat_map(bgr: Array, similarity_maps: Sequence[tuple[Array, float]]) -> Array:
    """Return the frame tinted from dark at a similarity of 0 to yellow at 1. Each map comes with its cell size."""
    zoom = min(_STAGE_SIDE_PX / max(bgr.shape), 1)
    size = math.ceil(bgr.shape[1] * zoom), math.ceil(bgr.shape[0] * zoom)
    maps = [cv2.warpAffine(scores, Pose(scale=cell_px * zoom).matrix, size) for scores, cell_px in similarity_maps]
    heat = cv2.applyColorMap(np.clip(255 * np.max(maps, axis=0), 0, 255).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(heat, 0.7, ImageSampler(bgr).sample(Pose(scale=1 / zoom), *size), 0.3, 0)


def _remove_colour(bgr: Array) -> Array:
    return cv2.cvtColor(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
