"""The initial hand-eye estimate: a closed-form solver inside RANSAC."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from showonce.calibration import rigid
from showonce.calibration.adjustment import HandEyeModel, HandEyeSample, compute_mount_from_holder
from showonce.calibration.board import Board
from showonce.calibration.camera import Mount
from showonce.calibration.lens import Lens
from showonce.calibration.lens_fit import estimate_board_pose
from showonce.geometry import Array


@dataclass(frozen=True)
class _RansacParameters:
    """Constants of the RANSAC around the closed-form solver."""

    trial_count: int = 150  # with a third of the samples wrong, about 30 trials are free of outliers
    trial_size: int = 4  # one more than the three poses that determine the solution
    inlier_fraction: float = 0.04  # of the board's distance; an approximate lens stays within that


_PARAMETERS = _RansacParameters()


def estimate_initial_model(
    samples: Sequence[HandEyeSample], board: Board, mount: Mount, lens: Lens
) -> tuple[HandEyeModel, list[int]]:
    """Return the model with the largest consensus, and its inliers' indices."""
    centre = rigid.make_transform(np.eye(3), board.points.mean(0))
    camera_from_boards = np.array([estimate_board_pose(lens, sample.view) @ centre for sample in samples])
    mount_from_holders = np.array([compute_mount_from_holder(mount, sample.robot_from_flange) for sample in samples])
    probes = np.vstack([(board.points[[0, board.columns - 1, -1]] - centre[:3, 3]).T, np.ones(3)])

    def compute_errors(indices: Array) -> Array:
        camera, holder, scale = _solve_closed_form(mount_from_holders[indices], camera_from_boards[indices])
        scaling = np.diag([scale, scale, scale, 1])
        residuals = (camera @ scaling @ camera_from_boards - mount_from_holders @ holder @ scaling) @ probes
        relative_errors: Array = (
            np.linalg.norm(residuals, axis=1).max(1)
            / np.linalg.norm(camera_from_boards[:, :3, 3], axis=1)
            / max(scale, 1e-9)
        )
        return relative_errors

    rng = np.random.default_rng(0)
    trials = [np.arange(len(samples))] + [
        rng.permutation(len(samples))[: _PARAMETERS.trial_size] for _ in range(_PARAMETERS.trial_count)
    ]
    indices = min(
        trials, key=lambda trial: np.square(np.minimum(compute_errors(trial), _PARAMETERS.inlier_fraction)).sum()
    )
    for _ in range(2):
        indices = np.flatnonzero(compute_errors(indices) < _PARAMETERS.inlier_fraction)
        if len(indices) < _PARAMETERS.trial_size:
            indices = indices[:0]
            break
    fitted = indices if len(indices) else trials[0]
    camera, holder, scale = _solve_closed_form(mount_from_holders[fitted], camera_from_boards[fitted])
    shape = np.array([scale - 1, 0, 0, 0, 0])
    return HandEyeModel(board, mount, lens, camera, holder @ rigid.invert(centre), shape), indices.tolist()


def renumber_symmetric_board(samples: Sequence[HandEyeSample], board: Board, lens: Lens) -> list[HandEyeSample]:
    """Renumber a rotationally symmetric chessboard, so that each id is one physical corner.

    Between two samples the board rotates by the same angle as the robot, wherever the camera is.
    """
    if len(board.quarter_turns) == 1:
        return list(samples)
    resolved: list[tuple[HandEyeSample, Array]] = []
    for sample in samples:
        choices = []
        for quarter_turn_count in board.quarter_turns:
            corner_ids = np.rot90(sample.view.corner_ids.reshape(board.rows, board.columns), quarter_turn_count).ravel()
            view = replace(sample.view, corner_ids=corner_ids, points=board.points[corner_ids])
            pose = estimate_board_pose(lens, view)
            mismatch = sum(
                abs(
                    rigid.compute_angle_deg(pose, other_pose)
                    - rigid.compute_angle_deg(sample.robot_from_flange, other.robot_from_flange)
                )
                for other, other_pose in resolved
            )
            choices.append((mismatch, replace(sample, view=view), pose))
        resolved.append(min(choices, key=lambda choice: choice[0])[1:])
    return [sample for sample, _ in resolved]


def _solve_closed_form(mount_from_holders: Array, camera_from_boards: Array) -> tuple[Array, Array, float]:
    """Solve `camera @ camera_from_board = mount_from_holder @ holder`, and for the board's scale.

    Rotations are solved as matrices (Shah's method). Axis-angle solvers are singular at the 180 degree rotation of a
    camera that looks straight down.
    """
    robot_rotations, board_rotations = mount_from_holders[:, :3, :3], camera_from_boards[:, :3, :3]
    left, _, right = np.linalg.svd(np.einsum("nij,nkl->ikjl", robot_rotations, board_rotations).reshape(9, 9))
    sign = np.copysign(1, np.linalg.det(left[:, 0].reshape(3, 3)))
    camera, holder = (rigid.project_to_rotation(sign * matrix.reshape(3, 3)) for matrix in (left[:, 0], right[0]))
    system = np.concatenate(
        [
            np.broadcast_to(np.eye(3), robot_rotations.shape),
            -robot_rotations,
            (camera_from_boards[:, :3, 3] @ camera.T)[..., None],
        ],
        2,
    )
    # Pure rotations do not constrain the scale; this weak extra equation then keeps the stated one.
    rows, right_side = np.vstack([system.reshape(-1, 7), np.eye(7)[-1]]), np.r_[mount_from_holders[:, :3, 3].ravel(), 1]
    solution = np.linalg.lstsq(rows, right_side)[0]
    return rigid.make_transform(camera, solution[:3]), rigid.make_transform(holder, solution[3:6]), float(solution[6])
