"""The sample project's calibration images, from a synthetic camera that looks down on a table."""

from __future__ import annotations

import itertools
from pathlib import Path

import cv2
import numpy as np

from showonce.calibration import Board, Calibration, Lens, rigid
from showonce.calibration.session import save_sample
from showonce.geometry import Array
from showonce.images import write_image
from showonce.storage import write_atomically

BOARD = Board.parse("charuco:9x7:20")
LENS = Lens(800, 600, 1000, 1000, 403, 296, (-0.18, 0.06))
CAMERA = Calibration(LENS, "fixed", rigid.make_tool_down_pose(450, 20, 620, 90))
_FLANGE_FROM_BOARD = rigid.from_vector([0.02, -0.03, 0.05, -70, 30, 12])
_TILTS_RAD = ((0.45, 0), (0, 0.45), (-0.45, 0), (0, -0.45), (0.3, 0.3), (-0.3, 0.3), (0.3, -0.3))
_SHEET_PX_PER_MM = 3
_TOUCH_ERROR_MM = 0.05


def write_board_images(directory: Path) -> None:
    """A robot holds the board. Each image stores its pose, so they serve both lens and hand-eye calibration."""
    directory.mkdir()
    random = np.random.default_rng(0)
    rays = LENS.unproject(np.dstack(np.meshgrid(np.arange(LENS.width), np.arange(LENS.height))))
    sheet = cv2.GaussianBlur(BOARD.render(_SHEET_PX_PER_MM), (0, 0), 0.9)
    centred = rigid.make_transform(np.eye(3), -BOARD.points.mean(axis=0))
    positions = itertools.product((-75, 0, 75), (-115, -40, 40, 115))
    for number, ((y, x), tilt) in enumerate(zip(positions, itertools.cycle(_TILTS_RAD)), 1):
        camera_from_board = (
            rigid.from_vector([*tilt, random.uniform(-0.3, 0.3), x, y, random.uniform(480, 560)]) @ centred
        )
        on_board = rays @ np.linalg.inv(camera_from_board[:3, [0, 1, 3]]).T
        on_sheet = (on_board[..., :2] / on_board[..., 2:] + 1.5 * BOARD.square_mm) * _SHEET_PX_PER_MM - 0.5
        image = cv2.remap(sheet, on_sheet.astype(np.float32), None, cv2.INTER_LINEAR, borderValue=90)
        flange = CAMERA.mount_from_camera @ camera_from_board @ rigid.invert(_FLANGE_FROM_BOARD)
        save_sample(directory / f"{number}.png", _simulate_exposure(image, random), flange)


def write_touched_points(directory: Path) -> None:
    """Marks on the table, and the list of where the robot touched them."""
    directory.mkdir()
    random = np.random.default_rng(1)
    table, lines = np.full((LENS.height, LENS.width), 215, np.uint8), ["name,u,v,x,y,z"]
    for number, (v, u) in enumerate(itertools.product((70, 300, 530), (80, 290, 510, 720)), 1):
        cv2.circle(table, (u, v), 14, 20, 2, cv2.LINE_AA)
        cv2.drawMarker(table, (u, v), 20, cv2.MARKER_CROSS, 40)
        x, y = CAMERA.to_robot((u, v), 0)[:2] + random.normal(0, _TOUCH_ERROR_MM, 2)
        lines.append(f"P{number},{u},{v},{x:.2f},{y:.2f},0")
    write_image(directory / "table.png", _simulate_exposure(table, random))
    write_atomically(directory / "points.csv", "\n".join([*lines, ""]).encode())


def _simulate_exposure(image: Array, random: np.random.Generator) -> Array:
    noisy = 25 + 0.8 * cv2.GaussianBlur(image, (0, 0), 0.6) + random.normal(0, 1.5, image.shape)
    return np.asarray(noisy.clip(0, 255), np.uint8)
