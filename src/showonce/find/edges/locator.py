"""Proposals from learned features, which survive reflections, shadows and clutter that defeat the edge scan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from showonce.align.pyramid import Pyramid
from showonce.align.sampling import sample_windows
from showonce.find.config import SearchRequest
from showonce.find.edges.appearance import Appearance
from showonce.find.edges.correlation import KERNEL_GROUP_SIZE, correlate_cells
from showonce.find.edges.hypotheses import HYPOTHESIS_DTYPE
from showonce.geometry import Array, Region
from showonce.nets.verifier import encode_locator_features, encode_locator_kernels
from showonce.nets.verifier_geometry import LOCATOR_KERNEL_CELLS, LOCATOR_STRIDE
from showonce.parallel import map_in_order

_MAX_ANGLE_STEP_DEG = 15.0
_MAX_SCALE_RATIO = 1.3  # between the sizes that are searched
_MAX_ZOOM = 1.3  # a smaller part has too few pixels, and would enlarge the whole frame
_TILE_CELLS = 128  # bounds the memory, and spreads a large frame over threads
_HALF_KERNEL = LOCATOR_KERNEL_CELLS // 2
_MIN_CONTRAST_TO_NOISE = 16.0  # of the range of 3x3 pixels, to the noise of a gradient
_MIN_CONTRAST = 3.5 / 255
_MIN_EDGE_FRACTION = 0.15  # of the pixels round a part's centre
_NEIGHBOUR_OFFSETS = np.arange(-1, 2) + 1j * np.arange(-1, 2)[:, None]


@dataclass(frozen=True, slots=True)
class Location:
    """A peak of the locator, with its logit at each angle."""

    logit: float
    centre: complex
    rotations: Array
    logits: Array

    def make_hypotheses(self, logit_range: float, max_count: int) -> Array:
        """Return the best angles that lie within `logit_range` of the best, without the neighbours of better ones."""
        chosen: list[int] = []
        logits, count = self.logits.tolist(), len(self.logits)
        for index in np.argsort(-self.logits, kind="stable").tolist():
            if logits[index] < self.logit - logit_range or len(chosen) == max_count:
                break
            if not any((index - other) % count in (1, count - 1) for other in chosen):
                chosen.append(index)
        return np.array([(self.centre, self.rotations[i], False, False, logits[i]) for i in chosen], HYPOTHESIS_DTYPE)


class Locator:
    """One part's kernels at every angle of a range. The kernels of several appearances are averaged."""

    def __init__(self, appearances: Sequence[Appearance], angles_deg: tuple[float, float], period_deg: float) -> None:
        shape, span = appearances[0].shape, min(angles_deg[1] - angles_deg[0], period_deg)
        count = KERNEL_GROUP_SIZE * max(math.ceil(span / _MAX_ANGLE_STEP_DEG / KERNEL_GROUP_SIZE), 1)
        self._step_px = shape.locator_step_px
        self._rotations = np.exp(-1j * np.radians(angles_deg[0] + span * (np.arange(count) + 0.5) / count))
        side_px = LOCATOR_KERNEL_CELLS * LOCATOR_STRIDE
        x_axes = self._step_px * side_px / 2 / self._rotations
        masks = shape.sample_mask(x_axes, 1j * x_axes, side_px)
        encoded = [
            encode_locator_kernels(each.sample_image(x_axes, 1j * x_axes, side_px), masks) for each in appearances
        ]
        kernels, self._biases = (np.mean(each, axis=0) for each in zip(*encoded, strict=True))
        # Only the cells near the part have weights. Each row of them becomes one run.
        support = kernels.any(axis=(0, 3))
        columns = [np.flatnonzero(row) for row in support]
        self._rows = np.array([(row, each[0], each[-1] + 1) for row, each in enumerate(columns) if len(each)]).reshape(
            -1, 3
        )
        self._kernels = np.hstack([kernels[:, row, first:end].reshape(count, -1) for row, first, end in self._rows])
        self._channel_count = kernels.shape[3]
        # Compile now: a warm-up frame may leave nothing to search, and a later one has a deadline.
        correlate_cells(np.empty(0, np.float32), np.empty(0, np.int64), np.empty((0, 2), np.int64), self._kernels)
        self._radius_cells = max(round(shape.box.half_width / self._step_px / LOCATOR_STRIDE), 1)

    def locate(
        self,
        pyramid: Pyramid,
        scales: tuple[float, float],
        excluded: Sequence[Array],
        min_logit: float,
        request: SearchRequest,
        threads: int,
    ) -> list[Location]:
        """Return the peaks above `min_logit`, best first. `excluded` are outlines inside which nothing is searched."""
        count = max(math.ceil(math.log(scales[1] / scales[0]) / math.log(_MAX_SCALE_RATIO)), 1)
        locations = []
        for scale in np.geomspace(*scales, 2 * count + 1)[1::2].tolist():
            step_px = self._step_px * scale
            if step_px * _MAX_ZOOM < 1:
                continue
            is_active = self._find_active_cells(pyramid, step_px, excluded)

            def search(tile: Region, is_active: Array = is_active, scale: float = scale) -> list[Location]:
                request.check_deadline()
                return self._search_tile(pyramid, scale, is_active, tile, min_logit)

            locations += [each for found in map_in_order(search, _list_tiles(is_active), threads) for each in found]
        return sorted(locations, key=lambda location: -location.logit)

    def _find_active_cells(self, pyramid: Pyramid, step_px: float, excluded: Sequence[Array]) -> Array:
        """Return the cells at which a part could be centred: those with edges round them that nothing explains."""
        cell_px = step_px * LOCATOR_STRIDE
        rows, columns = (math.ceil(side / cell_px) + 1 for side in pyramid.shape)
        level = min(max(round(math.log2(cell_px / 2)), 0), len(pyramid.images) - 1)
        image = pyramid.images[level]
        contrast = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        white = 255 if image.dtype == np.uint8 else 65535
        threshold = max(_MIN_CONTRAST_TO_NOISE * pyramid.gradient_noise[level], _MIN_CONTRAST * white)
        is_edge = (contrast > round(threshold)).view(np.uint8) * np.uint8(255)
        for outline in excluded:
            polygon = [np.rint(outline / (1 << level)).astype(np.int32)]
            cv2.polylines(cv2.fillPoly(is_edge, polygon, 0), polygon, True, 0, 5)
        side = 2 * round((self._radius_cells + 1) * cell_px / (1 << level)) + 1
        density = cv2.blur(is_edge, (side, side), borderType=cv2.BORDER_REFLECT)
        matrix = np.array([[1.0, 0, 0], [0, 1, 0]]) * (cell_px / (1 << level))
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return (
            cv2.warpAffine(density, matrix, (columns, rows), None, flags, cv2.BORDER_REPLICATE)
            > _MIN_EDGE_FRACTION * 255
        )

    def _search_tile(
        self, pyramid: Pyramid, scale: float, is_active: Array, tile: Region, min_logit: float
    ) -> list[Location]:
        """A kernel at cell (column, row) is centred on the frame's point (column, row) times the cell's size."""
        step_px, box = self._step_px * scale, tile.expand(1, is_active.shape)
        # The features that the kernels reach, as far as they lie in the frame; beyond it they are zero.
        first, end = np.array(box[:2]) - _HALF_KERNEL, np.add(box[:2], box[2:]) + _HALF_KERNEL
        inner_first, inner_end = np.maximum(first, 0), np.minimum(end, np.array(is_active.shape[::-1]) - 1)
        origin = (inner_first * LOCATOR_STRIDE + 0.5) * step_px
        matrix = np.array([[[step_px, 0, origin[0]], [0, step_px, origin[1]]]])
        window = sample_windows(pyramid, matrix, *((inner_end - inner_first) * LOCATOR_STRIDE).tolist())[0]
        features = np.zeros((*(end - first)[::-1], self._channel_count), np.float32)
        Region(*(inner_first - first), *(inner_end - inner_first)).crop(features)[:] = encode_locator_features(window)

        rows, columns = np.nonzero(box.crop(is_active))
        row_size, channels = features[0].size, self._channel_count
        runs = np.c_[
            self._rows[:, 0] * row_size + self._rows[:, 1] * channels, (self._rows[:, 2] - self._rows[:, 1]) * channels
        ]
        logits = (
            correlate_cells(features.reshape(-1), rows * row_size + columns * channels, runs, self._kernels)
            + self._biases
        )
        best = np.full((box.height + 2, box.width + 2), -30, np.float32)
        best[rows + 1, columns + 1] = values = logits.max(axis=1)
        is_peak = (values >= cv2.dilate(best, np.ones((3, 3), np.uint8))[rows + 1, columns + 1]) & (values > min_logit)
        locations = []
        for index in np.flatnonzero(is_peak).tolist():
            row, column = int(rows[index]), int(columns[index])
            if tile.x <= column + box.x < tile.x + tile.width and tile.y <= row + box.y < tile.y + tile.height:
                weights = np.exp(best[row : row + 3, column : column + 3] - values[index])
                cell = complex(column + box.x, row + box.y) + (weights * _NEIGHBOUR_OFFSETS).sum() / weights.sum()
                locations.append(
                    Location(
                        float(values[index]), cell * LOCATOR_STRIDE * step_px, self._rotations * scale, logits[index]
                    )
                )
        return locations


def _list_tiles(is_active: Array) -> list[Region]:
    """Return the bounding box of the active cells in each tile that has any."""
    tiles = []
    for top in range(0, is_active.shape[0], _TILE_CELLS):
        for left in range(0, is_active.shape[1], _TILE_CELLS):
            x, y, width, height = cv2.boundingRect(
                is_active[top : top + _TILE_CELLS, left : left + _TILE_CELLS].view(np.uint8)
            )
            if width:
                tiles.append(Region(left + x, top + y, width, height))
    return tiles
