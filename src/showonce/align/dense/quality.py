"""The significance and the precision of a dense fit."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from showonce.align.dense import sampling, solver
from showonce.align.dense.aligner import DenseFit
from showonce.geometry import Array


@dataclass(frozen=True)
class _QualityParameters:
    """Constants of the covariance estimate and the tilt test."""

    regions_per_side: int = 5  # errors are taken as independent between regions of this grid
    common_error_px: float = 0.0005  # the interpolation bias common to all tiles, which their scatter cannot show
    min_tilt_chi_square: float = 40.0  # with four degrees of freedom, far beyond chance


_PARAMETERS = _QualityParameters()


def compute_median_correlation(fit: DenseFit) -> float:
    """Return a value near the score if the whole view agrees, and near zero if only a region does."""
    order = np.argsort(fit.tile_stats[:, solver.CORRELATION])
    cumulative_weights = np.cumsum(fit.tile_stats[order, solver.WEIGHT])
    return float(
        fit.tile_stats[order[np.searchsorted(cumulative_weights, cumulative_weights[-1] / 2)], solver.CORRELATION]
    )


def compute_overall_correlation(fit: DenseFit) -> float:
    """Return a correlation that, unlike the score, counts new texture where the base is plain."""
    records = fit.records
    energies = records[:, [sampling.BASE_ENERGY, sampling.NEW_ENERGY]]
    is_textured = (energies > 3 * np.median(energies, axis=0)).any(axis=1)
    cross_structure = (
        records[is_textured, sampling.CROSS_STRUCTURE] + records[is_textured, sampling.CROSS_STRUCTURE + 2]
    ).sum()
    return float(cross_structure / math.sqrt(energies[is_textured].sum(axis=0).prod() + 1e-9))


def compute_inlier_centroid(fit: DenseFit) -> complex:
    """Return the centroid, in base pixels, of the texture on which the images agree."""
    records = fit.records
    weights = np.sqrt(
        np.maximum(records[:, sampling.CROSS_STRUCTURE] + records[:, sampling.CROSS_STRUCTURE + 2], 1e-12)
    )
    return complex(*weights @ records[:, [sampling.X, sampling.Y]] / weights.sum() * 2**fit.level)


def compute_min_significance(fit: DenseFit) -> float:
    """Return `DenseFit.significance` along the least constrained direction of motion.

    A straight edge correlates well but leaves translation along it free, and a disc leaves rotation free.
    """
    records, tile_stats, parameters = fit.records, fit.tile_stats, np.flatnonzero(fit.free[:4])
    jacobians = tile_stats[:, solver.JACOBIAN + np.array([parameters, parameters + solver.PARAMETER_COUNT])]
    tile_weights, energy = tile_stats[:, solver.WEIGHT], records[:, sampling.BASE_ENERGY] + 1e-9
    symmetric = np.array([[0, 1], [1, 2]])
    structure = records[:, sampling.STRUCTURE + symmetric] * (tile_weights / energy)[:, None, None]
    normalised_weights = tile_weights / np.sqrt(energy * (records[:, sampling.NEW_ENERGY] + 1e-3))
    cross_structure = records[:, sampling.CROSS_STRUCTURE + symmetric] * normalised_weights[:, None, None]
    flat = jacobians.reshape(-1, len(parameters)).T
    eigenvalues, axes = np.linalg.eigh(flat @ (structure @ jacobians).reshape(-1, len(parameters)))
    if not eigenvalues[0] > 1e-7 * eigenvalues[-1]:
        return 0.0
    # Test the directions that the base constrains least, and those in which the images correlate least.
    axes /= np.sqrt(eigenvalues)
    cross_information = flat @ (cross_structure @ jacobians).reshape(-1, len(parameters))
    directions = np.hstack([axes, axes @ np.linalg.eigh(axes.T @ cross_information @ axes)[1]])
    displacements = jacobians @ directions
    weights = (displacements * (structure @ displacements)).sum(axis=1)
    correlations = (directions * (cross_information @ directions)).sum(axis=0)
    return float(np.min(correlations / np.sqrt(1 / records[:, sampling.PIXEL_COUNT] @ weights**2)))


def has_significant_tilt(fit: DenseFit) -> bool:
    """Return whether the tiles' residuals show shear or keystone, which a similarity cannot absorb."""
    free = np.append(fit.free[:4], 4 * [True])
    if len(fit.records) < 24 or np.linalg.eigvalsh(fit.hessian[np.ix_(free, free)])[0] <= 0:
        return False
    influence = _compute_influence(fit, free)[:, -4:]
    tilt = influence.sum(axis=0)
    return bool(
        tilt @ np.linalg.pinv(influence.T @ influence) @ tilt > min(_PARAMETERS.min_tilt_chi_square, len(influence) / 3)
    )


def estimate_covariance(fit: DenseFit, point: complex) -> Array:
    """Return the covariance of the base `point` under a fixed new pixel, the angle in degrees, and scale.

    It is estimated from the tiles' residuals, not from a noise model. Neighbouring tiles have correlated errors where
    the scene is not flat or shadows have moved, so the larger of the per-tile and per-region scatter is used.
    """
    warp, unit = fit.warp, 2**fit.level
    offset = (point - warp.pivot) / warp.radius
    values_from_step = np.zeros((4, solver.PARAMETER_COUNT))
    values_from_step[:2, :4] = [[-1, 0, -offset.real, offset.imag], [0, -1, -offset.imag, -offset.real]]
    values_from_step[2, 3], values_from_step[3, 2] = -math.degrees(1 / warp.radius), warp.scale / warp.radius
    influence = unit * _compute_influence(fit, fit.free) @ values_from_step[:, fit.free].T
    # The Jacobian by scale: x and y in radii.
    offsets = fit.tile_stats[:, [solver.JACOBIAN + 2, solver.JACOBIAN + solver.PARAMETER_COUNT + 2]]
    region = ((np.clip(offsets, -1, 0.99) + 1) * _PARAMETERS.regions_per_side / 2).astype(int) @ (
        1,
        _PARAMETERS.regions_per_side,
    )
    regions = np.column_stack([np.bincount(region, column) for column in influence.T])
    scatters = [_compute_scatter(group, int(fit.free.sum())) for group in (influence, regions)]
    shared = unit * _PARAMETERS.common_error_px * values_from_step[:, fit.free]
    total: Array = max(scatters, key=lambda scatter: scatter[0, 0] + scatter[1, 1]) + shared @ shared.T
    return total


def _compute_influence(fit: DenseFit, free: Array) -> Array:
    """Return each tile's contribution to a step."""
    influence: Array = fit.tile_stats[:, solver.GRADIENT :][:, free] @ np.linalg.inv(fit.hessian[np.ix_(free, free)])
    return influence


def _compute_scatter(influence: Array, unknown_count: int) -> Array:
    """Return the sandwich covariance, corrected for the degrees of freedom that the fit absorbs."""
    sizes = (influence[:, :2] ** 2).sum(axis=1)
    sample_count = 4 * sizes.sum() ** 2 / ((sizes**2).sum() + 1e-300)
    scatter: Array = influence.T @ influence * (1 + unknown_count / max(sample_count, 1))
    return scatter
