"""Hand-eye calibration: a fixed camera's pose in the robot's frame, or a wrist camera's pose on its flange."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from showonce.calibration import coverage, rigid
from showonce.calibration.adjustment import (
    CAMERA_BLOCK,
    LENS_BLOCK,
    HandEyeModel,
    HandEyeSample,
    adjust_model,
    compute_mount_from_holder,
)
from showonce.calibration.arm_error import ArmError
from showonce.calibration.board import Board
from showonce.calibration.camera import Calibration, Mount
from showonce.calibration.hand_eye_initial import estimate_initial_model, renumber_symmetric_board
from showonce.calibration.lens import Lens
from showonce.calibration.lens_fit import compute_distance_mm, estimate_board_pose, estimate_initial_lens, require_views
from showonce.calibration.report import (
    NO_BOARD_PROBLEM,
    OUTLIER_PROBLEM,
    Result,
    SampleCheck,
    Underdetermined,
    compute_rms,
    iter_folds,
    select_inliers,
)
from showonce.errors import InputError
from showonce.geometry import Array

MIN_SAMPLES = 6


@dataclass(frozen=True)
class _HandEyeParameters:
    """Acceptance thresholds of the hand-eye fit."""

    min_tilt_deg: float = 2.0  # with less, the camera's offset along the common axis is unobservable
    min_arm_error_samples: int = 15  # the model has 13 coefficients per output
    max_arm_error_ratio: float = 0.7  # the model must cut the held-out spread to this fraction
    max_scale_error: float = 0.1  # more than a printer's scaling: a wrong board size or unit
    warning_scale_error: float = 0.005  # above this, the report gives the measured square size
    min_outlier_fraction: float = 0.0005  # of the board's distance: smaller errors are never outliers
    max_error_fraction: float = 0.005  # of the board's distance: limit on the held-out RMS error
    max_camera_sigma_fraction: float = 0.005  # of the board's distance: limit on the position's sigma


_PARAMETERS = _HandEyeParameters()


def fit_hand_eye(
    samples: Sequence[HandEyeSample], board: Board, mount: Mount, lens: Lens | None = None, missed: Sequence[str] = ()
) -> Result:
    """Fit the camera's pose, and the lens if `lens` is None. `missed` names the samples with no board."""
    require_views([sample.view for sample in samples], missed, board, MIN_SAMPLES)
    _require_rotation_spread(samples)
    if lens:
        lens.check_size(samples[0].view.size[::-1])
    initial_lens = lens or estimate_initial_lens([sample.view for sample in samples])
    samples = renumber_symmetric_board(samples, board, initial_lens)
    initial_model, initial_inliers = _initialise_model(samples, board, mount, initial_lens)
    distance_mm = float(
        np.median(
            [compute_distance_mm(initial_model.predict_camera_from_board(s.robot_from_flange), s.view) for s in samples]
        )
    )

    @cache
    def fit(indices: tuple[int, ...]) -> tuple[HandEyeModel, Array, dict[int, HandEyeModel]]:
        """Return the model, its covariance, and for each index a model fitted without that sample."""
        try:
            model, covariance = adjust_model(
                initial_model,
                [samples[i] for i in indices],
                fit_lens=not lens,
                iteration_count=12,
                estimate_sigmas=True,
            )
            fold_models: dict[int, HandEyeModel] = {}
            for training, held_out in iter_folds(indices, 10):
                trial, _ = adjust_model(
                    model, [samples[i] for i in training], fit_lens=not lens, iteration_count=2, estimate_sigmas=False
                )
                fold_models |= dict.fromkeys(held_out, trial)
        except (np.linalg.LinAlgError, InputError) as error:
            raise Underdetermined(
                "the fit does not converge; add poses that differ more in tilt and position"
            ) from error
        return model, covariance, fold_models

    def compute_errors(indices: list[int]) -> Array:
        return np.array([compute_rms(_compute_ray_errors_mm(fit(tuple(indices))[2][i], samples[i])) for i in indices])

    inliers = select_inliers(
        compute_errors,
        initial_inliers,
        min_outlier_error=_PARAMETERS.min_outlier_fraction * distance_mm,
        min_count=_get_min_inlier_count(samples),
    )
    used = [samples[i] for i in inliers]
    _require_rotation_spread(used)
    model, covariance, fold_models = fit(tuple(inliers))
    error_mm = compute_rms(compute_errors(inliers))
    camera_sigma_mm = float(np.sqrt(covariance[CAMERA_BLOCK, CAMERA_BLOCK].diagonal()[3:].sum()))
    if not error_mm < _PARAMETERS.max_error_fraction * distance_mm:
        raise Underdetermined(
            f"held-out samples miss by {error_mm:.1f} mm; check that the robot stood still for each image, that "
            "nothing is loose, and that every pose is of the same tool in the same frame"
        )
    if not camera_sigma_mm < _PARAMETERS.max_camera_sigma_fraction * distance_mm:
        raise Underdetermined(
            f"the camera's position is uncertain by {camera_sigma_mm:.1f} mm; add poses tilted 15 to 30 degrees about "
            "different axes, with the board larger in the image"
        )

    checks = [
        _check_sample(fold_models.get(i, model), sample, "" if i in fold_models else OUTLIER_PROBLEM)
        for i, sample in enumerate(samples)
    ]
    covered = coverage.compute_hull(np.concatenate([sample.view.pixels for sample in used]))
    final_lens = lens or replace(model.lens, covered=covered)
    if lens and lens.covered:
        covered = lens.covered  # a pose holds wherever its lens does
    arm_error, spread_mm = _select_arm_error(model, used, [fold_models[i] for i in inliers])
    figures = {
        "board_spread_mm": spread_mm,
        "camera_sigma_mm": camera_sigma_mm,
        "board_scale": 1 + float(model.shape[0]),
    }
    if not lens:
        figures["fx_sigma"] = float(np.sqrt(covariance[LENS_BLOCK, LENS_BLOCK][0, 0]))
    notes = [f"by the robot's moves the squares are {figures['board_scale'] * board.square_mm:.2f} mm, which was used"]
    return Result(
        final_lens,
        covered,
        "mm",
        (*checks, *(SampleCheck(name, problem=NO_BOARD_PROBLEM) for name in missed)),
        figures,
        tuple(notes if abs(model.shape[0]) > _PARAMETERS.warning_scale_error else ()),
        Calibration(final_lens, mount, model.mount_from_camera, covered, error_mm, arm_error=arm_error),
    )


def _get_min_inlier_count(samples: Sequence[HandEyeSample]) -> int:
    return max(MIN_SAMPLES, len(samples) * 2 // 3)


def _initialise_model(
    samples: Sequence[HandEyeSample], board: Board, mount: Mount, lens: Lens
) -> tuple[HandEyeModel, list[int]]:
    model, initial_inliers = estimate_initial_model(samples, board, mount, lens)
    if len(initial_inliers) < _get_min_inlier_count(samples):
        other_mount: Mount = "wrist" if mount == "fixed" else "fixed"
        if len(estimate_initial_model(samples, board, other_mount, lens)[1]) >= _get_min_inlier_count(samples):
            raise Underdetermined(
                f"the samples fit a {other_mount} camera, not a {mount} one; set the mount to {other_mount}"
            )
        outlier_names = ", ".join(sample.view.name for i, sample in enumerate(samples) if i not in initial_inliers)
        raise Underdetermined(
            f"only {len(initial_inliers)} of {len(samples)} samples "
            f"agree{f' (not {outlier_names})' if initial_inliers else ''}; check the pose format, and that each pose "
            "belongs to its image"
        )
    if abs(model.shape[0]) > _PARAMETERS.max_scale_error:
        raise Underdetermined(
            f"by the robot's moves the board's squares would be {(1 + model.shape[0]) * board.square_mm:.3g} mm, not "
            f"{board.square_mm:g}; measure the board, and check whether the poses are in metres or millimetres"
        )
    return model, initial_inliers


def _require_rotation_spread(samples: Sequence[HandEyeSample]) -> None:
    """Reject poses that share a rotation axis: the camera's offset along it is unobservable.

    The axis must tilt in at least two samples, or no held-out sample could confirm the result.
    """
    rotations = np.array([sample.robot_from_flange[:3, :3] for sample in samples])
    leave_one_out_means = (rotations.sum(0) - rotations) / (len(rotations) - 1)
    max_singular_value = min(np.linalg.svd(leave_one_out_means, compute_uv=False).max(), 1.0)
    if np.degrees(np.arccos(max_singular_value)) < _PARAMETERS.min_tilt_deg:
        raise Underdetermined(
            "the poses rotate about one axis at most, so the camera's offset along it is unknown; add poses tilted "
            "15 to 30 degrees about two other axes, or for a SCARA or gantry use a table calibration"
        )


def _predict_points(model: HandEyeModel, sample: HandEyeSample) -> Array:
    """Return the corners in the camera's frame, predicted from the robot's pose."""
    return rigid.apply(
        model.predict_camera_from_board(sample.robot_from_flange), model.compute_deformed_points(sample.view)
    )


def _compute_ray_errors_mm(model: HandEyeModel, sample: HandEyeSample) -> Array:
    """Return each predicted corner's offset from its pixel's ray: the error of a pick at known height."""
    rays = model.lens.unproject(sample.view.pixels)
    return np.cross(_predict_points(model, sample), rays / np.linalg.norm(rays, axis=1, keepdims=True))


def _select_arm_error(
    model: HandEyeModel, samples: Sequence[HandEyeSample], fold_models: Sequence[HandEyeModel]
) -> tuple[ArmError | None, float]:
    """Return an arm error model if it improves held-out samples, and the board's resulting spread in mm.

    `fold_models` holds, for each sample, a model that was fitted without it.
    """
    uncorrected_mm = compute_rms(
        [
            _compute_centre_error_mm(fold_model, s, s.robot_from_flange)
            for fold_model, s in zip(fold_models, samples, strict=True)
        ]
    )
    if model.mount == "fixed" or len(samples) < _PARAMETERS.min_arm_error_samples:
        return None, uncorrected_mm
    errors_mm = []
    for fold_model in dict.fromkeys(fold_models):
        arm = _fit_arm_error(
            fold_model,
            [s for s, sample_model in zip(samples, fold_models, strict=True) if sample_model is not fold_model],
        )
        held_out = [s for s, sample_model in zip(samples, fold_models, strict=True) if sample_model is fold_model]
        errors_mm += [_compute_centre_error_mm(fold_model, s, arm.correct_pose(s.robot_from_flange)) for s in held_out]
    return (
        (_fit_arm_error(model, samples), compute_rms(errors_mm))
        if compute_rms(errors_mm) < _PARAMETERS.max_arm_error_ratio * uncorrected_mm
        else (None, uncorrected_mm)
    )


def _fit_arm_error(model: HandEyeModel, samples: Sequence[HandEyeSample]) -> ArmError:
    measured = [model.holder_from_board @ rigid.invert(_estimate_mount_from_board(model, sample)) for sample in samples]
    centre = rigid.apply(model.holder_from_board, model.board.points.mean(0))
    return ArmError.fit([sample.robot_from_flange for sample in samples], measured, centre)


def _estimate_mount_from_board(model: HandEyeModel, sample: HandEyeSample) -> Array:
    """Return the board's pose from this sample's image alone."""
    pose: Array = model.mount_from_camera @ estimate_board_pose(
        model.lens, replace(sample.view, points=model.compute_deformed_points(sample.view))
    )
    return pose


def _compute_centre_error_mm(model: HandEyeModel, sample: HandEyeSample, robot_from_flange: Array) -> float:
    """Return the 3D distance between the board's centre in this sample and in the model."""
    holder_from_board = rigid.invert(
        compute_mount_from_holder(model.mount, robot_from_flange)
    ) @ _estimate_mount_from_board(model, sample)
    centre = model.board.points.mean(0)
    return float(np.linalg.norm(rigid.apply(holder_from_board, centre) - rigid.apply(model.holder_from_board, centre)))


def _check_sample(model: HandEyeModel, sample: HandEyeSample, problem: str) -> SampleCheck:
    residuals = model.lens.project(_predict_points(model, sample)) - sample.view.pixels
    return SampleCheck(
        sample.view.name, compute_rms(_compute_ray_errors_mm(model, sample)), problem, sample.view.pixels, residuals
    )
