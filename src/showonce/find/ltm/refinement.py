"""The paper's two stages for one part and one octave of scales: LTM gives the position, then SRL gives the angle."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from showonce.find.config import SearchConfig
from showonce.find.ltm import coarse_search
from showonce.find.ltm.coarse_search import SAMPLES_PER_CELL, normalize_cells
from showonce.find.ltm.evidence import Evidence
from showonce.find.ltm.scaled_image import ScaledImage
from showonce.find.ltm.template import LtmTemplate, get_nearest_view
from showonce.geometry import Array, Pose, wrap_angle
from showonce.nets.backbone import load_backbone
from showonce.nets.srl import CELL_PX, STAGE, WINDOW_CELLS, load_srl, rotation_deg

_MAX_ENLARGED_PIXELS = 2e6
_DEGREES_PER_VIEW = 45
_SCALE_STEP = 1.15
_REFINEMENT_RADIUS_CELLS = 3
_END_TOLERANCE_DEG = 30
_UNIT_BOX = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """One of the two poses that SRL's angle, which is modulo 180 degrees, allows."""

    pose: Pose  # of the box's centre, at which `evidence` was measured
    evidence: Evidence
    srl_angle_deg: float  # `pose.angle` is the nearest angle in the range, if `is_near_range`
    is_near_range: bool


@dataclass(frozen=True, slots=True)
class PoseEstimate:
    best: Hypothesis  # among those near the angle range, after the search over scales
    opposite: Hypothesis  # rotated by 180 degrees, at the middle scale
    score_difference: float  # best minus opposite, both at the middle scale
    window: Array  # the corners of Eq. 7's window in the frame


class PoseEstimator:
    def __init__(self, template: LtmTemplate, config: SearchConfig, scales: tuple[float, float]) -> None:
        self.template, self._angle_range = template, config.angle
        self.backbone = load_backbone((STAGE,), threads=config.threads, device=config.device)
        self._srl = load_srl(template.weights, config.threads, config.device)
        self._scale = math.sqrt(scales[0] * scales[1])
        step_count = math.ceil(math.log(scales[1] / self._scale, _SCALE_STEP) - 1e-9)
        self._outward_scales = [np.geomspace(self._scale, end, step_count + 1)[1:].tolist() for end in scales]
        # Eq. 7's window contains the part at any angle in the range: n x n for the full circle.
        box = template.box
        extents = [box.compute_extent(rotation) for rotation in np.linspace(*config.angle, 25)]
        self._extent = np.minimum(np.max(extents, axis=0), max(box.length, box.width)) * self._scale
        self._get_template_vectors = lru_cache(maxsize=8)(self._compute_template_vectors)

    def compute_zoom(self, frame_shape: tuple[int, ...]) -> float:
        """Return the zoom that gives the part the networks' size, unless that enlarges the frame past 2 MP."""
        max_zoom = max(math.sqrt(_MAX_ENLARGED_PIXELS / (frame_shape[0] * frame_shape[1])), 1.0)
        return min(self.template.box.zoom / self._scale, max_zoom)

    def _compute_template_vectors(self, zoom: float) -> list[Array]:
        """Return one template per 45 degrees of the range, as convolutional features are not rotation invariant."""
        low, high = self._angle_range
        count = max(math.ceil((high - low) / _DEGREES_PER_VIEW), 1)
        rotations = low + (np.arange(count) + 0.5) * (high - low) / count
        return [self._compute_view_vectors(rotation, zoom * self._scale) for rotation in rotations]

    def _compute_view_vectors(self, angle: float, zoom: float) -> Array:
        return normalize_cells(self.template.compute_cell_features(get_nearest_view(angle), zoom, self.backbone))

    def compute_likelihood(self, image: ScaledImage, features: Array) -> coarse_search.Likelihood:
        return coarse_search.compute_likelihood(self._get_template_vectors(image.zoom), features)

    def compute_window_cells(self, image: ScaledImage) -> Array:
        """Return the columns and rows of Eq. 7's window."""
        cells: Array = self._extent * image.zoom / CELL_PX
        return cells

    def estimate_pose(self, image: ScaledImage, scores: Array, column: int, row: int) -> PoseEstimate:
        """(`column`, `row`) is the centre of one of Eq. 7's windows in the map `scores`."""
        window = np.ones(_round_to_odd(self.compute_window_cells(image)[::-1] * SAMPLES_PER_CELL))
        centre = coarse_search.refine_centre(scores, column, row, window, 0.5)
        return self._estimate_pose_at(image, *image.image_from_cells.apply(centre).tolist())

    def estimate_mirrored_pose(self, image: ScaledImage, estimate: PoseEstimate) -> PoseEstimate:
        """Return the estimate for the same window in the frame reflected in its x axis."""
        x, y = estimate.window.mean(axis=0).tolist()
        return self._estimate_pose_at(image.make_mirrored(), x, -y)

    def _estimate_pose_at(self, image: ScaledImage, x: float, y: float) -> PoseEstimate:
        template = self.template
        features = self._compute_window_features(image, Pose(x, y, 0, self._scale))
        axis_deg = float(rotation_deg(template.representation, *self._srl(features))[0]) - template.axis_deg

        hypotheses: list[Hypothesis] = []
        for srl_angle_deg in sorted((axis_deg, axis_deg + 180), key=self._compute_range_distance):
            # The second end is evaluated even when it is out of range, since the part may have that angle.
            is_near_range = not hypotheses or self._compute_range_distance(srl_angle_deg) <= _END_TOLERANCE_DEG
            angle = self._clip_angle(srl_angle_deg) if is_near_range else hypotheses[0].pose.angle + 180
            pose = self._refine_position(features[0], Pose(x, y, angle, self._scale))
            evidence = template.comparator.measure_evidence(image, pose, self.backbone)
            hypotheses.append(Hypothesis(pose, evidence, wrap_angle(srl_angle_deg), is_near_range))
        best, opposite = sorted(hypotheses, key=lambda each: (not each.is_near_range, -each.evidence.score))
        score_difference = best.evidence.score - opposite.evidence.score
        window = _UNIT_BOX * self._extent + (x, y)
        return PoseEstimate(self._refine_scale(image, best), opposite, score_difference, window)

    def _refine_scale(self, image: ScaledImage, best: Hypothesis) -> Hypothesis:
        """Step down, or else up, from the middle of the scale range while the mean cosine increases."""
        for scales in self._outward_scales:
            for scale in scales:
                pose = replace(best.pose, scale=scale)
                pose = self._refine_position(self._compute_window_features(image, pose)[0], pose)
                evidence = self.template.comparator.measure_evidence(image, pose, self.backbone)
                if evidence.mean_cosine <= best.evidence.mean_cosine:
                    break
                best = replace(best, pose=pose, evidence=evidence)
            if best.pose.scale != self._scale:
                break
        return best

    def _compute_window_features(self, image: ScaledImage, pose: Pose) -> Array:
        """The frame's feature map is not reused, as it is too coarse where the frame was not fully enlarged."""
        return self.backbone(image.sample_window(pose.x, pose.y, 0, self.template.box.zoom / pose.scale)[None])[0]

    def _clip_angle(self, angle: float) -> float:
        low, high = self._angle_range
        middle = (low + high) / 2
        return wrap_angle(min(max(middle + wrap_angle(angle - middle), low), high))

    def _compute_range_distance(self, angle: float) -> float:
        return abs(wrap_angle(self._clip_angle(angle) - angle))

    def _refine_position(self, features: Array, pose: Pose) -> Pose:
        """Repeat the intensity refinement in the window centred on `pose`, with the rotated template and footprint.

        Eq. 7's window was square because the angle was unknown.
        """
        box, angle = self.template.box, pose.angle
        maxima = coarse_search.iter_group_maxima(self._compute_view_vectors(angle, box.zoom), normalize_cells(features))
        scores = np.max(list(maxima), axis=0).reshape(features.shape[1:])
        shape = _round_to_odd((box.compute_extent(angle)[::-1] * box.zoom / CELL_PX + 1) * SAMPLES_PER_CELL)
        footprint, middle = box.compute_footprint(angle, box.zoom, shape, SAMPLES_PER_CELL), WINDOW_CELLS // 2
        cell = coarse_search.refine_centre(scores, middle, middle, footprint, _REFINEMENT_RADIUS_CELLS)
        dx, dy = ((np.array(cell) - middle) * CELL_PX * pose.scale / box.zoom).tolist()
        return replace(pose, x=pose.x + dx, y=pose.y + dy)

    def compute_cell_mask(self, image: ScaledImage, pose: Pose, shape: tuple[int, ...]) -> Array:
        """Return the cells of the frame's feature map under the part's box at `pose`, with a margin of one cell."""
        box = self.template.box
        cells_from_box = image.image_from_cells.inverse() @ pose @ Pose(angle=box.angle)
        corners = cells_from_box.apply(_UNIT_BOX * (np.array([box.length, box.width]) + 2 / cells_from_box.scale))
        return cv2.fillConvexPoly(np.zeros(shape, np.uint8), np.rint(corners).astype(np.int32), 1) > 0


def _round_to_odd(sides: Array) -> tuple[int, ...]:
    return tuple(2 * int(side / 2) + 1 for side in sides)
