"""The search for one validated pose: propose, refine, and test for competing poses."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

from showonce.align.dense.aligner import DenseAligner, DenseFit, SolverOptions, Warp, make_anchored_pose
from showonce.align.dense.pyramid import ImagePyramid
from showonce.align.dense.quality import compute_inlier_centroid
from showonce.errors import NoMatch
from showonce.geometry import Pose, wrap_angle
from showonce.motion.coarse_search import THUMBNAIL_SIZES, CoarseSearch, plan_searches
from showonce.motion.keypoints import Keypoints, detect_keypoints, propose_from_keypoints
from showonce.motion.periodicity import find_periods
from showonce.motion.validation import (
    VALIDATION,
    describe_tie,
    diagnose_failure,
    is_acceptable,
    is_competing,
    is_confident,
    is_near_perfect,
    is_sparse,
)


@dataclass(frozen=True)
class _ScreeningParameters:
    """How proposals are thinned out before validation."""

    proposal_count: int = 8  # per coarse search
    # The view's size in pixels and the solver options: cheap stages first, while there are many candidates.
    stages: tuple[tuple[int, SolverOptions], ...] = (
        (56, SolverOptions(tile_size=8, max_tiles=80, max_iterations=2, tolerance_px=0.15, damping=0.6)),
        (56, SolverOptions(tile_size=8, max_tiles=80, max_iterations=3, tolerance_px=0.3, damping=0.6)),
        (112, SolverOptions(tile_size=8, max_tiles=120, max_iterations=3, tolerance_px=0.2, damping=0.5)),
    )
    min_significance_ratio: float = 0.6  # of the best candidate's: weaker ones are dropped after each stage


_SCREENING = _ScreeningParameters()


class Locator:
    """Locates new images relative to one base, within a range of angles and scales."""

    def __init__(self, base: ImagePyramid, angle: tuple[float, float], scale: tuple[float, float]) -> None:
        self.base, self._angle, self._scale = base, angle, scale
        self.aligner = DenseAligner(base, fits_scale=scale[0] < scale[1], fits_angle=angle[0] < angle[1])
        self._get_searches = lru_cache(4)(partial(plan_searches, base, angle, scale))

    def prepare(self) -> None:
        """Precompute the spectra and tilings for images of the base's size."""
        for search in self._get_searches(self.base.width, self.base.height)[:1]:
            search.prepare()
        for scale in self._scale:
            for size, options in _SCREENING.stages:
                self.aligner.get_tiling(self.aligner.select_level(self.base.size, scale, size), options.tile_size)
            for level in range(self.aligner.select_level(self.base.size, scale, VALIDATION.view_size_px / 2) + 1):
                self.aligner.get_tiling(level, VALIDATION.solver.tile_size)

    def locate(self, new: ImagePyramid, hint: Warp | None = None) -> DenseFit:
        """Return the only acceptable fit, accurate to about 0.1% of the view, or raise NoMatch.

        A `hint` that refines to a confident fit skips the search over angles and scales.
        """
        fits: list[DenseFit] = []
        tie_message = ""
        for new_fits, is_exhaustive in self._iter_rounds(new, hint):
            fits = _remove_duplicates(fits + new_fits)
            best = next((fit for fit in fits if is_acceptable(self.aligner, new, fit)), None)
            # Only a near-perfect fit overrules a tie, as when a later round finds the right square of a marker board.
            if best and (is_near_perfect(best) if tie_message else is_exhaustive or is_confident(best)):
                if not (competitor := self._find_competitor(new, best, fits)):
                    self._check_range(new, best)
                    return best
                tie_message = describe_tie(best, competitor)
                if is_near_perfect(best):
                    break
        raise NoMatch(tie_message or diagnose_failure(self.aligner, new, fits, self._range_text))

    def _find_competitor(self, new: ImagePyramid, best: DenseFit, fits: list[DenseFit]) -> DenseFit | None:
        for other in [fit for fit in fits if fit is not best] + self._refine_symmetric_poses(new, best):
            # An unconverged competitor may yet converge to the best fit.
            if other.last_step_px > VALIDATION.solver.tolerance_px and is_competing(other, best):
                other = self.aligner.refine(new, other.warp, other.level, VALIDATION.solver._replace(max_iterations=10))
            if best.warp.measure_distance(other.warp) > 2 * 2**best.level and is_competing(other, best):
                return other
        return None

    @cached_property
    def _keypoints(self) -> Keypoints:
        return detect_keypoints(self.base)

    def _iter_rounds(self, new: ImagePyramid, hint: Warp | None) -> Iterator[tuple[list[DenseFit], bool]]:
        """Yield fits from searches of increasing cost, and whether enough was searched to accept a weak fit."""
        if hint:
            yield self._refine_hint(new, hint), False
        identity = make_anchored_pose(self.base.centre, new.centre)
        for index, search in enumerate(self._get_searches(new.width, new.height)):
            poses = search.propose(new, _SCREENING.proposal_count) + [identity] * (index == 0)
            yield self._refine_candidates(new, self._make_initial_warps(new, poses)), index > 0
        poses = [identity, *propose_from_keypoints(self._keypoints, detect_keypoints(new), 3)]
        yield self._refine_candidates(new, self._make_initial_warps(new, poses), skip_screening=True), True

    def _refine_hint(self, new: ImagePyramid, hint: Warp) -> list[DenseFit]:
        """Refine `hint`, and the best other translations at its scale."""
        search = CoarseSearch(self.base, (new.width, new.height), (0, 0), (hint.scale, hint.scale), THUMBNAIL_SIZES[0])
        warps = self._make_initial_warps(new, search.propose(new, 3))
        other_warps = [warp for warp in warps if hint.measure_distance(warp) > hint.radius / 5]
        level = self.aligner.select_level(new.size, hint.scale, VALIDATION.view_size_px / 2)
        hint_fit = self.aligner.refine(new, self._apply_locks(hint), level, VALIDATION.solver)
        return [hint_fit, *self._refine_candidates(new, other_warps)]

    def _make_initial_warps(self, new: ImagePyramid, poses: list[Pose]) -> list[Warp]:
        in_range = [pose for pose in poses if self._is_in_range(pose, tolerance=0.1)]
        return [self._apply_locks(self.aligner.make_warp(new, pose)) for pose in in_range]

    def _apply_locks(self, warp: Warp) -> Warp:
        angle = warp.angle if self.aligner.fits_angle else self._angle[0]
        return warp._replace(angle=angle, scale=warp.scale if self.aligner.fits_scale else self._scale[0])

    def _refine_candidates(self, new: ImagePyramid, warps: list[Warp], skip_screening: bool = False) -> list[DenseFit]:
        """Refine `warps` from coarse to fine, dropping the weak ones after each stage."""
        fits: list[DenseFit] = []
        screening_stages = () if skip_screening else _SCREENING.stages
        for size, options in (*screening_stages, (VALIDATION.view_size_px, VALIDATION.solver)):
            levels = [self.aligner.select_level(new.size, warp.scale, size) for warp in warps]
            fits = [self.aligner.refine(new, warp, level, options) for warp, level in zip(warps, levels, strict=True)]
            fits = _remove_duplicates([fit for fit in fits if self._is_in_range(fit.warp, tolerance=0.3)])
            ratio = _SCREENING.min_significance_ratio
            warps = [fit.warp for fit in fits if fit.significance >= ratio * fits[0].significance]
        return fits

    def _refine_symmetric_poses(self, new: ImagePyramid, fit: DenseFit) -> list[DenseFit]:
        """Refine `fit` shifted by each period of the base, which thumbnails are too coarse to resolve."""
        warp, centroid = fit.warp, compute_inlier_centroid(fit)
        periods = find_periods(self.base, fit.level, centroid, count=4, min_correlation=0.3)
        shifted = [warp._replace(target=warp.target + warp.factor * period) for period in periods]
        options = VALIDATION.solver._replace(max_iterations=2)
        fits = [self.aligner.refine(new, initial, fit.level, options) for initial in shifted]
        # Two identical marks, or one symmetric mark, fit equally well after a rotation by 180 degrees.
        opposite = warp.target + 2 * warp.factor * (centroid - warp.pivot)
        rotated = warp._replace(angle=warp.angle + 180, target=opposite)
        if is_sparse(fit) and self._is_in_range(rotated, tolerance=0.1):
            fits += self._refine_candidates(new, [rotated])
        return fits

    def _is_in_range(self, pose: Pose | Warp, tolerance: float) -> bool:
        """`tolerance` applies to the angle in radians and to the scale's logarithm."""
        (low, high), (min_scale, max_scale) = self._angle, self._scale
        is_angle_in_range = abs(wrap_angle(pose.angle - (low + high) / 2)) <= (high - low) / 2 + math.degrees(tolerance)
        return is_angle_in_range and min_scale * math.exp(-tolerance) <= pose.scale <= max_scale * math.exp(tolerance)

    def _check_range(self, new: ImagePyramid, fit: DenseFit) -> None:
        """Raise NoMatch outside the range. A wrong locked angle or scale would bias the fit, so it is tested too."""
        warp, tolerance = fit.warp, 0.01
        if not (self.aligner.fits_angle and self.aligner.fits_scale):
            options = VALIDATION.solver._replace(max_iterations=6)
            unlocked = self.aligner.refine(new, warp, fit.level, options, unlock=True)
            if unlocked.score > 1.1 * fit.score and is_acceptable(self.aligner, new, unlocked):
                warp, tolerance = unlocked.warp, 0.002
        if not self._is_in_range(warp, tolerance):
            raise NoMatch(
                f"out of range: the view has rotated {wrap_angle(warp.angle):z.1f} degrees at scale {warp.scale:.3f}; "
                f"widen the search from {self._range_text}"
            )

    @property
    def _range_text(self) -> str:
        return "angles {:g} to {:g} and scales {:g} to {:g}".format(*self._angle, *self._scale)


def _remove_duplicates(fits: list[DenseFit]) -> list[DenseFit]:
    """Return one fit per pose, most significant first."""
    distinct: list[DenseFit] = []
    for fit in sorted(fits, key=lambda fit: -fit.significance):
        if all(other.warp.measure_distance(fit.warp) > 1.5 * 2**other.level for other in distinct):
            distinct.append(fit)
    return distinct
