"""Simulated cameras, boards and robots, for which the true answer is known."""

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from showonce.calibration import Board, Calibration, Lens, rigid
from showonce.calibration.adjustment import HandEyeSample
from showonce.calibration.board import BoardView

LENS = Lens(1280, 960, 1800, 1801, 648, 471, (-0.15, 0.08, 0.0004, -0.0003))
SMALL_LENS = Lens(640, 480, 900, 900, 324, 236, (-0.15, 0.08))
BOARD = Board.parse("charuco:9x7:20")
STRAIGHT_DOWN = rigid.make_tool_down_pose(450, 20, 620, 90)
FIXED = Calibration(LENS, "fixed", STRAIGHT_DOWN)


def make_pose(x, y, z, rx=0, ry=0, rz=0):
    return rigid.make_transform(Rotation.from_euler("xyz", (rx, ry, rz), degrees=True).as_matrix(), (x, y, z))


WRIST = make_pose(60, -10, 35, 2, -1, 90)


def sample_board_poses(count, rng, tilt=25, board=BOARD, spin=40):
    """camera_from_board, spread over the view."""
    centred = rigid.make_transform(np.eye(3), -board.points.mean(0))
    return [
        make_pose(*rng.uniform((-110, -75, 520, -tilt, -tilt, -spin), (110, 75, 620, tilt, tilt, spin))) @ centred
        for _ in range(count)
    ]


def project_board(camera_from_board, rng, name="view", board=BOARD, noise_px=0.05, scale=1.0, lens=LENS):
    pixels = lens.project(rigid.apply(camera_from_board, board.points * scale))
    return BoardView(
        name, lens.size, np.arange(len(pixels)), board.points, pixels + rng.normal(0, noise_px, pixels.shape)
    )


def compute_flange_pose(camera_from_board, mount):
    if mount == "fixed":
        return STRAIGHT_DOWN @ camera_from_board @ rigid.invert(make_pose(-70, 30, 12, 1, 2, 3))
    return rigid.make_tool_down_pose(400, 50, 0, 10) @ rigid.invert(camera_from_board) @ rigid.invert(WRIST)


def generate_samples(mount, count=16, seed=0, robot_mm=0.0, board=BOARD, scale=1.0, **spread):
    rng = np.random.default_rng(seed)
    return [
        HandEyeSample(
            project_board(camera_from_board, rng, f"s{index}", board, scale=scale),
            compute_flange_pose(camera_from_board, mount)
            @ rigid.from_vector(rng.normal(0, robot_mm, 6) * (0.001, 0.001, 0.001, 1, 1, 1)),
        )
        for index, camera_from_board in enumerate(sample_board_poses(count, rng, board=board, **spread))
    ]


def compute_table_error_mm(calibration, z_mm=0.0, truth=FIXED, flange=None):
    """Return the largest pick error over the central 80% of the image."""
    pixels = np.mgrid[128:1153:128, 96:865:96].reshape(2, -1).T
    errors = calibration.to_robot(pixels, z_mm, flange) - truth.to_robot(pixels, z_mm, flange)
    return np.linalg.norm(errors, axis=1).max()


def render_board_image(board, camera_from_board, lens, seed=0, blur=0.7, noise=2.0):
    """Render the board through `lens`, supersampled three times per axis."""
    px_per_mm = 120 / board.square_mm
    coarse = np.stack(np.meshgrid(*(np.arange(side // 4) * 4 + 1.5 for side in lens.size)), -1)
    plane = lens.unproject(coarse) @ np.linalg.inv(camera_from_board[:3, [0, 1, 3]]).T
    source = ((plane[..., :2] / plane[..., 2:] + 1.5 * board.square_mm) * px_per_mm - 0.5).astype(np.float32)
    fine = cv2.resize(source, None, fx=12, fy=12, interpolation=cv2.INTER_LINEAR)
    sheet = cv2.GaussianBlur(board.render(px_per_mm), (0, 0), 0.8)
    drawn = cv2.remap(sheet, fine, None, cv2.INTER_LINEAR, borderValue=140)
    image = cv2.GaussianBlur(cv2.resize(drawn, lens.size, interpolation=cv2.INTER_AREA).astype(float), (0, 0), blur)
    return (25 + 0.8 * image + np.random.default_rng(seed).normal(0, noise, image.shape)).clip(0, 255).astype(np.uint8)


class MiscalibratedArm:
    """A six-axis arm whose joints are each a little off their zero, as after a rough mastering."""

    AXES, LINKS = "zyyxyx", [(0, 0, 400), (25, 0, 0), (0, 0, 560), (0, 0, 35), (515, 0, 0), (80, 0, 0)]

    def __init__(self, rng, offset_rad=0.002):
        self.offsets = rng.normal(0, offset_rad, 6)

    def compute_forward_kinematics(self, joints):
        flange = np.eye(4)
        for axis, link, angle in zip(self.AXES, self.LINKS, joints, strict=True):
            flange = flange @ rigid.from_vector([*(angle * np.eye(3)["xyz".index(axis)]), *link])
        return flange @ rigid.from_vector([0, np.pi / 2, 0, 0, 0, 0])

    def compute_true_pose(self, commanded):
        """Return the pose that the arm reaches for a commanded pose."""
        weights = (300, 300, 300, 1)
        fit = least_squares(
            lambda q: ((self.compute_forward_kinematics(q) - commanded) * weights).ravel(),
            [0, 0.2, 0.3, 0, 1, 0],
            method="lm",
        )
        assert fit.cost < 1e-6
        return self.compute_forward_kinematics(fit.x + self.offsets)
