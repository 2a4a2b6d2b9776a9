"""Robust dense refinement of the translation, scale and rotation between two images.

Points are complex numbers, x + iy, so that rotation and scale are one factor.
"""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple

import numpy as np

from showonce.align.dense import sampling, solver
from showonce.align.dense.pyramid import ImagePyramid, Tiling, build_tiling
from showonce.geometry import Array, Pose

_MAX_STEP_PX = 1.5  # at the pyramid level: the linearisation holds no further


class SolverOptions(NamedTuple):
    """The cost and precision of one call to `DenseAligner.refine`."""

    tile_size: int  # side in pixels
    max_tiles: int
    max_iterations: int
    tolerance_px: float  # a shorter step ends the iteration
    damping: float  # see `robust_step`


class Warp(NamedTuple):
    """The transform from base to new image: a similarity plus optional shear and keystone, which vanish at `pivot`."""

    pivot: complex  # the centre of the smaller view, in the base
    target: complex  # where the pivot lies in the new image
    radius: float  # half of that view's size, in base pixels
    angle: float
    scale: float
    tilt: tuple[complex, complex] | None = None  # shear and keystone, as fractions of the radius; None: not fitted

    @property
    def factor(self) -> complex:
        return cmath.rect(self.scale, -math.radians(self.angle))

    def to_matrix(self, unit: float = 1, new_unit: float = 1) -> Array:
        """Return the homography between images downsampled by `unit` and `new_unit`."""
        shear, keystone = self.tilt or (0j, 0j)
        factor, target, pivot = self.factor * unit / new_unit, self.target / new_unit, self.pivot / unit
        perspective = -keystone * unit / self.radius
        along_x = factor * (1 + shear) + target * perspective.real
        along_y = factor * 1j * (1 - shear) + target * perspective.imag
        origin = target - along_x * pivot.real - along_y * pivot.imag
        depth = 1 - perspective.real * pivot.real - perspective.imag * pivot.imag
        return np.array(
            [
                [along_x.real, along_y.real, origin.real],
                [along_x.imag, along_y.imag, origin.imag],
                [perspective.real, perspective.imag, depth],
            ]
        )

    def map_to_base(self, point: complex) -> complex:
        """Map a point of the new image to the base."""
        x, y, depth = np.linalg.solve(self.to_matrix(), (point.real, point.imag, 1)).tolist()
        return complex(x / depth, y / depth)

    def measure_distance(self, other: Warp) -> float:
        """Return the largest disagreement of two warps on the view's boundary, in base pixels."""
        offset = other.target + other.factor * (self.pivot - other.pivot) - self.target
        return (abs(offset) + abs(other.factor - self.factor) * self.radius) / self.scale

    def apply_step(self, step: list[float]) -> Warp:
        """Apply `step`, given in base pixels. The update is additive, so a locked angle or scale stays exact."""
        x, y, log_scale, rotation, *tilt = (component / self.radius for component in step)
        return Warp(
            self.pivot,
            self.target + self.factor * complex(x, y) * self.radius,
            self.radius,
            self.angle - math.degrees(rotation),
            self.scale * math.exp(log_scale),
            self.tilt and (self.tilt[0] + complex(*tilt[:2]), self.tilt[1] + complex(*tilt[2:])),
        )


class DenseFit(NamedTuple):
    """A refined warp, and the tile comparison from which its last step was solved."""

    warp: Warp
    level: int  # of the base
    score: float  # the mean correlation of the two images' gradients over the textured tiles
    effective_pixels: float  # the sample size of the score
    residual: float  # the typical tile's squared displacement error, relative to its noise
    last_step_px: float  # in pixels of the level; infinite where the tiles gave no step
    free: Array  # which step parameters were fitted
    records: Array
    tile_stats: Array
    hessian: Array

    @property
    def significance(self) -> float:
        """A value proportional to the z-score of `score`."""
        return self.score * math.sqrt(self.effective_pixels)


class DenseAligner:
    """Refines warps of new images against one base. Several threads may share one."""

    def __init__(self, base: ImagePyramid, *, fits_scale: bool = True, fits_angle: bool = True) -> None:
        self.base, self.noise_sigma = base, base.estimate_noise()
        self.fits_scale, self.fits_angle = fits_scale, fits_angle
        self._tilings: dict[tuple[int, int], Tiling] = {}

    def get_tiling(self, level: int, size: int) -> Tiling:
        if (level, size) not in self._tilings:
            self._tilings[level, size] = build_tiling(self.base, level, size, self.noise_sigma)
        return self._tilings[level, size]

    def select_level(self, new_size: float, scale: float, target_size: float = math.inf) -> int:
        """Return the base level where the smaller view is about `target_size` pixels.

        The level is never finer than either image.
        """
        level_count = math.log2(max(min(self.base.size, new_size / scale) / target_size, 1 / scale, 1))
        return min(round(level_count), self.base.top_level)

    def make_warp(self, new: ImagePyramid, new_from_base: Pose) -> Warp:
        factor, shift = (
            Warp(0, 0, 1, new_from_base.angle, new_from_base.scale).factor,
            complex(new_from_base.x, new_from_base.y),
        )
        view_size = new.size / new_from_base.scale
        pivot = (new.centre - shift) / factor if view_size < 1.5 * self.base.size else self.base.centre
        return Warp(
            pivot, factor * pivot + shift, min(self.base.size, view_size) / 2, new_from_base.angle, new_from_base.scale
        )

    def refine(
        self,
        new: ImagePyramid,
        warp: Warp,
        level: int,
        options: SolverOptions,
        corners: Array | None = None,
        unlock: bool = False,
    ) -> DenseFit:
        """Refine `warp` at `level`. `corners` restricts the tiles; `unlock` frees a locked angle and scale."""
        new_level = min(max(level + round(math.log2(warp.scale)), 0), new.top_level)
        level_images, tiling, unit = (
            (*self.base[level], *new[new_level]),
            self.get_tiling(level, options.tile_size),
            2**level,
        )
        corners = tiling.corners if corners is None else corners
        free = np.array(
            [True, True, self.fits_scale or unlock, self.fits_angle or unlock, *4 * [warp.tilt is not None]]
        )
        max_tiles = min(options.max_tiles, len(corners))
        records, tile_stats = np.empty((max_tiles, sampling.COLUMN_COUNT)), np.zeros((max_tiles, solver.COLUMN_COUNT))
        step, hessian = np.zeros(solver.PARAMETER_COUNT), np.zeros((solver.PARAMETER_COUNT, solver.PARAMETER_COUNT))
        solver_arguments = tiling.noise_energy, tiling.texture_energy, complex(warp.pivot / unit), warp.radius / unit
        for _ in range(options.max_iterations):
            count = sampling.compare_tiles(
                *level_images, corners, options.tile_size, warp.to_matrix(unit, 2**new_level), records
            )
            solved, score, effective_pixels, residual = solver.solve_robust_step(
                records[:count], *solver_arguments, free, options.damping, step, hessian, tile_stats
            )
            components = step.tolist()
            length = math.hypot(*components[:2]) + math.hypot(*components[2:])
            if not (solved and math.isfinite(length)):
                length = math.inf
                break
            warp = warp.apply_step(
                [component * unit * _MAX_STEP_PX / max(length, _MAX_STEP_PX) for component in components]
            )
            if length < options.tolerance_px:
                break
        return DenseFit(
            warp, level, score, effective_pixels, residual, length, free, records[:count], tile_stats[:count], hessian
        )


def make_anchored_pose(point: complex, target: complex, angle: float = 0.0, scale: float = 1.0) -> Pose:
    """Return the pose with `angle` and `scale` that maps `point` to `target`."""
    shift = target - cmath.rect(scale, -math.radians(angle)) * point
    return Pose(shift.real, shift.imag, angle, scale)
