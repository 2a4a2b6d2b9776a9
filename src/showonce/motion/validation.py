"""The tests that accept or reject a dense fit, and the diagnosis when no fit is accepted."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from showonce.align.dense import sampling
from showonce.align.dense.aligner import DenseAligner, DenseFit, SolverOptions
from showonce.align.dense.pyramid import ImagePyramid, compute_noise_energy
from showonce.align.dense.quality import (
    compute_median_correlation,
    compute_min_significance,
    compute_overall_correlation,
)
from showonce.motion.periodicity import find_periods

_PERIODIC_ADVICE = "ignore what repeats, or aim at something irregular"


@dataclass(frozen=True)
class ValidationParameters:
    """The resolution at which fits are validated, and the thresholds that apply there."""

    view_size_px: int = 224  # the smaller view's size at the validation level
    solver: SolverOptions = SolverOptions(tile_size=16, max_tiles=400, max_iterations=4, tolerance_px=0.2, damping=0.3)
    min_score: float = 0.14  # unrelated images score about 0.1
    min_significance: float = 11.0  # unrelated photographs reach about 9
    confident_score: float = 0.4  # below this a finer search follows, and the whole view must agree
    near_perfect_score: float = 0.97  # only this can overrule an earlier tie
    max_sparse_pixels: int = 4000  # with less correlated area, a few marks could match by chance
    min_sparse_correlation: float = 0.8  # a sparse view may leave almost no mark unexplained


VALIDATION = ValidationParameters()


def is_acceptable(aligner: DenseAligner, new: ImagePyramid, fit: DenseFit) -> bool:
    """Return whether `fit` has converged and is significant along every direction of motion."""
    is_significant = fit.score >= VALIDATION.min_score and fit.significance >= VALIDATION.min_significance
    if not (is_significant and fit.last_step_px < 1) or (is_sparse(fit) and _has_unexplained_marks(aligner, new, fit)):
        return False
    is_widespread = fit.score >= VALIDATION.confident_score or compute_median_correlation(fit) >= fit.score / 2
    return is_widespread and is_fully_constrained(fit)


def is_fully_constrained(fit: DenseFit) -> bool:
    """Return whether the images constrain every fitted direction of motion."""
    return compute_min_significance(fit) >= VALIDATION.min_significance


def is_sparse(fit: DenseFit) -> bool:
    """Return whether the views show only a few marks on a plain surface. Any two marks fit any other two."""
    energy = fit.records[:, sampling.NEW_ENERGY]
    is_base_plain = fit.effective_pixels < fit.records[:, sampling.PIXEL_COUNT].sum() / 5
    is_new_plain = energy.sum() ** 2 < (energy @ energy) * len(energy) / 8
    return bool(is_base_plain and is_new_plain and fit.effective_pixels * fit.score < VALIDATION.max_sparse_pixels)


def is_confident(fit: DenseFit) -> bool:
    return fit.score >= VALIDATION.confident_score and not is_sparse(fit)


def is_near_perfect(fit: DenseFit) -> bool:
    return fit.score >= VALIDATION.near_perfect_score and not is_sparse(fit)


def is_competing(other: DenseFit, best: DenseFit) -> bool:
    """Return whether `other` makes `best` ambiguous, as a chessboard does when shifted by two squares."""
    min_score = best.score - 0.1 if is_near_perfect(best) else min(0.8 * best.score, max(best.score - 0.2, 0.4))
    return other.score >= min_score and other.significance >= best.significance * (0.85 if is_sparse(other) else 0.5)


def describe_tie(best: DenseFit, competitor: DenseFit) -> str:
    """Return the NoMatch message for two competing fits."""
    distance_px = best.warp.measure_distance(competitor.warp)
    return (
        f"ambiguous: the view repeats; two poses {distance_px:.0f} px apart score {best.score:.2f} and "
        f"{competitor.score:.2f}; {_PERIODIC_ADVICE}"
    )


def diagnose_failure(aligner: DenseAligner, new: ImagePyramid, fits: list[DenseFit], range_text: str) -> str:
    """Return the NoMatch message for `fits` of which none is acceptable."""
    if _is_periodic(aligner.base) and _is_periodic(new):
        return f"ambiguous: the view repeats; {_PERIODIC_ADVICE}"
    if _is_featureless(aligner):
        return "featureless: the base image shows too little detail; aim at something with texture or markings"
    if _is_featureless(DenseAligner(new)):
        return "featureless: the new image shows too little detail; check the light, the focus and the lens cap"
    min_significance = 2 * VALIDATION.min_significance
    if any(fit.score >= VALIDATION.confident_score and fit.significance >= min_significance for fit in fits):
        return (
            "ambiguous: the detail in view, such as stripes, one edge or one spot, leaves a translation or rotation "
            "unconstrained"
        )
    best_score = max([0.0, *(fit.score for fit in fits)])
    return (
        f"unrelated: no pose within {range_text} aligns the images (best score {best_score:.2f}); "
        "they must share at least a quarter of the smaller view"
    )


def _has_unexplained_marks(aligner: DenseAligner, new: ImagePyramid, fit: DenseFit) -> bool:
    """Return whether the marks disagree, or most of both the base's marks and the new image went uncompared."""
    pixel_counts = fit.records[:, sampling.PIXEL_COUNT]
    compared_energy = (fit.records[:, sampling.BASE_ENERGY] / pixel_counts).sum()
    total_energy = aligner.get_tiling(fit.level, VALIDATION.solver.tile_size).energy.sum()
    compared_fraction = pixel_counts.sum() * (2**fit.level * fit.warp.scale / new.size) ** 2
    is_partial = compared_energy < 0.6 * total_energy and compared_fraction < 0.8
    return bool(compute_overall_correlation(fit) < VALIDATION.min_sparse_correlation or is_partial)


def _is_periodic(pyramid: ImagePyramid) -> bool:
    levels = range(min(pyramid.top_level, max(round(math.log2(pyramid.size / VALIDATION.view_size_px)), 0)) + 1)
    return any(find_periods(pyramid, level, pyramid.centre, count=1, min_correlation=0.6) for level in levels)


def _is_featureless(aligner: DenseAligner) -> bool:
    level = aligner.select_level(aligner.base.size, 1, VALIDATION.view_size_px)
    energy = aligner.get_tiling(level, VALIDATION.solver.tile_size).energy
    return int(np.count_nonzero(energy > 4 * compute_noise_energy(aligner.noise_sigma, level) + 0.05)) < 2
