"""Coarse-to-fine refinement of a validated fit to the precision that the images allow."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from showonce.align.dense.aligner import DenseAligner, DenseFit, SolverOptions, Warp
from showonce.align.dense.pyramid import ImagePyramid
from showonce.align.dense.quality import estimate_covariance, has_significant_tilt
from showonce.errors import NoMatch


@dataclass(frozen=True)
class _RefinementParameters:
    """Solver options and thresholds of the coarse-to-fine refinement."""

    # Only has to stay within the next level's basin of convergence.
    intermediate: SolverOptions = SolverOptions(
        tile_size=16, max_tiles=200, max_iterations=4, tolerance_px=0.2, damping=0.3
    )
    # The tile count sets the precision.
    final: SolverOptions = SolverOptions(
        tile_size=16, max_tiles=2000, max_iterations=4, tolerance_px=0.04, damping=0.05
    )
    # For views with moved shadows.
    small_tiles: SolverOptions = SolverOptions(
        tile_size=8, max_tiles=4000, max_iterations=4, tolerance_px=0.02, damping=0.05
    )
    min_score: float = 0.07  # below this, a level holds only blur and noise
    # A tilt must cut the residual to this fraction, or the cause is depth or motion.
    max_tilt_residual_ratio: float = 0.6
    small_tile_sigma_px: float = 0.025  # a standard deviation that noise alone seldom gives


_PARAMETERS = _RefinementParameters()


def refine_to_full_resolution(aligner: DenseAligner, new: ImagePyramid, fit: DenseFit) -> DenseFit:
    """Refine `fit` down to the finest pyramid level that still has texture."""
    finest = aligner.select_level(new.size, fit.warp.scale)
    fit = _refine_tilt(aligner, new, fit, _PARAMETERS.intermediate)
    for level in range(fit.level - 1, finest, -1):
        if not _has_converged(finer := aligner.refine(new, fit.warp, level, _PARAMETERS.intermediate)):
            break
        fit = _refine_tilt(aligner, new, finer, _PARAMETERS.intermediate)
    for level in (fit.level - 1, fit.level) if fit.level > finest else (fit.level,):
        if _has_converged(refined := aligner.refine(new, fit.warp, level, _PARAMETERS.final)):
            return _refine_with_small_tiles(aligner, new, _refine_tilt(aligner, new, refined, _PARAMETERS.final))
    raise NoMatch("unsteady: the images correlate, but the alignment does not converge")


def _has_converged(fit: DenseFit) -> bool:
    return fit.last_step_px < 1 and fit.score >= _PARAMETERS.min_score


def _refine_tilt(aligner: DenseAligner, new: ImagePyramid, fit: DenseFit, options: SolverOptions) -> DenseFit:
    """Fit shear and keystone if they are significant. They cost precision, but an unmodelled tilt is a bias."""
    if fit.warp.tilt or not has_significant_tilt(fit):
        return fit
    start: Warp = fit.warp._replace(tilt=(0j, 0j))
    tilted = aligner.refine(new, start, fit.level, options._replace(max_iterations=8))
    return (
        tilted
        if _has_converged(tilted) and tilted.residual < _PARAMETERS.max_tilt_residual_ratio * fit.residual
        else fit
    )


def _refine_with_small_tiles(aligner: DenseAligner, new: ImagePyramid, fit: DenseFit) -> DenseFit:
    """Use smaller tiles if that lowers the variance: few large tiles are free of moved shadows."""
    variance = _compute_position_variance(fit)
    if fit.warp.tilt or variance < (_PARAMETERS.small_tile_sigma_px * 2**fit.level) ** 2:
        return fit
    small = aligner.refine(new, fit.warp, fit.level, _PARAMETERS.small_tiles)
    return (
        small
        if _has_converged(small) and small.score >= 0.7 * fit.score and _compute_position_variance(small) < variance
        else fit
    )


def _compute_position_variance(fit: DenseFit) -> float:
    return float(np.trace(estimate_covariance(fit, fit.warp.pivot)[:2, :2]))
