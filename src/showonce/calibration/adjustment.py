"""Bundle adjustment for hand-eye calibration: one least-squares fit of all unknowns to the corner pixels.

The unknowns are the lens, the camera and board poses, the board's shape, and each robot pose's error. Pixel and robot
variances are estimated from the residuals: exact robot poses would bias the lens, and unconstrained ones would lose the
metric scale.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from showonce.calibration import rigid
from showonce.calibration.board import Board, BoardView
from showonce.calibration.camera import Mount
from showonce.calibration.lens import Lens
from showonce.geometry import Array

# Layout of the shared unknowns; six per robot pose follow. A pose is a rotation in radians, then a translation in mm.
CAMERA_BLOCK, _BOARD_BLOCK, LENS_BLOCK, _SHAPE_BLOCK = slice(0, 6), slice(6, 12), slice(12, 21), slice(21, 26)
_SHARED_COUNT = 26


@dataclass(frozen=True)
class _AdjustmentParameters:
    """Priors and noise levels of the bundle adjustment."""

    # Prior on scale, stretch, two bows and twist, as fractions of the board's size.
    shape_sigmas: tuple[float, ...] = (0.02, 0.003, 0.002, 0.002, 0.002)
    # Pixel noise; robot rotation in rad; robot translation in mm.
    initial_sigmas: tuple[float, float, float] = (0.3, 1e-3, 0.5)
    min_sigmas: tuple[float, float, float] = (0.01, 1e-5, 0.005)  # keep the weights finite on noise-free samples
    fixed_sigma: float = 1e-9  # a prior this narrow holds a given lens constant


_PARAMETERS = _AdjustmentParameters()


@dataclass(frozen=True, eq=False)
class HandEyeSample:
    view: BoardView
    robot_from_flange: Array


@dataclass(frozen=True, eq=False)
class HandEyeModel:
    """The camera is on its mount and the board on a holder: the flange for a fixed camera, otherwise the base."""

    board: Board
    mount: Mount
    lens: Lens
    mount_from_camera: Array
    holder_from_board: Array
    shape: Array
    sigmas: tuple[float, ...] = _PARAMETERS.initial_sigmas

    def predict_camera_from_board(self, robot_from_flange: Array) -> Array:
        mount_from_holder = compute_mount_from_holder(self.mount, robot_from_flange)
        pose: Array = rigid.invert(self.mount_from_camera) @ mount_from_holder @ self.holder_from_board
        return pose

    def compute_deformed_points(self, view: BoardView) -> Array:
        points: Array = view.points + _compute_shape_modes(self.board, view.points) @ self.shape
        return points


def compute_mount_from_holder(mount: Mount, robot_from_flange: Array) -> Array:
    return robot_from_flange if mount == "fixed" else rigid.invert(robot_from_flange)


def adjust_model(
    model: HandEyeModel,
    samples: Sequence[HandEyeSample],
    *,
    fit_lens: bool,
    iteration_count: int,
    estimate_sigmas: bool,
) -> tuple[HandEyeModel, Array]:
    """Run Gauss-Newton from `model`. Return the result and the covariance of the shared unknowns."""
    robot_errors = np.zeros((len(samples), 6))
    coordinate_count = sum(sample.view.pixels.size for sample in samples)
    for iteration in range(iteration_count):
        blocks = [_linearise(model, sample, error) for sample, error in zip(samples, robot_errors, strict=True)]
        products = np.array([block.T @ block for block in blocks]) / model.sigmas[0] ** 2
        shared, own = slice(0, _SHARED_COUNT), slice(_SHARED_COUNT, -1)

        # Each robot pose's error touches only its own sample, so it is eliminated first (the Schur complement).
        robot_weights = np.repeat(model.sigmas[1:], 3) ** -2.0
        own_inverse = np.linalg.inv(products[:, own, own] + np.diag(robot_weights))
        own_gradient = products[:, own, -1] - robot_weights * robot_errors
        coupling = own_inverse @ products[:, own, shared]
        offsets, weights = _compute_priors(model, fit_lens)
        normal = (products[:, shared, shared] - products[:, shared, own] @ coupling).sum(0) + np.diag(weights)
        gradient = products[:, shared, -1].sum(0) - np.einsum("nij,ni->j", coupling, own_gradient) - weights * offsets
        scale = np.outer(*[np.abs(normal.diagonal()) ** -0.5] * 2)
        covariance = np.linalg.inv(normal * scale + 1e-12 * np.eye(_SHARED_COUNT)) * scale
        step = covariance @ gradient
        own_steps = np.einsum("nij,nj->ni", own_inverse, own_gradient) - coupling @ step
        robot_errors += own_steps
        model = _apply_step(model, step, fit_lens)

        if estimate_sigmas and iteration >= 2:
            # Variance components: each group's squared residuals over its fraction of the redundancy.
            own_variance = (own_inverse + coupling @ covariance @ coupling.swapaxes(1, 2)).diagonal(0, 1, 2)
            redundancy = (1 - own_variance * robot_weights).reshape(-1, 2, 3).sum((0, 2))
            robot_variances = np.square(robot_errors).reshape(-1, 2, 3).sum((0, 2)) / np.maximum(redundancy, 1e-6)
            residuals = [b[:, -1] - b[:, :-1] @ np.r_[step, s] for b, s in zip(blocks, own_steps, strict=True)]
            pixel_variance = np.square(np.concatenate(residuals)).sum() / max(
                coordinate_count - robot_errors.size - _SHARED_COUNT, 1
            )
            model = replace(
                model, sigmas=tuple(np.maximum(np.sqrt([pixel_variance, *robot_variances]), _PARAMETERS.min_sigmas))
            )
    return model, covariance


def _linearise(model: HandEyeModel, sample: HandEyeSample, robot_error: Array) -> Array:
    """Return one row per pixel coordinate: derivatives by the shared and per-sample unknowns, then the residual."""
    camera_from_board = model.predict_camera_from_board(sample.robot_from_flange @ rigid.from_vector(robot_error))
    points = rigid.apply(camera_from_board, model.compute_deformed_points(sample.view))
    pixels, jacobian = cv2.projectPoints(
        points, np.zeros(3), np.zeros(3), model.lens.matrix, np.array(model.lens.distortion)
    )
    motion_jacobian = jacobian[:, :6]
    point_jacobian = jacobian[:, 3:6].reshape(-1, 2, 3) @ camera_from_board[:3, :3]
    if model.mount == "fixed":
        robot_jacobian = motion_jacobian @ _compute_adjoint(camera_from_board @ rigid.invert(model.holder_from_board))
    else:
        robot_jacobian = -motion_jacobian @ _compute_adjoint(rigid.invert(model.mount_from_camera))
    shape_jacobian = (point_jacobian @ _compute_shape_modes(model.board, sample.view.points)).reshape(len(jacobian), -1)
    residual = sample.view.pixels.ravel() - pixels.ravel()
    return np.column_stack(
        [
            -motion_jacobian,
            motion_jacobian @ _compute_adjoint(camera_from_board),
            jacobian[:, 6:15],
            shape_jacobian,
            robot_jacobian,
            residual,
        ]
    )


def _compute_adjoint(a_from_b: Array) -> Array:
    """Return the 6x6 matrix that maps a twist (rotation, translation) from frame b to frame a."""
    rotation, (x, y, z) = a_from_b[:3, :3], a_from_b[:3, 3]
    adjoint = np.zeros((6, 6))
    adjoint[:3, :3] = adjoint[3:, 3:] = rotation
    adjoint[3:, :3] = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ rotation
    return adjoint


def _compute_shape_modes(board: Board, points: Array) -> Array:
    """Return (n, 3, 5) derivatives of each point by the board's scale, stretch, two bows and twist."""
    half = np.array([board.columns - 1, board.rows - 1]) * board.square_mm / 2
    x, y = (points[:, :2] - half).T
    modes = np.zeros((len(points), 3, 5))
    modes[:, 0, 0], modes[:, 1, 0], modes[:, 0, 1], modes[:, 1, 1] = x, y, x, -y
    modes[:, 2, 2:] = np.column_stack([x * x, y * y, x * y]) / half.max()
    return modes


def _compute_priors(model: HandEyeModel, fit_lens: bool) -> tuple[Array, Array]:
    """Return each shared unknown's offset from its prior mean, and the prior's weight."""
    offsets, sigmas = np.zeros(_SHARED_COUNT), np.full(_SHARED_COUNT, np.inf)
    offsets[_SHAPE_BLOCK], sigmas[_SHAPE_BLOCK] = model.shape, _PARAMETERS.shape_sigmas
    sigmas[LENS_BLOCK] = _PARAMETERS.fixed_sigma
    if fit_lens:
        corner_radius = np.hypot(*model.lens.size) / 2 / model.lens.fx
        offsets[LENS_BLOCK] = (0, 0, 0, 0, *model.lens.distortion)
        sigmas[LENS_BLOCK] = (
            *[np.inf] * 4,
            0.3 / corner_radius**2,
            0.1 / corner_radius**4,
            0.002 / corner_radius,
            0.002 / corner_radius,
            0.01 / corner_radius**6,
        )
    return offsets, sigmas**-2.0


def _apply_step(model: HandEyeModel, step: Array, fit_lens: bool) -> HandEyeModel:
    lens = model.lens
    if fit_lens:
        fx, fy, cx, cy, *distortion = np.r_[lens.fx, lens.fy, lens.cx, lens.cy, lens.distortion] + step[LENS_BLOCK]
        lens = Lens(*lens.size, fx, fy, cx, cy, tuple(distortion))
    return replace(
        model,
        lens=lens,
        mount_from_camera=model.mount_from_camera @ rigid.from_vector(step[CAMERA_BLOCK]),
        holder_from_board=model.holder_from_board @ rigid.from_vector(step[_BOARD_BLOCK]),
        shape=model.shape + step[_SHAPE_BLOCK],
    )
