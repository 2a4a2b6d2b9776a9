"""Evidence that the part is at a pose. The paper assumes that it is present, and gives angles modulo 180 degrees."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from showonce.find.ltm.coarse_search import normalize_cells
from showonce.find.ltm.oriented_box import OrientedBox
from showonce.find.ltm.scaled_image import ScaledImage
from showonce.geometry import Array, Pose
from showonce.nets.backbone import Backbone, load_backbone
from showonce.nets.srl import CELL_PX, STAGE, WINDOW_CELLS

_CONFIRMED_COSINE = 0.75
_CELL_OFFSETS = list(itertools.product((-1, 0, 1), repeat=2))
_CLUTTER_SIDE_PX, _CLUTTER_SHAPE_COUNT = 768, 300


@dataclass(frozen=True, slots=True)
class Evidence:
    score: float
    mean_cosine: float  # with no position tolerance, which discriminates scales better than `score`
    coverage: float  # the fraction of the part's cells that match the template
    clutter: float  # the fraction that do not match and have stronger features than the template


class AppearanceComparator:
    """Resamples the frame at a pose and compares it with the template, cell by cell."""

    def __init__(self, image: ScaledImage, box: OrientedBox, backbone: Backbone) -> None:
        self._box = box
        rows = min(2 * math.ceil(box.width * box.zoom / CELL_PX / 2 + 1) + 1, WINDOW_CELLS)
        self._rows_px = (rows - 1) * CELL_PX + 1
        self._part_mask = box.compute_footprint(-box.angle, box.zoom, (rows, WINDOW_CELLS))
        taught = self._compute_whitened_features(image, Pose(box.x, box.y), backbone)[:, self._part_mask]
        self._unit_vectors, self._norms = normalize_cells(taught), np.linalg.norm(taught, axis=0)

    def _compute_whitened_features(self, image: ScaledImage, pose: Pose, backbone: Backbone) -> Array:
        box = self._box
        strip = image.sample_window(pose.x, pose.y, -box.angle - pose.angle, box.zoom / pose.scale, self._rows_px)
        background, matrix = _compute_whitening()
        return np.tensordot(matrix, backbone(strip)[0] - background, 1)

    def measure_evidence(self, image: ScaledImage, pose: Pose, backbone: Backbone) -> Evidence:
        """`pose` is that of the box's centre.

        The score is the mean cosine of the worst third of the cells: any long object matches another along its sides.
        """
        observed = self._compute_whitened_features(image, pose, backbone)
        part_cells = observed[:, self._part_mask]
        # Each cell may lie half a cell off, since LTM's position is no better than that.
        shifted = [part_cells + np.roll(observed, offset, (1, 2))[:, self._part_mask] for offset in _CELL_OFFSETS]
        cosines = np.max([(normalize_cells(cells) * self._unit_vectors).sum(axis=1) for cells in shifted], axis=0)
        score = np.sort(cosines)[: max(len(cosines) // 3, 1)].mean()
        mean_cosine = (normalize_cells(part_cells) * self._unit_vectors).sum(axis=1).mean()
        is_confirmed = cosines > _CONFIRMED_COSINE
        is_stronger = np.linalg.norm(part_cells, axis=0) > self._norms
        return Evidence(
            *map(float, (np.clip(score, 0, 1), mean_cosine, is_confirmed.mean(), (is_stronger & ~is_confirmed).mean()))
        )


@cache
def _compute_whitening() -> tuple[Array, Array]:
    """Return the features of a uniform background, and the whitening matrix of an image of random shapes.

    Raw features are so correlated that unrelated objects resemble each other.
    """
    rng, clutter_image = np.random.default_rng(0), np.full((_CLUTTER_SIDE_PX, _CLUTTER_SIDE_PX, 3), 180, np.uint8)
    for index in range(_CLUTTER_SHAPE_COUNT):
        length = 8 * 25 ** rng.random()
        shape = rng.uniform(0, _CLUTTER_SIDE_PX, 2).tolist(), (length, length / rng.uniform(1, 6)), rng.uniform(0, 180)
        colour = np.clip(rng.uniform(0, 255) + rng.normal(0, rng.choice([5, 60]), 3), 0, 255).tolist()
        if index % 2:
            cv2.ellipse(clutter_image, shape, colour, cv2.FILLED, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(clutter_image, cv2.boxPoints(shape).astype(np.int32), colour, cv2.LINE_AA)
    backbone = load_backbone((STAGE,))
    (features,) = backbone(cv2.GaussianBlur(clutter_image, (0, 0), 0.7).astype(np.uint8))
    cells = features[:, 1:-1, 1:-1].reshape(len(features), -1)
    variances, axes = np.linalg.eigh(np.cov(cells))
    matrix = (axes / np.sqrt(variances + 0.05 * variances.mean())) @ axes.T
    (background,) = backbone(ScaledImage(np.full((1, 1, 3), 180, np.uint8), 1).sample_window(0, 0))
    return background[:, WINDOW_CELLS // 2, WINDOW_CELLS // 2, None, None], matrix.astype(np.float32)
