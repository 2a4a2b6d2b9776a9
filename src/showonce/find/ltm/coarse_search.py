"""Learning-based template matching (LTM): the paper's Eq. 1 to 7, on feature maps shaped (channels, rows, columns)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from showonce.geometry import Array, Pose

TEMPERATURE = 0.04
GROUP_COUNT = 4
MIN_POINTS = 8
SAMPLES_PER_CELL = 4
_MAX_BATCH_SCORE_COUNT = 2_000_000
_TIE_TOLERANCE = 0.005
_UPSAMPLING_FLAGS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


@dataclass(frozen=True)
class Likelihood:
    """Eq. 6 over the frame's cells, and the part of it that Eq. 5 removed."""

    kept: Array
    removed: Array


def normalize_cells(features: Array) -> Array:
    """Return one unit-length row for each cell."""
    cells = features.reshape(len(features), -1).T
    vectors: Array = cells / np.maximum(np.linalg.norm(cells, axis=1, keepdims=True), 1e-6)
    return vectors


def compute_cosine_similarity(template: Array, frame: Array) -> Array:
    """Eq. 1, between unit vectors: a row for each template cell, a column for each frame cell."""
    similarity: Array = template @ frame.T
    return similarity


def compute_high_scores(similarity: Array) -> Array:
    """Eq. 2 along each row, with the scores that do not exceed the row's mean set to 0."""
    scores: Array = np.exp((similarity - similarity.max(axis=1, keepdims=True)) / np.float32(TEMPERATURE))
    scores /= scores.sum(axis=1, keepdims=True)
    return np.where(scores > 1 / scores.shape[1], scores, np.float32(0))


def iter_group_maxima(template: Array, frame: Array) -> Iterator[Array]:
    """Eq. 3 and 4. Only a few rows of scores exist at a time, so memory does not grow with the template."""
    rows = max(_MAX_BATCH_SCORE_COUNT // len(frame), 1)
    for group in np.array_split(template, GROUP_COUNT):
        best = np.zeros(len(frame), np.float32)
        for start in range(0, len(group), rows):
            np.maximum(
                best,
                compute_high_scores(compute_cosine_similarity(group[start : start + rows], frame)).max(axis=0),
                out=best,
            )
        yield best


def find_clustered_cells(is_high: Array) -> Array:
    """Eq. 5: the cells that DBSCAN puts in a cluster. On a grid, all within eps = 1.5 are the 3x3 block."""
    neighbour_counts = cv2.boxFilter(
        is_high.astype(np.uint8), -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT
    )
    cores = is_high & (neighbour_counts >= MIN_POINTS)
    members: Array = is_high & (cv2.dilate(cores.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0)
    return members


def compute_likelihood(templates: Sequence[Array], features: Array) -> Likelihood:
    """Eq. 1 to 6, over every view of the template. Each view is its unit vectors in reading order."""
    frame = normalize_cells(features)
    groups = [group.reshape(features.shape[1:]) for view in templates for group in iter_group_maxima(view, frame)]
    kept = np.max([group * find_clustered_cells(group > 0) for group in groups], axis=0)
    return Likelihood(kept, np.max(groups, axis=0) - kept)


def iter_best_windows(scores: Array, size: Array) -> Iterator[tuple[int, int, float]]:
    """Eq. 7: (column, row, sum of scores) of the best window of (columns, rows), then of the next best."""
    remaining = scores.copy()
    half_columns, half_rows = int(size[0] / 2 + 0.25), int(size[1] / 2 + 0.25)
    while True:
        sums = cv2.boxFilter(
            remaining, -1, (2 * half_columns + 1, 2 * half_rows + 1), normalize=False, borderType=cv2.BORDER_CONSTANT
        )
        _, best, _, (column, row) = cv2.minMaxLoc(sums)
        yield column, row, best
        remaining[
            max(row - half_rows, 0) : row + half_rows + 1, max(column - half_columns, 0) : column + half_columns + 1
        ] = 0
        if not remaining.any():
            return


def refine_centre(scores: Array, column: float, row: float, window: Array, radius_cells: float) -> tuple[float, float]:
    """Intensity refinement: return the position within `radius_cells` with the highest mean score inside `window`.

    `window` is a mask with odd sides and SAMPLES_PER_CELL points per cell.
    """
    radius = round(radius_cells * SAMPLES_PER_CELL)
    width, height = window.shape[1] + 2 * radius, window.shape[0] + 2 * radius
    cells_from_patch = Pose(column, row, 0, 1 / SAMPLES_PER_CELL) @ Pose(-(width // 2), -(height // 2))
    patch = cv2.warpAffine(scores, cells_from_patch.matrix, (width, height), flags=_UPSAMPLING_FLAGS)
    # Softmax scores span decades; without the fourth root, the most distinctive cell would decide the position.
    sums = cv2.matchTemplate(patch**0.25, window.astype(np.float32), cv2.TM_CCORR)
    # A window larger than the part has many equally good positions, so their mean is taken.
    dy, dx = (
        np.argwhere(sums >= sums.max() - _TIE_TOLERANCE * abs(sums.max())).mean(axis=0) - radius
    ) / SAMPLES_PER_CELL
    return column + float(dx), row + float(dy)
