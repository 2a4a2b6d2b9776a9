"""The area that a part covers, in a form from which kernels measure overlap, and a grid that finds neighbours."""

from __future__ import annotations

from typing import Annotated

import cv2
import numpy as np

from showonce.align.records import Record, make_dtype
from showonce.geometry import Array
from showonce.kernels import helper, nonallocating_helper

_MASK_SIDE = 128
_SAMPLE_COUNT = 64
_MAX_GRID_SIDE = 128

# The matrix from a part to the frame, row by row.
Affine = tuple[float, float, float, float, float, float]
# Each cell's last item, each item's predecessor in its cell, and the cells' side in pixels.
SpatialGrid = tuple[Array, Array, float]


class Footprint(Record):
    mask: Annotated[Array, "u1", (_MASK_SIDE, _MASK_SIDE)]  # of the outline's bounding box
    corner: Annotated[Array, "f8", 2]  # that box's top left
    cell_px: Annotated[Array, "f8", 2]
    samples: Annotated[Array, "f4", (2, _SAMPLE_COUNT)]  # spread evenly over the area


FOOTPRINT_DTYPE = make_dtype(Footprint)


def build_footprint(outline: Array) -> Array:
    """Return an array of one footprint of the polygon `outline`."""
    corner, cell_px = outline.min(axis=0) - 0.5, (np.ptp(outline, axis=0) + 1) / _MASK_SIDE
    polygon = np.floor((outline - corner) / cell_px).astype(np.int32)
    mask = cv2.fillPoly(np.zeros((_MASK_SIDE, _MASK_SIDE), np.uint8), [polygon], 1)
    cells = np.argwhere(mask)[:, ::-1]
    # An irrational offset in each band of cells keeps the samples from lining up in a column.
    steps = np.arange(_SAMPLE_COUNT)
    chosen = cells[((steps + steps * 0.618034 % 1) * len(cells) / _SAMPLE_COUNT).astype(int)]
    return np.array([(mask, corner, cell_px, (corner + (chosen + 0.5) * cell_px).T)], FOOTPRINT_DTYPE)


@nonallocating_helper
def measure_overlap(first: Footprint, first_matrix: Affine, second: Footprint, second_matrix: Affine) -> float:
    """Return the fraction of the first footprint that lies on the second."""
    a, b, first_x, c, d, first_y = first_matrix
    e, f, second_x, g, h, second_y = second_matrix
    inverse, inside_count = 1 / (e * h - f * g), 0
    for i in range(_SAMPLE_COUNT):
        x = a * first.samples[0, i] + b * first.samples[1, i] + first_x - second_x
        y = c * first.samples[0, i] + d * first.samples[1, i] + first_y - second_y
        column = ((h * x - f * y) * inverse - second.corner[0]) / second.cell_px[0]
        row = ((e * y - g * x) * inverse - second.corner[1]) / second.cell_px[1]
        if 0 <= column < _MASK_SIDE and 0 <= row < _MASK_SIDE:
            inside_count += second.mask[int(row), int(column)]
    return inside_count / _SAMPLE_COUNT


@helper
def make_grid(width: float, height: float, max_distance: float, capacity: int) -> SpatialGrid:
    """Return an empty grid for `capacity` items, which are neighbours within `max_distance`."""
    cell_px = max(max_distance, max(width, height) / _MAX_GRID_SIDE, 1.0)
    last_items = np.empty((int(height / cell_px) + 1, int(width / cell_px) + 1), np.int32)
    last_items[:] = -1
    return last_items, np.empty(capacity, np.int32), cell_px


@nonallocating_helper
def _get_cell(grid: SpatialGrid, x: float, y: float) -> tuple[int, int]:
    last_items, _, cell_px = grid
    return min(max(int(y / cell_px), 0), last_items.shape[0] - 1), min(
        max(int(x / cell_px), 0), last_items.shape[1] - 1
    )


@nonallocating_helper
def insert_item(grid: SpatialGrid, index: int, x: float, y: float) -> None:
    last_items, predecessors, _ = grid
    cell = _get_cell(grid, x, y)
    predecessors[index], last_items[cell] = last_items[cell], index


@nonallocating_helper
def list_nearby_items(grid: SpatialGrid, x: float, y: float, indices: Array) -> int:
    """Write the items of the nine cells round (x, y) into `indices`, and return their count."""
    last_items, predecessors, _ = grid
    (row, column), count = _get_cell(grid, x, y), 0
    for r in range(max(row - 1, 0), min(row + 2, last_items.shape[0])):
        for c in range(max(column - 1, 0), min(column + 2, last_items.shape[1])):
            index = last_items[r, c]
            while index >= 0:
                indices[count], count, index = index, count + 1, predecessors[index]
    return count
