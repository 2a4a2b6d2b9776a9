"""Cell descriptors: one unit vector of 64 values for every 8 pixels, shaped (64, rows, columns)."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from showonce.find.config import SearchRequest
from showonce.find.features.linear_algebra import multiply_planes, normalize_cells
from showonce.geometry import Array, Pose
from showonce.nets.backbone import Backbone, load_backbone
from showonce.nets.views import ImageSampler, iter_tiles
from showonce.storage import load_archive

CELL_PX = 8
DIMENSIONS = 64
STAGES = (2, 3, 4, 5)
PROJECTION_FILE = Path(__file__).with_name("projection.zip")
PROJECTION_KIND, PROJECTION_VERSION = "projection", 1
_TILE_MARGIN_PX = 48
_SMOOTHING_KERNEL = np.array([0.25, 0.5, 0.25], np.float32)


def compute_raw_planes(backbone: Backbone, bgr: Array) -> tuple[Array, Array]:
    """Return Lab colour with stages 2 and 3 at stride 8, and stages 4 and 5 at stride 16."""
    second, third, fourth, fifth = backbone(bgr)
    colour = cv2.cvtColor(cv2.pyrDown(cv2.pyrDown(cv2.pyrDown(bgr))), cv2.COLOR_BGR2Lab).transpose(2, 0, 1)
    pooled = np.array([cv2.sepFilter2D(plane, -1, _SMOOTHING_KERNEL, _SMOOTHING_KERNEL)[::2, ::2] for plane in second])
    return np.concatenate([colour, pooled, third], dtype=np.float32), np.concatenate([fourth, fifth])


def upsample_planes(planes: Array, rows: int, columns: int) -> Array:
    """Interpolate planes from stride 16 to stride 8."""
    for axis, size in ((2, columns), (1, rows)):
        cell, last = np.arange(size), planes.shape[axis] - 1
        planes = 0.5 * (planes.take(cell // 2, axis) + planes.take(np.minimum((cell + 1) // 2, last), axis))
    return planes


@cache
def _load_projection() -> tuple[Array, Array]:
    """See `showonce.train.features_projection`."""
    arrays = load_archive(PROJECTION_FILE, PROJECTION_KIND, PROJECTION_VERSION)[1]
    return arrays["matrix"], arrays["offset"]


class DescriptorExtractor:
    """Several threads may use one at once."""

    def __init__(self, threads: int | None = None, device: str | None = None) -> None:
        self._backbone = load_backbone(STAGES, threads=threads, device=device)

    def describe_view(self, sampler: ImageSampler, image_from_cells: Pose, rows: int, columns: int) -> Array:
        """Return the descriptors of one view, in one pass of the network."""
        image_from_view = image_from_cells @ Pose(scale=1 / CELL_PX)
        fine, deep = compute_raw_planes(
            self._backbone, sampler.sample(image_from_view, columns * CELL_PX, rows * CELL_PX)
        )
        matrix, offset = _load_projection()
        cells = multiply_planes(matrix[:, : len(fine)], fine)
        cells += upsample_planes(multiply_planes(matrix[:, len(fine) :], deep) + offset[:, None, None], rows, columns)
        return normalize_cells(cells)

    def describe_tiled(
        self, sampler: ImageSampler, image_from_cells: Pose, rows: int, columns: int, request: SearchRequest
    ) -> Array:
        """Return the descriptors of a view of any size."""
        cells = np.empty((DIMENSIONS, rows, columns), np.float32)
        for row_span, column_span in iter_tiles(rows, columns, CELL_PX, _TILE_MARGIN_PX):
            request.check_deadline()
            top, left = row_span.input_cells.start, column_span.input_cells.start
            tile = self.describe_view(
                sampler,
                image_from_cells @ Pose(left, top),
                row_span.input_cells.stop - top,
                column_span.input_cells.stop - left,
            )
            cells[:, row_span.output_cells, column_span.output_cells] = tile[
                :, row_span.output_in_tile, column_span.output_in_tile
            ]
        return cells
