"""Calibration on real images, beside OpenCV's hand-eye solver.

python benchmarks/calibration.py DATA    # the directory that holds sony-chessboard/ and kuka-wrist/
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from showonce.calibration import Board, PoseFormat, Session, calibrate_lens, read_poses, rigid
from showonce.calibration.lens_fit import estimate_board_pose, estimate_initial_lens
from showonce.calibration.session import list_images_naturally


def benchmark_lens(directory):
    started = time.process_time()
    report = calibrate_lens(((p.name, p) for p in list_images_naturally(directory)), Board.parse("chessboard:4x6:30"))
    print(f"fx {report.lens.fx:.2f}, held out {report.error:.2f} px, {time.process_time() - started:.1f} s")


def benchmark_hand_eye(directory):
    started, session, image_paths = (
        time.process_time(),
        Session("chessboard:28x17:20", "wrist"),
        list_images_naturally(directory),
    )
    poses = read_poses(directory / "RobotPosesVec.txt", PoseFormat.MATRIX_METRES, image_paths)
    for image_path, pose in zip(image_paths, poses, strict=True):
        session.add(image_path, pose)
    result = session.solve()
    print(f"held out: error_mm {result.error_mm:.2f}, {result.figures}, {time.process_time() - started:.1f} s")

    views = [sample.view for sample in session.samples]
    opencv_lens = estimate_initial_lens(views, 0)
    boards = [estimate_board_pose(opencv_lens, view) for view in views]
    parts = [
        [pose[:3, columns].copy() for pose in transforms] for transforms in (poses, boards) for columns in (slice(3), 3)
    ]
    park = rigid.make_transform(*cv2.calibrateHandEye(*parts, method=cv2.CALIB_HAND_EYE_PARK))
    for name, camera in {
        "showonce": result.calibration,
        "showonce without arm_error": replace(result.calibration, arm_error=None),
        "OpenCV, Park": replace(result.calibration, arm_error=None, lens=opencv_lens, mount_from_camera=park),
    }.items():
        robot_from_boards = [
            camera.robot_from_camera(f) @ estimate_board_pose(camera.lens, v) for f, v in zip(poses, views, strict=True)
        ]
        centres = np.array([rigid.apply(pose, session.board.points.mean(0)) for pose in robot_from_boards])
        errors_mm = np.linalg.norm(centres - centres.mean(0), axis=1)
        print(
            f"{name}: the board's centre scatters by {np.sqrt(np.mean(errors_mm**2)):.2f} mm RMS, "
            f"{errors_mm.mean():.2f} mean"
        )


if __name__ == "__main__":
    benchmark_lens(Path(sys.argv[1]) / "sony-chessboard")
    benchmark_hand_eye(Path(sys.argv[1]) / "kuka-wrist")
