"""Table calibration from one image of a board that lies on the table, and a few of its corners touched."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from showonce.calibration.board import Board, BoardView
from showonce.calibration.point_lists import TouchedPoints
from showonce.calibration.report import Result, SampleCheck, Underdetermined, compute_rms, iter_folds
from showonce.calibration.table import TableSetup, fit_table, is_spread_in_2d
from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import ImageLike, read_image

MIN_TOUCHES = 3


@dataclass(frozen=True)
class _TouchParameters:
    """Acceptance thresholds for the touched corners."""

    # Of the board's diagonal: above this, a corner is misnumbered or the axes are swapped.
    max_error_fraction: float = 0.005
    max_scale_error: float = 0.1  # more than a printer's scaling: a wrong board size or unit


_PARAMETERS = _TouchParameters()


def calibrate_table(
    touched: TouchedPoints, setup: TableSetup, image: ImageLike | None = None, board: Board | None = None
) -> Result:
    """Calibrate from `touched` alone or, given `board`, from its `image` with `touched` as its corners."""
    pixels = None if image is None else read_image(image)
    if pixels is not None:
        if setup.size not in (None, size := (pixels.shape[1], pixels.shape[0])):
            raise InputError(f"the image is {size[0]}x{size[1]}, not the size given")
        setup = replace(setup, size=size)
    if board is not None and pixels is not None:
        return fit_table_to_board(board.detect(pixels), board, touched, setup)
    if board is not None or touched.pixels is None:
        raise InputError("to calibrate from a board's corners, give both the board and an image of it")
    return fit_table(touched.pixels, touched.robot, setup, touched.names)


def fit_table_to_board(view: BoardView, board: Board, touched: TouchedPoints, setup: TableSetup) -> Result:
    """Fit the camera to the board's corners; the touches locate the board in the robot's frame."""
    robot = setup.complete_heights(touched.robot)
    names = touched.names or [f"touch {index + 1}" for index in range(len(robot))]
    board_points = board.points[_resolve_corner_ids(view, board, touched)]
    if (
        len(robot) < MIN_TOUCHES
        or len(np.unique(board_points, axis=0)) < len(robot)
        or not is_spread_in_2d(board_points, leave_one_out=False)
    ):
        raise Underdetermined(
            f"touch {MIN_TOUCHES} or more different corners, far apart and not in a line; best all four"
        )
    if np.ptp(robot[:, 2]):
        raise Underdetermined(
            "the touched corners are not level; lay the board flat, or work in a user frame on the table"
        )

    # A similarity is one complex product. The board's y axis points down the sheet, opposite to the robot's.
    flip = 1j if setup.left_handed else -1j
    source, target = board_points[:, :2] @ (1, flip), robot[:, :2] @ (1, 1j)
    errors = np.array(
        [
            abs(np.polyval(np.polyfit(source[training], target[training], 1), source[i]) - target[i])
            for training, (i,) in iter_folds(range(len(robot)), len(robot))
        ]
    )
    similarity = np.polyfit(source, target, 1)
    worst_name = names[int(errors.argmax())]
    if not compute_rms(errors) < _PARAMETERS.max_error_fraction * np.linalg.norm(board.points[-1]):
        raise Underdetermined(
            f"the touches miss the board's shape by {compute_rms(errors):.1f} mm (most: {worst_name}); check each "
            "corner's number, that x and y are not swapped, and the handedness of the axes"
        )
    if abs(abs(similarity[0]) - 1) > _PARAMETERS.max_scale_error:
        raise Underdetermined(
            f"by the touches the board's squares would be {abs(similarity[0]) * board.square_mm:.3g} mm, not "
            f"{board.square_mm:g}; measure the board, and write the points in millimetres"
        )

    robot_corners = np.polyval(similarity, view.points[:, :2] @ (1, flip))
    setup = replace(setup, size=view.size, z_mm=float(robot[0, 2]))
    result = fit_table(
        view.pixels, np.c_[robot_corners.real, robot_corners.imag], setup, [f"corner {n}" for n in view.corner_ids]
    )
    camera = result.calibration
    inliers = [check for check in result.checks if not check.problem]
    corners = SampleCheck(
        "the board's corners",
        camera.error_mm,
        "",
        *(np.concatenate([getattr(c, a) for c in inliers]) for a in ("pixels", "misses_px")),
    )
    # A pick has both the camera's error and that of the board's fitted pose.
    touches = [SampleCheck(name, math.hypot(error, camera.error_mm)) for name, error in zip(names, errors, strict=True)]
    return replace(
        result,
        checks=(corners, *touches, *(check for check in result.checks if check.problem)),
        figures={**result.figures, "board_scale": float(abs(similarity[0]))},
        calibration=replace(camera, error_mm=math.hypot(compute_rms(errors), camera.error_mm)),
    )


def _resolve_corner_ids(view: BoardView, board: Board, touched: TouchedPoints) -> Array:
    """Return the listed corner ids, or the id of the corner nearest to each listed pixel."""
    if touched.pixels is not None:
        distances = np.linalg.norm(touched.pixels[:, None] - view.pixels, axis=2)
        nearest, second = np.sort(distances)[:, :2].T
        if (is_ambiguous := nearest > second / 2).any():
            raise InputError(
                f"pixel {touched.pixels[is_ambiguous.argmax()].tolist()} is not at an inner corner of the board"
            )
        corner_ids: Array = view.corner_ids[distances.argmin(1)]
        return corner_ids
    if len(board.quarter_turns) > 1:
        raise InputError(f"{board} is rotationally symmetric, so give each touched corner's pixel, not its number")
    corner_ids = np.array(touched.corners, int)
    if not ((corner_ids >= 0) & (corner_ids < len(board.points))).all():
        raise InputError(f"the corners of {board} are numbered 0 to {len(board.points) - 1}")
    return corner_ids
