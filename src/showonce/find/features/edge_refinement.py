"""Sub-pixel refinement of a cell fit, and the test for a mirror image, by the part's edges alone."""

from __future__ import annotations

import math
from dataclasses import replace

import cv2
import numpy as np

from showonce.align.pyramid import Pyramid
from showonce.find.candidate import Candidate, transport_covariance
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.edges.edge_search import EdgeSearch
from showonce.find.edges.template import EdgeTemplate
from showonce.find.match import PartGeometry
from showonce.find.verification.verifier import compute_margin, verify_candidates
from showonce.geometry import Array, Pose, Region, wrap_angle
from showonce.images import to_grey

_MAX_DISAGREEMENT_SIGMAS = 3.0
_MIN_ANGLE_SIGMA_DEG = 2.0
_MIN_PRECISION_GAIN = 8.0  # over the cell fit, for a pose to count as refined
_MIN_MIRRORED_SCORE = 0.85  # only a rigid part's edges reach it
# A mirror image wins by _MIRROR_SCORE_TOLERANCE, or by less where both fits are nearly complete.
_MIRROR_SCORE_TOLERANCE, _EDGE_SCORE_NOISE, _MIN_MIRROR_MARGIN = 0.03, 0.01, 0.25


class EdgeRefiner:
    """`size_px` is the part's size at scale 1, and `cell_px` the side of the cell fit's cells."""

    def __init__(
        self, template: EdgeTemplate, geometry: PartGeometry, config: SearchConfig, size_px: float, cell_px: float
    ) -> None:
        self._size_px, self._cell_px = size_px, cell_px
        self._config = replace(config, min_score=None, max_overlap=0.0, threads=1)
        self._search = EdgeSearch([(template, geometry)], self._config)
        self._full_circle_config = replace(config, angle=(-180.0, 180.0), min_score=None, threads=1)
        self._full_circle_search = EdgeSearch([(template, geometry)], self._full_circle_config)

    def refine_pose(self, frame: Array, coarse: Candidate, request: SearchRequest) -> Candidate | None:
        """Return the edge fit near `coarse`, if there is one that is much more precise and consistent with it."""
        region = self._compute_crop_region(frame, coarse)
        proposals = self._search.propose_near(Pose(-region.x, -region.y) @ coarse.pose)
        pyramid = Pyramid(to_grey(region.crop(frame)), int(proposals["level"].max()))
        fits, _ = self._search.make_refiner(pyramid, request).refine_proposals(proposals)
        accepted = _list_accepted_fits(self._search, fits, self._config)
        if not accepted:
            return None
        refined = _combine_with_coarse(accepted[0], coarse, region)
        covariance = transport_covariance(refined.covariance, refined.anchor, coarse.anchor, refined.pose.scale)
        # Edges that fit only loosely are those of a bent part, and their pose is no better than the cell fit's.
        is_precise = _MIN_PRECISION_GAIN * _sum_position_sigmas(covariance) <= _sum_position_sigmas(coarse.covariance)
        return refined if is_precise and self._is_consistent(coarse, refined) else None

    def fit_mirror_image(self, frame: Array, coarse: Candidate, request: SearchRequest) -> Candidate | None:
        """Return a mirrored candidate near `coarse`, if its edges fit better than those of any unmirrored pose.

        The descriptors hardly distinguish a part from its mirror image, but the edges of a rigid part do.
        """
        region = self._compute_crop_region(frame, coarse)
        grey, last_column = to_grey(region.crop(frame)), region.width - 1
        x, y, radius_px = coarse.anchor[0] - region.x, coarse.anchor[1] - region.y, self._get_margin_px(coarse)
        centre = coarse.pose.inverse().apply(coarse.anchor)

        def find_best_fit(image: Array, expected_x: float) -> Candidate | None:
            search = self._full_circle_search
            refiner = search.make_refiner(Pyramid(image, search.top_level), request)
            fits, _ = refiner.refine_proposals(search.scan(refiner))
            accepted = _list_accepted_fits(search, fits, self._full_circle_config)
            return next((c for c in accepted if math.dist(c.pose.apply(centre), (expected_x, y)) < radius_px), None)

        mirrored = find_best_fit(cv2.flip(grey, 1), last_column - x)
        if mirrored is None or mirrored.score < _MIN_MIRRORED_SCORE:
            return None
        if (direct := find_best_fit(grey, x)) and not _is_significantly_better(mirrored, direct):
            return None
        pose, signs = mirrored.pose, np.array([-1, 1, -1, 1])
        mirrored = replace(
            mirrored,
            pose=Pose(last_column - pose.x, pose.y, -pose.angle, pose.scale),
            anchor=(last_column - mirrored.anchor[0], mirrored.anchor[1]),
            covariance=mirrored.covariance * np.outer(signs, signs),
            score_tolerance=_MIRROR_SCORE_TOLERANCE,
            is_mirrored=True,
        )
        return _combine_with_coarse(mirrored, coarse, region)

    def _get_margin_px(self, candidate: Candidate) -> float:
        return self._size_px * candidate.pose.scale / 2

    def _compute_crop_region(self, frame: Array, candidate: Candidate) -> Region:
        """The edge search builds a pyramid of its input, so it gets only the candidate's surroundings."""
        outline, margin_px = candidate.pose.apply(candidate.geometry.outline), self._get_margin_px(candidate)
        last_pixel = frame.shape[1] - 1, frame.shape[0] - 1
        x, y = np.clip(outline.min(axis=0) - margin_px, 0, last_pixel).astype(int).tolist()
        right, bottom = np.clip(outline.max(axis=0) + margin_px, 0, last_pixel).astype(int).tolist()
        return Region(x, y, right - x + 1, bottom - y + 1)

    def _is_consistent(self, coarse: Candidate, refined: Candidate) -> bool:
        """An edge fit outside the cell fit's uncertainty belongs to another object."""
        geometry, pose = coarse.geometry, coarse.pose
        pivot = geometry.symmetry_centre if geometry.symmetry != 1 else pose.inverse().apply(coarse.anchor)
        x, y = pose.apply(pivot).tolist()
        shift = refined.pose.apply(pivot) - (x, y)
        covariance = transport_covariance(coarse.covariance, coarse.anchor, (x, y), pose.scale)
        min_covariance = (self._cell_px * pose.scale / 4) ** 2 * np.eye(2)
        squared_distance = shift @ np.linalg.solve(covariance[:2, :2] + min_covariance, shift)
        rotation = wrap_angle(refined.pose.angle - pose.angle, 360 / geometry.symmetry) if geometry.symmetry else 0.0
        max_rotation = _MAX_DISAGREEMENT_SIGMAS * max(math.sqrt(covariance[2, 2]), _MIN_ANGLE_SIGMA_DEG)
        return bool(squared_distance < _MAX_DISAGREEMENT_SIGMAS**2 and abs(rotation) < max_rotation)


def _list_accepted_fits(search: EdgeSearch, fits: Array, config: SearchConfig) -> list[Candidate]:
    """Return, best first, the fits that the verifier accepts on their edge scores."""
    decisions = verify_candidates([match.candidate for match in search.make_matches(fits)], config)
    return [replace(decision.candidate, margin=decision.margin) for decision in decisions if not decision.defect]


def _combine_with_coarse(fit: Candidate, coarse: Candidate, region: Region) -> Candidate:
    """Return `fit`, which is in the pixels of `region`, in the frame's pixels and on the cell fit's score scale."""
    return replace(
        fit,
        pose=Pose(region.x, region.y) @ fit.pose,
        anchor=(fit.anchor[0] + region.x, fit.anchor[1] + region.y),
        score=max(coarse.score, (coarse.score + fit.score) / 2),
        min_score=coarse.min_score,
    )


def _is_significantly_better(mirrored: Candidate, direct: Candidate) -> bool:
    difference = mirrored.score - direct.score
    is_more_complete = difference > _EDGE_SCORE_NOISE and compute_margin(mirrored, direct) > _MIN_MIRROR_MARGIN
    return difference > _MIRROR_SCORE_TOLERANCE or is_more_complete


def _sum_position_sigmas(covariance: Array) -> float:
    return math.sqrt(covariance[0, 0]) + math.sqrt(covariance[1, 1])
