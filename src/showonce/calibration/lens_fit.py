"""Calibrating a lens from images of a board."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from showonce.calibration import coverage, rigid
from showonce.calibration.board import Board, BoardNotFound, BoardView
from showonce.calibration.lens import Lens
from showonce.calibration.report import (
    NO_BOARD_PROBLEM,
    OUTLIER_PROBLEM,
    Report,
    SampleCheck,
    Underdetermined,
    compute_rms,
    iter_folds,
    select_inliers,
)
from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import ImageLike

MIN_VIEWS = 5
MAX_VIEWS = 300
_RADIAL_MODEL = cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_K3
# Simplest first. Unnecessary terms increase the error in the image corners.
_MODELS = (_RADIAL_MODEL, cv2.CALIB_FIX_K3, 0, cv2.CALIB_RATIONAL_MODEL)
_FIT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 1e-9)


@dataclass(frozen=True)
class _LensFitParameters:
    """Model selection and acceptance thresholds of the lens fit."""

    max_error_ratio: float = 0.95  # a model with more terms must cut the held-out error to this fraction
    min_tilt_spread_deg: float = 10.0  # parallel boards cannot separate focal length from distance
    max_focal_sigma: float = 0.01  # of fx; distances to the board are as uncertain
    max_error_fraction: float = 0.002  # of the image width: above this, the views do not share one lens


_PARAMETERS = _LensFitParameters()


def calibrate_lens(pictures: Iterable[tuple[str, ImageLike]], board: Board) -> Report:
    """Fit a lens to (name, image) pairs. The result is the report's `lens`."""
    views, missed = [], []
    for name, image in pictures:
        try:
            views.append(board.detect(image, name))
        except BoardNotFound:
            missed.append(name)
    require_views(views, missed, board, MIN_VIEWS)
    report = fit_lens(views)
    return replace(report, checks=(*report.checks, *(SampleCheck(name, problem=NO_BOARD_PROBLEM) for name in missed)))


def require_views(views: Sequence[BoardView], missed: Sequence[str], board: Board, min_count: int) -> None:
    if len(views) < min_count:
        hint = f"; check that {board} counts inner corners, not squares" if len(missed) > len(views) else ""
        raise Underdetermined(
            f"the board was found in {len(views)} of {len(views) + len(missed)} images and at least {min_count} are "
            f"needed, better 15 to 30{hint}"
        )
    if len(views) > MAX_VIEWS:
        raise InputError(f"at most {MAX_VIEWS} images can be used, not {len(views)}; 30 varied ones are plenty")
    if mismatched := next((view for view in views if view.size != views[0].size), None):
        sizes = (f"{view.name} is {view.size[0]}x{view.size[1]}" for view in (mismatched, views[0]))
        raise InputError(f"{' but '.join(sizes)}; all images must come from one camera at one size, unrotated")


def fit_lens(views: Sequence[BoardView]) -> Report:
    def compute_errors(indices: list[int]) -> Array:
        lens = estimate_initial_lens([views[i] for i in indices], 0)
        return np.array([compute_rms(_compute_residuals(lens, views[i])) for i in indices])

    inliers = select_inliers(
        compute_errors,
        range(len(views)),
        min_outlier_error=0.5,
        min_count=max(MIN_VIEWS, len(views) * 2 // 3),
        max_trial_removals=2,
    )
    used = [views[i] for i in inliers]
    _require_tilt_spread(estimate_initial_lens(used), used)
    best: tuple[float, Lens, float, dict[int, Array]] | None = None
    for model in _MODELS:
        lens, focal_sigma = _calibrate(used, model)
        residuals: dict[int, Array] = {}
        for training, held_out in iter_folds(inliers, 5):
            trial, _ = _calibrate([views[i] for i in training], model, lens)
            residuals |= {i: _compute_residuals(trial, views[i]) for i in held_out}
        error = compute_rms([compute_rms(residual) for residual in residuals.values()])
        if best is None or error < _PARAMETERS.max_error_ratio * best[0]:
            best = error, lens, focal_sigma, residuals
    assert best is not None
    error, lens, focal_sigma, residuals = best
    if not focal_sigma < _PARAMETERS.max_focal_sigma * lens.fx:
        raise Underdetermined(
            f"the focal length is uncertain by {focal_sigma / lens.fx:.1%}; add images with the board nearer, and "
            "tilted 20 to 45 degrees in different directions"
        )
    if not error < _PARAMETERS.max_error_fraction * lens.width:
        raise Underdetermined(
            f"no one lens fits these images ({error:.1f} px off); keep zoom and focus fixed, and the board flat"
        )
    lens = replace(lens, covered=coverage.compute_hull(np.concatenate([view.pixels for view in used])), error_px=error)
    checks = []
    for i, view in enumerate(views):
        residual = residuals[i] if i in residuals else _compute_residuals(lens, view)
        checks.append(
            SampleCheck(
                view.name, compute_rms(residual), "" if i in residuals else OUTLIER_PROBLEM, view.pixels, residual
            )
        )
    errors_mm = [
        compute_rms(residuals[i]) * compute_distance_mm(estimate_board_pose(lens, views[i]), views[i]) / lens.fx
        for i in inliers
    ]
    return Report(
        lens, lens.covered, "px", tuple(checks), {"error_mm": compute_rms(errors_mm), "fx_sigma": focal_sigma}, ()
    )


def estimate_initial_lens(views: Sequence[BoardView], model: int = _RADIAL_MODEL) -> Lens:
    """Fit a lens without validating it, as a starting point."""
    return _calibrate(views, model)[0]


def estimate_board_pose(lens: Lens, view: BoardView) -> Array:
    """Return camera_from_board from one view."""
    ideal = lens.unproject(view.pixels)[:, :2].copy()
    _, rotation, translation = cv2.solvePnP(view.points, ideal, np.eye(3), np.zeros(5), flags=cv2.SOLVEPNP_SQPNP)
    rotation, translation = cv2.solvePnPRefineLM(
        view.points, view.pixels, lens.matrix, np.array(lens.distortion), rotation, translation
    )
    return rigid.from_vector([rotation, translation])


def compute_distance_mm(camera_from_board: Array, view: BoardView) -> float:
    return float(np.linalg.norm(rigid.apply(camera_from_board, view.points.mean(0))))


def _compute_residuals(lens: Lens, view: BoardView) -> Array:
    residuals: Array = lens.project(rigid.apply(estimate_board_pose(lens, view), view.points)) - view.pixels
    return residuals


def _calibrate(views: Sequence[BoardView], model: int, initial_lens: Lens | None = None) -> tuple[Lens, float]:
    """Return the lens and the standard deviation of its fx."""
    points, pixels = [v.points.astype(np.float32) for v in views], [v.pixels.astype(np.float32) for v in views]
    matrix, distortion = (
        (initial_lens.matrix.copy(), np.array(initial_lens.distortion)) if initial_lens else (np.eye(3), np.zeros(8))
    )
    flags = model | (cv2.CALIB_USE_INTRINSIC_GUESS if initial_lens else 0)
    try:
        _, matrix, distortion, _, _, sigmas, _, _ = cv2.calibrateCameraExtended(
            points, pixels, views[0].size, matrix, distortion, flags=flags, criteria=_FIT_CRITERIA
        )
        terms = distortion.ravel()[: 8 if model & cv2.CALIB_RATIONAL_MODEL else 5]
        return Lens.from_matrix(views[0].size, matrix, terms), float(sigmas.ravel()[0])
    except (cv2.error, InputError) as error:
        raise Underdetermined(
            "these images fit no lens; tilt the board 20 to 45 degrees in different directions"
        ) from error


def _require_tilt_spread(lens: Lens, views: Sequence[BoardView]) -> None:
    """Reject parallel boards: they confound focal length with distance, whatever the residual."""
    normals = np.array([estimate_board_pose(lens, view)[:3, 2] for view in views])
    spread_deg = np.degrees(np.arccos(np.clip((normals @ normals.T).min(), -1, 1)))
    if spread_deg < _PARAMETERS.min_tilt_spread_deg:
        raise Underdetermined(
            f"the board faces the same way in every image, within {spread_deg:.0f} degrees, which cannot tell focal "
            "length from distance; tilt it 20 to 45 degrees in different directions"
        )
