"""The solver for dense alignment: one robust step of a warp from the tiles' records.

A step has eight parameters: translation in x and y, scale, rotation, two of shear and two of keystone. Each is
expressed as the displacement in pixels of a point one radius from the pivot.
"""

import math
from typing import NamedTuple

import numpy as np

from showonce.align.dense import sampling
from showonce.geometry import Array
from showonce.kernels import helper, kernel

PARAMETER_COUNT = 8
# Columns of each tile's statistics.
WEIGHT, CORRELATION = 0, 1  # its weight in the score, and the correlation of its gradients
JACOBIAN = 2  # its displacement per step parameter: eight in x, then eight in y
GRADIENT = JACOBIAN + 2 * PARAMETER_COUNT  # its weighted contribution to the cost gradient
COLUMN_COUNT = GRADIENT + PARAMETER_COUNT


class _SolverParameters(NamedTuple):
    """Constants of the robust solver. Numba compiles a named tuple as constants, but not a dataclass."""

    min_energy: float = 0.004  # gradient energy per pixel; less is vignetting, which moves with the camera
    min_noise: float = 0.02  # grey levels squared: 8-bit quantisation noise after the blur
    min_residual_fraction: float = 1e-3  # of a tile's gradient energy: the resampling error of a sharp edge
    cauchy_scale: float = 6.0  # a tile with this many times the typical residual has half its weight
    reweighting_count: int = 3  # per step; the caller iterates too


_PARAMETERS = _SolverParameters()


@helper
def _solve_symmetric(upper: Array, right_side: Array, free: Array, out: Array) -> bool:
    """Solve a symmetric system for the free unknowns; False unless it is positive definite."""
    work = np.zeros((PARAMETER_COUNT, PARAMETER_COUNT + 1))
    for i in range(PARAMETER_COUNT):
        for j in range(i, PARAMETER_COUNT):
            work[i, j] = upper[i, j] if free[i] and free[j] else 1.0 * (i == j)
        work[i, PARAMETER_COUNT] = right_side[i] if free[i] else 0.0
    for pivot in range(PARAMETER_COUNT):
        if not work[pivot, pivot] > 1e-12:
            return False
        for i in range(pivot + 1, PARAMETER_COUNT):
            for j in range(i, PARAMETER_COUNT + 1):
                work[i, j] -= work[pivot, i] / work[pivot, pivot] * work[pivot, j]
    for i in range(PARAMETER_COUNT - 1, -1, -1):
        out[i] = work[i, PARAMETER_COUNT]
        for j in range(i + 1, PARAMETER_COUNT):
            out[i] -= work[i, j] * out[j]
        out[i] /= work[i, i]
    return True


@helper
def _compute_residual(tile: Array, stats: Array, gain: float, step: Array) -> float:
    """Return the squared error that the tile could still remove by translating independently after `step`."""
    dx = dy = 0.0
    for i in range(PARAMETER_COUNT):
        dx += stats[JACOBIAN + i] * step[i]
        dy += stats[JACOBIAN + PARAMETER_COUNT + i] * step[i]
    xx, xy, yy = tile[sampling.GG], tile[sampling.GG + 1], tile[sampling.GG + 2]
    px, py = (
        tile[sampling.RESIDUAL_GX] + gain * (xx * dx + xy * dy),
        tile[sampling.RESIDUAL_GY] + gain * (xy * dx + yy * dy),
    )
    ridge = 1e-3 * abs(xx + yy) + 1e-6
    xx, yy = xx + ridge, yy + ridge
    return math.fabs((yy * px * px - 2 * xy * px * py + xx * py * py) / (xx * yy - xy * xy))


@helper
def _accumulate_tile(
    tile: Array, stats: Array, weight: float, auto_weight: float, cross_weight: float, hessian: Array, right_side: Array
) -> None:
    xx = weight * (auto_weight * tile[sampling.GG] + cross_weight * tile[sampling.GH])
    xy = weight * (auto_weight * tile[sampling.GG + 1] + cross_weight * tile[sampling.GH + 1])
    yy = weight * (auto_weight * tile[sampling.GG + 2] + cross_weight * tile[sampling.GH + 2])
    for i in range(PARAMETER_COUNT):
        x, y = stats[JACOBIAN + i], stats[JACOBIAN + PARAMETER_COUNT + i]
        stats[GRADIENT + i] = weight * (tile[sampling.RESIDUAL_GX] * x + tile[sampling.RESIDUAL_GY] * y)
        right_side[i] -= stats[GRADIENT + i]
        for j in range(PARAMETER_COUNT):
            hessian[i, j] += (xx * x + xy * y) * stats[JACOBIAN + j] + (xy * x + yy * y) * stats[
                JACOBIAN + PARAMETER_COUNT + j
            ]


@kernel
def solve_robust_step(
    records: Array,
    noise_energy: float,
    texture_energy: float,
    pivot: complex,
    radius: float,
    free: Array,
    damping: float,
    step: Array,
    hessian: Array,
    tile_stats: Array,
) -> tuple[bool, float, float, float]:
    """Fill `step` with the `free` parameters that align the tiles, and `hessian` with the normal matrix.

    Return whether a step exists, the score, its effective pixel count, and the typical residual.

    A tile whose gradient energy per pixel is `noise_energy` has no weight in the score; with `texture_energy` more it
    has half. `damping` runs from 0, Newton's step, to 1, the Gauss-Newton step that is stable far from the solution.
    """
    count = len(records)
    gains, noises, residuals = np.zeros(count), np.zeros(count), np.zeros(count)
    score = total = squares = 0.0
    for k in range(count):
        tile, stats = records[k], tile_stats[k]
        pixel_count, energy, new_energy = (
            tile[sampling.PIXEL_COUNT],
            tile[sampling.BASE_ENERGY] + 1e-9,
            tile[sampling.NEW_ENERGY],
        )
        cross_energy = tile[sampling.CROSS_STRUCTURE] + tile[sampling.CROSS_STRUCTURE + 2]
        stats[CORRELATION] = cross_energy / math.sqrt(
            (energy + _PARAMETERS.min_energy * pixel_count) * (new_energy + _PARAMETERS.min_energy * pixel_count)
        )
        excess = max(energy - noise_energy * pixel_count, 1e-3 * energy)
        stats[WEIGHT] = pixel_count * excess / (excess + texture_energy * pixel_count)
        score += stats[WEIGHT] * stats[CORRELATION]
        total += stats[WEIGHT]
        squares += stats[WEIGHT] ** 2 / pixel_count
        gains[k] = max(cross_energy, 0.0) / energy
        noises[k] = (
            tile[sampling.NOISE] + _PARAMETERS.min_noise + _PARAMETERS.min_residual_fraction * new_energy / pixel_count
        )
        x, y = (tile[sampling.X] - pivot.real) / radius, (tile[sampling.Y] - pivot.imag) / radius
        for i, derivative in enumerate((1.0, 0.0, x, -y, x, y, x * x, x * y, 0.0, 1.0, y, x, -y, x, x * y, y * y)):
            stats[JACOBIAN + i] = derivative
    step[:] = 0
    if not total > 0:
        return False, 0.0, 0.0, math.inf

    right_side, solved = np.zeros(PARAMETER_COUNT), True
    for _ in range(_PARAMETERS.reweighting_count):
        log_residual = total_vote_weight = 0.0
        for k in range(count):
            residuals[k] = _compute_residual(records[k], tile_stats[k], gains[k], step) / noises[k]
            vote_weight = tile_stats[k, WEIGHT] * max(tile_stats[k, CORRELATION], 0.0) ** 2
            log_residual += vote_weight * math.log(residuals[k] + 1)
            total_vote_weight += vote_weight
        typical_residual = math.exp(log_residual / (total_vote_weight + 1e-12))
        hessian[:] = 0
        right_side[:] = 0
        for k in range(count):
            weight = gains[k] / noises[k] / (1 + residuals[k] / (_PARAMETERS.cauchy_scale * typical_residual))
            _accumulate_tile(records[k], tile_stats[k], weight, damping * gains[k], 1 - damping, hessian, right_side)
        solved = solved and _solve_symmetric(hessian, right_side, free, step)
    return solved, score / total, total * total / squares, typical_residual
