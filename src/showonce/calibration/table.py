"""Table calibration: from a fixed camera's pixels to a horizontal plane. The robot need not tilt its tool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from showonce.calibration import coverage, rigid
from showonce.calibration.camera import PLANE_TOLERANCE_MM, Calibration
from showonce.calibration.lens import Lens
from showonce.calibration.report import (
    OUTLIER_PROBLEM,
    Result,
    SampleCheck,
    Underdetermined,
    compute_rms,
    iter_folds,
    select_inliers,
)
from showonce.calibration.table_model import NO_SOLUTION_MESSAGE, TERM_COUNTS, TableModel
from showonce.errors import InputError
from showonce.geometry import Array, parse_finite_numbers

MIN_POINTS = 5
_MIN_POINTS_BY_TERM_COUNT = {1: MIN_POINTS, 2: 7, 6: 12}
_MIRROR = np.diag([1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class _TableFitParameters:
    """Model selection and acceptance thresholds of the table fit."""

    max_error_ratio: float = 0.9  # a model with more terms must cut the held-out error to this fraction
    min_aspect_ratio: float = 0.1  # of the points' principal axes: below this, they are nearly collinear
    min_outlier_fraction: float = 0.002  # of the points' span: smaller errors are never outliers
    max_error_fraction: float = 0.01  # of the points' span: limit on the held-out RMS error
    max_focal_sigma: float = 0.02  # of fx; the camera's distance is as uncertain
    max_initial_error_fraction: float = 0.04  # of the image width; a wide lens's distortion stays within that


_PARAMETERS = _TableFitParameters()


@dataclass(frozen=True)
class TableSetup:
    """Known values besides the points. `lens` or `camera_height_mm` makes heights above the table usable."""

    size: tuple[int, int] | None = None  # of the image; defaults to the lens's
    lens: Lens | None = None
    z_mm: float | None = None  # the robot's z, for points that have none
    camera_height_mm: float | None = None  # from the lowest points to the lens
    left_handed: bool = False  # as on some gantries: seen from above, y is a quarter turn clockwise from x

    def get_initial_lens(self) -> Lens:
        if self.lens:
            self.lens.check_size((self.size or self.lens.size)[::-1])
            return self.lens
        if self.size is None:
            raise InputError("the image's size is needed: give an image from the camera, its size, or a lens file")
        width, height = self.size
        return Lens(width, height, 1.5 * width, 1.5 * width, (width - 1) / 2, (height - 1) / 2)

    def complete_heights(self, robot: ArrayLike) -> Array:
        """Return (n, 3) points. Heights within PLANE_TOLERANCE_MM are replaced by their mean."""
        points = np.array(robot, float, ndmin=2)
        if points.shape[1] == 2 and self.z_mm is None:
            raise InputError("the points have no heights; add a z column, or touch the table once and give that z")
        if points.shape[1] == 2:
            points = np.insert(points, 2, self.z_mm or 0, axis=1)
        elif self.z_mm is not None:
            raise InputError("the points have their own heights, so give no other z")
        if points.shape[1:] != (3,) or not (np.abs(points) < rigid.MAX_DISTANCE_MM).all():
            raise InputError("robot points must be rows of finite x, y, z in millimetres")
        if len(points) and np.ptp(points[:, 2]) <= PLANE_TOLERANCE_MM:
            points[:, 2] = points[:, 2].mean()
        return points


def fit_table(pixels: ArrayLike, robot: ArrayLike, setup: TableSetup, names: Sequence[str] = ()) -> Result:
    """Fit a calibration to each point's pixel and its position in the robot's frame."""
    initial_lens, observed, points = (
        setup.get_initial_lens(),
        np.array(pixels, float, ndmin=2),
        setup.complete_heights(robot),
    )
    names = names or [f"point {index + 1}" for index in range(len(points))]
    _check_points(observed, points, initial_lens, names)
    origin = np.r_[np.median(points[:, :2], axis=0), points[:, 2].min()]
    robot_from_local = rigid.make_transform(np.eye(3), origin) @ (_MIRROR if setup.left_handed else np.eye(4))
    local = rigid.apply(rigid.invert(robot_from_local), points)
    span_mm = float(np.hypot(*np.ptp(np.percentile(local[:, :2], [15, 85], axis=0), axis=0)))

    @cache
    def fit(model: TableModel, indices: tuple[int, ...]) -> tuple[Array, Array]:
        """Return the parameters, and each point's held-out residual in pixels."""
        parameters = model.fit(local[[*indices]], observed[[*indices]])
        residuals = _build_calibration(model, parameters).to_image(local) - observed
        for training, held_out in iter_folds(indices, 12 if len(indices) < 50 else 5):
            trial = _build_calibration(model, model.fit(local[training], observed[training], parameters))
            residuals[held_out] = trial.to_image(local[held_out]) - observed[held_out]
        return parameters, residuals

    def compute_errors_mm(model: TableModel, indices: Sequence[int]) -> Array:
        parameters, residuals = fit(model, tuple(indices))
        return _convert_residuals_to_mm(_build_calibration(model, parameters), local, residuals)

    models = _list_models(setup, initial_lens)
    initial_calibration = _build_calibration(models[0], models[0].fit(local, observed))
    if (
        not np.median(np.linalg.norm(initial_calibration.to_image(local) - observed, axis=1))
        < _PARAMETERS.max_initial_error_fraction * initial_lens.width
    ):
        raise Underdetermined(NO_SOLUTION_MESSAGE)
    inliers = select_inliers(
        lambda indices: compute_errors_mm(_filter_models(models, len(indices))[-1], indices)[indices],
        range(len(points)),
        min_outlier_error=_PARAMETERS.min_outlier_fraction * span_mm,
        min_count=max(MIN_POINTS, len(points) * 3 // 4),
        max_trial_removals=2,
    )
    _require_spread(observed[inliers], points[inliers])
    model, *larger_models = _filter_models(models, len(inliers))
    for candidate in larger_models:
        if compute_rms(compute_errors_mm(candidate, inliers)[inliers]) < _PARAMETERS.max_error_ratio * compute_rms(
            compute_errors_mm(model, inliers)[inliers]
        ):
            model = candidate
    (parameters, residuals), errors = fit(model, tuple(inliers)), compute_errors_mm(model, inliers)
    if not (error_mm := compute_rms(errors[inliers])) < _PARAMETERS.max_error_fraction * span_mm:
        worst_names = ", ".join(names[i] for i in sorted(inliers, key=lambda i: -errors[i])[:3])
        raise Underdetermined(
            f"held-out points miss by {error_mm:.1f} mm (most: {worst_names}); check those rows, and for a wide lens "
            "give a lens file or more points"
        )

    camera = robot_from_local @ model.decode_robot_from_camera(parameters)
    if camera[2, 3] < origin[2]:
        handedness = ("left", "right") if setup.left_handed else ("right", "left")
        raise Underdetermined(
            f"in {handedness[0]}-handed axes with z up, these points put the camera under the table; check whether x "
            f"and y (or u and v) are swapped, and if the machine's axes are {handedness[1]}-handed, say so"
        )
    is_planar = bool(np.ptp(points[inliers, 2]) <= PLANE_TOLERANCE_MM)
    is_distance_known = not model.term_count or model.camera_z_mm is not None
    if not (
        is_distance_known
        or is_planar
        or model.estimate_focal_sigma(parameters, local[inliers], observed[inliers]) < _PARAMETERS.max_focal_sigma
    ):
        raise Underdetermined(
            "the points are not level, yet too near one plane to tell the camera's distance; give a lens file or the "
            "camera's height, or touch points on a taller block"
        )
    plane_only = is_planar and not is_distance_known
    lens, covered, min_z_mm = (
        model.decode_lens(parameters),
        coverage.compute_hull(observed[inliers]),
        points[inliers, 2].min(),
    )
    table_z_mm = float(np.median([z for z in points[inliers, 2] if z <= min_z_mm + PLANE_TOLERANCE_MM]))
    lens = lens if setup.lens else replace(lens, covered=covered)
    checks = [
        SampleCheck(name, float(errors[i]), "" if i in inliers else OUTLIER_PROBLEM, observed[[i]], residuals[[i]])
        for i, name in enumerate(names)
    ]
    note = f"this holds only at z = {table_z_mm:.1f} mm; for taller parts give a lens file or the camera's height"
    calibration = Calibration(lens, "fixed", camera, covered, error_mm, table_z_mm, plane_only)
    figures = {} if plane_only else {"camera_height_mm": float(camera[2, 3]) - table_z_mm}
    return Result(lens, covered, "mm", tuple(checks), figures, (note,) * plane_only, calibration)


def _list_models(setup: TableSetup, initial_lens: Lens) -> list[TableModel]:
    if setup.camera_height_mm is not None:
        if setup.lens:
            raise InputError("a lens file already fixes the camera's height; give one or the other")
        if parse_finite_numbers("the camera's height", [setup.camera_height_mm], "mm")[0] < 10:
            raise InputError(f"the camera's height is in millimetres above the table, not {setup.camera_height_mm:g}")
    return [
        TableModel(initial_lens, term_count, setup.camera_height_mm)
        for term_count in ((0,) if setup.lens else TERM_COUNTS)
    ]


def _filter_models(models: list[TableModel], count: int) -> list[TableModel]:
    return [model for model in models if count >= _MIN_POINTS_BY_TERM_COUNT.get(model.term_count, 0)]


def _build_calibration(model: TableModel, parameters: Array) -> Calibration:
    return Calibration(model.decode_lens(parameters), "fixed", model.decode_robot_from_camera(parameters))


def _convert_residuals_to_mm(camera: Calibration, points: Array, residuals_px: Array) -> Array:
    """Return the length of each residual on the horizontal plane through its point."""
    projected = camera.to_image(points)
    px_per_mm = np.stack([camera.to_image(points + step) - projected for step in np.eye(3)[:2]], -1)
    lengths: Array = np.linalg.norm((np.linalg.pinv(px_per_mm) @ residuals_px[..., None])[..., 0], axis=1)
    return lengths


def _check_points(pixels: Array, points: Array, lens: Lens, names: Sequence[str]) -> None:
    if len(points) < MIN_POINTS:
        raise Underdetermined(f"{len(points)} points cannot be checked; give {MIN_POINTS} at least, better 12 or more")
    if pixels.shape != (len(points), 2) or len(names) != len(points):
        raise InputError(f"each of the {len(points)} robot points needs one pixel (u, v) and one name")
    inside = ((pixels >= -1) & (pixels <= lens.size)).all(1)
    if not inside.all():
        outside_index = int(inside.argmin())
        raise InputError(
            f"{names[outside_index]}: pixel {pixels[outside_index].tolist()} lies outside the "
            f"{lens.width}x{lens.height} image"
        )
    if np.ptp(points[:, :2], axis=0).max() < 2:
        raise InputError("the robot's points lie within 2 mm of one another; are they in metres? Write millimetres")
    if len(np.unique(pixels.round(), axis=0)) < len(pixels):
        duplicate_index = next(i for i in range(len(pixels)) if (pixels[:i].round() == pixels[i].round()).all(1).any())
        raise InputError(
            f"{names[duplicate_index]} repeats an earlier point's pixel, which would flatter the error; remove it"
        )
    _require_spread(pixels, pixels)


def _require_spread(*point_sets: Array) -> None:
    for points in point_sets:
        if not is_spread_in_2d(points, leave_one_out=True):
            raise Underdetermined(
                "the points lie nearly on one line, or all but one do; spread them over the whole view"
            )


def is_spread_in_2d(points: Array, *, leave_one_out: bool) -> bool:
    centred = points[:, :2] - points[:, :2].mean(0)
    scatter = (centred.T @ centred)[None]
    if leave_one_out:
        scatter = scatter - centred[:, :, None] * centred[:, None] * len(points) / (len(points) - 1)
    min_eigenvalue, max_eigenvalue = np.linalg.eigvalsh(scatter).T
    return bool((min_eigenvalue > _PARAMETERS.min_aspect_ratio**2 * max_eigenvalue).all())
