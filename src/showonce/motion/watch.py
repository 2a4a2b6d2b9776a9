"""Detection of a fixed camera's displacement, cheap enough for every frame."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from showonce.align.dense import solver
from showonce.align.dense.aligner import DenseAligner, DenseFit, SolverOptions, Warp
from showonce.align.dense.pyramid import ImagePyramid, compute_noise_energy
from showonce.align.dense.refinement import refine_to_full_resolution
from showonce.errors import InputError, NoMatch
from showonce.geometry import Array, Pose, parse_finite_numbers
from showonce.images import ImageLike
from showonce.masks import MaskLike
from showonce.motion.locator import Locator
from showonce.motion.reference import read_ignore_mask, read_motion_image
from showonce.motion.validation import is_fully_constrained


@dataclass(frozen=True)
class _WatchParameters:
    """Solver options and thresholds of the camera shift check."""

    # Few tiles, for the common case of no movement.
    fast: SolverOptions = SolverOptions(tile_size=16, max_tiles=40, max_iterations=5, tolerance_px=0.3, damping=0.3)
    # For any frame that is not clearly still.
    full: SolverOptions = SolverOptions(tile_size=16, max_tiles=400, max_iterations=5, tolerance_px=0.05, damping=0.3)
    level_count: int = 3  # faint texture exceeds the noise only after downsampling
    min_tiles: int = 6  # fewer cannot outvote a covered one
    min_contrast: float = 0.8  # grey levels after denoising: above compression artefacts on a plain table
    min_fine_energy: float = 10.0  # squared grey levels per pixel: finer texture counts only if it is this strong
    min_inlier_correlation: float = 0.5  # unrelated tiles stay well below this
    min_inlier_fraction: float = 0.3  # about two thirds of the view may be covered


_PARAMETERS = _WatchParameters()


class WatchResult(NamedTuple):
    state: Literal["still", "moved", "unchecked"]
    shift_px: float  # the largest anywhere in the view; NaN where it is not known
    reason: str


class Watch:
    """Compares frames with an image of the empty scene. Several threads may call `check` at once.

    `ignore` marks in white what is free to move, such as a conveyor or a tray.
    """

    def __init__(self, base: ImageLike, ignore: MaskLike | None = None, tolerance_px: float = 0.5) -> None:
        (self.tolerance_px,) = parse_finite_numbers("tolerance_px", [tolerance_px], "pixels")
        if self.tolerance_px <= 0:
            raise InputError(f"tolerance_px must be above 0, not {tolerance_px!r}")
        base_image = read_motion_image(base)
        self._ignore = read_ignore_mask(ignore, base_image)
        self._base = ImagePyramid(base_image, self._ignore)
        self._aligner = DenseAligner(self._base)
        self._identity_warp = self._aligner.make_warp(self._base, Pose())
        self._level, self._corners = self._select_textured_tiles()
        self._tile_centres = (self._corners + _PARAMETERS.fast.tile_size / 2) * 2**self._level
        self.check(base_image)  # loads the kernels before the first real frame

    def _select_textured_tiles(self) -> tuple[int, Array]:
        """Return the finest level with enough tiles above the noise, and those tiles."""
        coarse, noise = self._base[_PARAMETERS.level_count - 1].to_float(), self._aligner.noise_sigma
        # An illumination ramp must not count as texture.
        padded = np.pad(coarse[1:-1, 1:-1], 8, "reflect", reflect_type="odd")
        texture = cv2.blur((padded - cv2.GaussianBlur(padded, (0, 0), 1.5)) ** 2, (5, 5))[7:-7, 7:-7]
        is_marked = texture > max(_PARAMETERS.min_contrast, noise / 3) ** 2
        choices = []
        for level in range(_PARAMETERS.level_count):
            corners, energy, *_ = self._aligner.get_tiling(level, _PARAMETERS.fast.tile_size)
            x, y = (
                ((corners + _PARAMETERS.fast.tile_size // 2) >> (_PARAMETERS.level_count - 1 - level))
                .clip(0, np.array(coarse.shape[::-1]) - 1)
                .T
            )
            textured = (energy > 4 * compute_noise_energy(noise, level)) & (
                is_marked[y, x] | (energy > _PARAMETERS.min_fine_energy)
            )
            choices.append((level, corners[textured][: 2 * _PARAMETERS.full.max_tiles]))
        return max(choices, key=lambda choice: min(len(choice[1]), _PARAMETERS.fast.max_tiles // 2))

    def check(self, image: ImageLike, covered: Iterable[ArrayLike] = ()) -> WatchResult:
        """Compare `image` with the base, skipping the `covered` outlines. Up to two thirds more may be occluded."""
        frame = read_motion_image(image)
        if frame.shape[:2] != (self._base.height, self._base.width):
            sizes = f"{frame.shape[1]}x{frame.shape[0]}, but the base is {self._base.width}x{self._base.height}"
            return WatchResult("moved", math.nan, f"the frame is {sizes}")
        if len(self._corners) < _PARAMETERS.min_tiles:
            return WatchResult(
                "unchecked", math.nan, "the background is too plain to show movement; add a few markings"
            )
        outlines = [np.asarray(outline, float) for outline in covered]
        corners = self._select_uncovered_tiles(outlines)
        if len(corners) < _PARAMETERS.min_tiles:
            return WatchResult("unchecked", math.nan, "the background's markings are covered")
        new = ImagePyramid(frame)
        # The fast fit decides only if the result is clearly "still".
        for options in (_PARAMETERS.fast, _PARAMETERS.full):
            fit = self._aligner.refine(new, self._identity_warp, self._level, options, corners)
            has_inliers = _has_enough_inliers(fit)
            if has_inliers and self._compute_max_shift(fit.warp) <= self.tolerance_px / 2 and is_fully_constrained(fit):
                return self._classify_warp(fit.warp)
        if not has_inliers:
            return self._search(frame, outlines)
        if is_fully_constrained(fit):
            return self._classify_warp(fit.warp)
        return WatchResult(
            "unchecked",
            math.nan,
            "the background, such as stripes or one edge, leaves a translation or rotation unconstrained",
        )

    def _select_uncovered_tiles(self, outlines: list[Array]) -> Array:
        if not outlines:
            return self._corners
        margin = _PARAMETERS.fast.tile_size / 2 * 2**self._level
        lows = np.array([outline.min(axis=0) for outline in outlines])[:, None] - margin
        highs = np.array([outline.max(axis=0) for outline in outlines])[:, None] + margin
        inside = (lows < self._tile_centres) & (self._tile_centres < highs)
        corners: Array = self._corners[~(inside[..., 0] & inside[..., 1]).any(axis=0)]
        return corners

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self._base, (-15, 15), (0.9, 1.1))

    def _search(self, frame: Array, outlines: list[Array]) -> WatchResult:
        """Run the full search, for a frame that is displaced by more than about 2 px or mostly occluded."""
        hidden = np.zeros(frame.shape[:2], np.uint8) if self._ignore is None else self._ignore.astype(np.uint8)
        for outline in outlines:
            cv2.fillPoly(hidden, [np.rint(outline).astype(np.int32)], 1)
        new = ImagePyramid(frame, hidden.view(bool))
        try:
            return self._classify_warp(
                refine_to_full_resolution(self._locator.aligner, new, self._locator.locate(new)).warp
            )
        except NoMatch:
            causes = "the camera has moved, its view is blocked, or the light or the scene has changed"
            return WatchResult("moved", math.nan, f"the background no longer matches: {causes}")

    def _compute_max_shift(self, warp: Warp) -> float:
        right, bottom = self._base.width - 1, 1j * (self._base.height - 1)
        return max(abs(warp.target + warp.factor * (p - warp.pivot) - p) for p in (0, right, bottom, right + bottom))

    def _classify_warp(self, warp: Warp) -> WatchResult:
        shift = self._compute_max_shift(warp)
        if shift <= self.tolerance_px:
            return WatchResult("still", shift, "")
        return WatchResult(
            "moved", shift, f"the background has moved by {shift:.1f} px; {self.tolerance_px:g} px is allowed"
        )


def _has_enough_inliers(fit: DenseFit) -> bool:
    inlier_count = np.count_nonzero(fit.tile_stats[:, solver.CORRELATION] > _PARAMETERS.min_inlier_correlation)
    return fit.last_step_px < 1 and bool(
        inlier_count >= max(_PARAMETERS.min_inlier_fraction * len(fit.tile_stats), _PARAMETERS.min_tiles - 1)
    )
