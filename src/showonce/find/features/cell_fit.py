"""The cell fit: each taught cell is matched in an upright view of the frame, and a pose is fitted to the matches.

Points are complex numbers, x + iy in cells from the window's centre, so that a pose is `factor * point + shift`.
"""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass

import cv2
import numpy as np

from showonce.find.features.appearance import AppearanceModel
from showonce.find.features.linear_algebra import multiply_planes, normalize_cells
from showonce.geometry import Array, Pose

_SEARCH_OFFSETS = np.arange(-3, 4)  # in cells, from a correspondence's expected position
_PRIOR_SIGMA_CELLS = 1.4
_VOTE_EXPONENT = 8
_ITERATION_COUNT = 4
_DAMPING = 0.4  # of rotation and scale at a similarity of 0; it falls to nearly 0 at a similarity of 1
_DISPLACEMENT_PENALTY = 0.002  # of similarity, per squared cell of distance from the expected position
_MIN_CONFIRMED_SIMILARITY = 0.4
_UNCHANGED_FRACTION = 0.6  # the rest of the part may be covered, or have moved
_INDEPENDENT_CELL_COUNT = 4  # the effective sample size, as the errors of neighbouring cells are correlated


@dataclass(frozen=True, slots=True)
class CellFit:
    frame_from_box: Pose
    similarity: float  # the mean over the taught cells and their correspondences
    raw_similarity: float  # without whitening, so independent of the teach image's background
    coverage: float
    clutter: float
    displacement_cells: float  # the root mean square distance by which the fit moved the cells
    covariance: Array  # of the box's x, y, angle in degrees and scale


def fit_cells(appearance: AppearanceModel, observed: Array, frame_from_box: Pose) -> CellFit:
    """`observed` holds the frame's descriptors in the window at `frame_from_box`, with zeros outside the frame."""
    window, weights = appearance.window, appearance.weights
    similarities = multiply_planes(
        appearance.cells.T, normalize_cells(appearance.whiten(observed)) * observed.any(axis=0)
    )
    window_centre = complex(window.columns // 2, window.rows // 2)
    points = appearance.columns + 1j * appearance.rows - window_centre
    factor, expected = complex(1), points + window_centre
    for _ in range(_ITERATION_COUNT):
        correspondences, match_similarities = _find_correspondences(similarities, expected)
        fit_weights = weights * match_similarities**2 / (weights * match_similarities**2).sum()
        centre, target = (fit_weights * points).sum(), (fit_weights * correspondences).sum()
        variance = (fit_weights * np.abs(points - centre) ** 2).sum() + 1e-6
        damping = _DAMPING * max(1 - (weights * match_similarities).sum(), 0.01)
        cross_covariance = (fit_weights * (correspondences - target) * (points - centre).conj()).sum()
        factor = (cross_covariance / variance + damping) / (1 + damping)
        expected = factor * (points - centre) + target
    shift, cell_px = target - factor * centre - window_centre, window.box_from_centre.scale
    pose = frame_from_box @ Pose(
        float(shift.real * cell_px), float(shift.imag * cell_px), -math.degrees(cmath.phase(factor)), float(abs(factor))
    )

    dx = (np.arange(window.columns) - expected.real[:, None]).astype(np.float32)
    dy = (np.arange(window.rows) - expected.imag[:, None]).astype(np.float32)
    best = (similarities - _DISPLACEMENT_PENALTY * (dy[:, :, None] ** 2 + dx[:, None] ** 2)).max(axis=(1, 2))
    frame_similarities = similarities.max(axis=0)[np.abs(dy).argmin(axis=1), np.abs(dx).argmin(axis=1)]
    similarity = float((weights * best).sum())
    # At a low similarity the prior decides the correspondences, so their scatter alone underestimates the error.
    squared_residual = (fit_weights * np.abs(correspondences - expected) ** 2).sum()
    sigma_cells = math.sqrt(squared_residual / _INDEPENDENT_CELL_COUNT + (1 - similarity) ** 2)
    return CellFit(
        pose,
        similarity,
        _measure_raw_similarity(appearance, observed, expected),
        min(float(weights[best > _MIN_CONFIRMED_SIMILARITY].sum()), 1.0),
        min(float(weights[(frame_similarities < _MIN_CONFIRMED_SIMILARITY) & (frame_similarities != 0)].sum()), 1.0),
        math.sqrt((weights * np.abs(expected - points - window_centre) ** 2).sum()),
        _estimate_covariance(appearance, pose, sigma_cells, math.sqrt(variance)),
    )


def _measure_raw_similarity(appearance: AppearanceModel, observed: Array, expected: Array) -> float:
    """Return the unwhitened similarity of the best-matching cells, exactly at their `expected` positions.

    Whitening helps localization, but on a plain background it makes all objects similar. This separates them.
    """
    x, y = (axis[None].astype(np.float32) for axis in (expected.real, expected.imag))
    sampled = normalize_cells(np.vstack([cv2.remap(plane, x, y, cv2.INTER_LINEAR) for plane in observed]))
    similarity = (sampled * appearance.raw_cells).sum(axis=0)
    order = np.argsort(-similarity)
    fractions = np.diff(np.minimum(np.cumsum(appearance.weights[order]) / _UNCHANGED_FRACTION, 1), prepend=0)
    return float((fractions * similarity[order]).sum())


def _estimate_covariance(appearance: AppearanceModel, pose: Pose, sigma_cells: float, radius_cells: float) -> Array:
    """A long part is less certain along its length, where fewer of its features run across."""
    sides, relative_sigma = np.array(appearance.box.sides), sigma_cells / max(radius_cells, 1)
    axes = pose.matrix[:, :2] * appearance.window.box_from_centre.scale * sigma_cells * np.sqrt(sides / sides.min())
    covariance = np.diag([0, 0, math.degrees(relative_sigma) ** 2, (relative_sigma * pose.scale) ** 2])
    covariance[:2, :2] = axes @ axes.T
    return covariance


def _find_correspondences(similarities: Array, expected: Array) -> tuple[Array, Array]:
    """Return, for each taught cell, the centroid of the similar cells near `expected`, and their similarity."""
    count, height, width = similarities.shape
    rows = np.clip(np.rint(expected.imag).astype(int), 3, height - 4)[:, None] + _SEARCH_OFFSETS
    columns = np.clip(np.rint(expected.real).astype(int), 3, width - 4)[:, None] + _SEARCH_OFFSETS
    neighbourhoods = np.maximum(
        similarities[np.arange(count)[:, None, None], rows[:, :, None], columns[:, None]], 0.01
    ).astype(float)
    prior_y, prior_x = (
        np.exp(-0.5 * np.minimum(np.abs(offsets) / _PRIOR_SIGMA_CELLS, 6) ** 2)
        for offsets in (rows - expected.imag[:, None], columns - expected.real[:, None])
    )
    votes = neighbourhoods**_VOTE_EXPONENT * prior_y[:, :, None] * prior_x[:, None]
    total = votes.sum(axis=(1, 2))
    correspondences = ((votes.sum(axis=1) * columns).sum(axis=1) + 1j * (votes.sum(axis=2) * rows).sum(axis=1)) / total
    return correspondences, total ** (1 / _VOTE_EXPONENT)
