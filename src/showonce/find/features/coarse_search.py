"""The coarse search: the frame's descriptors correlated with those of the rotated teach image, at every angle."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from showonce.find.config import SearchRequest
from showonce.find.features.appearance import AppearanceModel, Window
from showonce.find.features.descriptors import DescriptorExtractor
from showonce.find.features.linear_algebra import multiply_planes, normalize_cells, sum_weighted_slices
from showonce.geometry import Array, Pose
from showonce.nets.views import ImageSampler
from showonce.parallel import map_in_order

ANGLE_STEP_DEG = 15.0
_DIMENSIONS = 32  # the part's own principal directions
_CONTEXT_CELLS = 5  # nearer the view's border, the network's padding shows in the cells
_BAND_CELLS = 20_000  # of the frame at a time


@dataclass(frozen=True, slots=True)
class Proposal:
    score: float
    frame_from_box: Pose


def list_angles(low: float, high: float) -> list[float]:
    """Return evenly spaced angles, so that none in the range is more than half a step from one."""
    count = max(math.ceil((high - low) / ANGLE_STEP_DEG), 1)
    first = low if high - low >= 360 else low + (high - low) / count / 2
    return [first + (high - low) * step / count for step in range(count)]


class FilterBank:
    """The part's filters at one `scale`, for a frame that is described in cells of `cell_px` pixels."""

    def __init__(
        self,
        appearance: AppearanceModel,
        extractor: DescriptorExtractor,
        angles: tuple[float, float],
        scale: float,
        cell_px: float,
    ) -> None:
        self.appearance, self.scale, self.cell_px = appearance, scale, cell_px
        box, sampler = appearance.box, ImageSampler(appearance.bgr)
        self._angles = [box.image_from_box.angle + angle for angle in list_angles(*angles)]
        self._is_full_circle = angles[1] - angles[0] >= 360
        offsets, filters = [], []
        for angle in self._angles:
            window = Window.from_sides(box.sides, cell_px / scale, angle, _CONTEXT_CELLS)
            rows, columns, weights, cells, _ = appearance.extract_part_cells(extractor, sampler, window)
            # Adding the mean cell rewards the part's texture at any position inside the outline.
            vectors = (cells + (cells @ weights)[:, None]) * weights
            filters.append(vectors / (vectors * cells).sum())
            offsets.append(np.stack([rows - window.rows // 2, columns - window.columns // 2]))
        all_filters = np.hstack(filters)
        self._basis = np.linalg.eigh(all_filters @ all_filters.T)[1][:, -_DIMENSIONS:].T
        self._filters = [(self._basis @ vectors).astype(np.float32).reshape(1, -1) for vectors in filters]
        self._offsets = offsets
        self._radius = max(int(np.abs(offset).max()) for offset in offsets)

    def correlate(self, cells: Array, request: SearchRequest, threads: int) -> Array:
        """Return scores by angle, row and column. The teach image scores 1."""
        rows, columns = cells.shape[1:]
        band_rows = max(_BAND_CELLS // columns, 2 * self._radius)
        scores = np.empty((len(self._angles), rows, columns), np.float32)
        for top in range(0, rows, band_rows):
            request.check_deadline()
            scores[:, top : top + band_rows] = self._correlate_band(cells, top, min(top + band_rows, rows), threads)
        return scores

    def iter_proposals(self, scores: Array) -> Iterator[Proposal]:
        """Return every peak in x, y and angle, best first."""
        peaks = np.flatnonzero(_find_peaks(scores, self._is_full_circle))
        ranked = peaks[np.argsort(-scores.reshape(-1)[peaks], kind="stable")]
        return (self._make_proposal(scores, *map(int, np.unravel_index(peak, scores.shape))) for peak in ranked)

    def _correlate_band(self, cells: Array, first: int, last: int, threads: int) -> Array:
        """Return (angles, last - first, columns). The planes are flattened, so one cell of a filter is one offset."""
        radius, (rows, columns) = self._radius, cells.shape[1:]
        top, bottom, width = max(first - radius, 0), min(last + radius, rows), columns + radius
        planes = np.zeros((_DIMENSIONS, last - first + 2 * radius + 2, width), np.float32)
        shift = radius + 1 - first
        planes[:, top + shift : bottom + shift, :columns] = multiply_planes(
            self._basis, normalize_cells(self.appearance.whiten(cells[:, top:bottom]))
        )
        origins = np.arange(_DIMENSIONS)[:, None] * planes[0].size + (radius + 1) * width

        def correlate_angle(angle_index: int) -> Array:
            row_offsets, column_offsets = self._offsets[angle_index]
            starts = (origins + row_offsets * width + column_offsets).reshape(1, -1)
            return sum_weighted_slices(planes.reshape(-1), starts, self._filters[angle_index], (last - first) * width)

        sums = map_in_order(correlate_angle, range(len(self._angles)), threads)
        return np.reshape(sums, (len(sums), -1, width))[..., :columns]

    def _make_proposal(self, scores: Array, angle_index: int, row: int, column: int) -> Proposal:
        x = column + _interpolate_peak(scores[angle_index, row], column, False)
        y = row + _interpolate_peak(scores[angle_index, :, column], row, False)
        step = self._angles[1] - self._angles[0] if len(self._angles) > 1 else 0.0
        angle_offset = step * _interpolate_peak(scores[:, row, column], angle_index, self._is_full_circle)
        pose = Pose(x * self.cell_px, y * self.cell_px, self._angles[angle_index] + angle_offset, self.scale)
        return Proposal(float(scores[angle_index, row, column]), pose)


def _find_peaks(scores: Array, is_full_circle: bool) -> Array:
    local_maxima = np.array([cv2.dilate(plane, np.ones((3, 3), np.uint8)) for plane in scores])
    padded = np.pad(local_maxima, ((1, 1), (0, 0), (0, 0)), "wrap" if is_full_circle else "edge")
    return np.asarray(scores >= np.maximum(local_maxima, np.maximum(padded[:-2], padded[2:])))


def _interpolate_peak(values: Array, peak: int, is_cyclic: bool) -> float:
    """Return the offset from `peak` of the vertex of the parabola through it and its neighbours."""
    if not is_cyclic and not 0 < peak < len(values) - 1:
        return 0.0
    before, centre, after = values.take([peak - 1, peak, peak + 1], mode="wrap").tolist()
    return float(0.5 * (before - after) / min(before - 2 * centre + after, -1e-9))
