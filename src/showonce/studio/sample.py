"""A project with something to try in every view. All its images are synthetic."""

from __future__ import annotations

import tempfile
from pathlib import Path

import cv2
import numpy as np

from showonce import demo
from showonce.errors import ShowOnceError
from showonce.find.part import teach
from showonce.geometry import Pose
from showonce.images import write_image
from showonce.studio.sample_calibration import write_board_images, write_touched_points

_VIDEO_SIZE = (800, 600)
_VIDEO_SCALE = 0.62
_VIDEO_FRAME_COUNT = 40


def ensure_sample_project(directory: Path) -> None:
    """An existing `directory` is not modified, since it may contain the user's work."""
    if directory.exists():
        return
    try:
        with tempfile.TemporaryDirectory(prefix=".showonce-", dir=directory.parent) as temporary_directory:
            _write_project(staging_directory := Path(temporary_directory, "sample"))
            staging_directory.rename(directory)
    except OSError as error:
        raise ShowOnceError(
            f"cannot create the sample project {directory}: {error.strerror}; name a directory"
        ) from error


def _write_project(directory: Path) -> None:
    demo.write_samples(directory / "pictures")
    for name in ("gear", "spanner"):
        teach(*demo.teach_picture(name), name=name).save(directory / f"{name}.part")
    scene = demo.generate_cluttered_scene([*demo.PARTS] * 2, seed=7)
    (directory / "still").mkdir()
    for number in range(1, 11):
        write_image(directory / "still" / f"{number}.jpg", demo.render_scene(scene[:6], seed=number))
    _write_video(directory / "moving-camera.avi")
    write_board_images(directory / "calibration-boards")
    write_touched_points(directory / "calibration-table")


def _write_video(path: Path) -> None:
    """The camera translates, rotates and approaches, and returns to its start."""
    scene = demo.generate_cluttered_scene([*demo.PARTS] * 2, _VIDEO_SIZE, seed=5, scale=_VIDEO_SCALE)
    centre = Pose(*(np.array(_VIDEO_SIZE) - 1) / 2)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, _VIDEO_SIZE)
    for number, phase in enumerate(np.linspace(0, 2 * np.pi, _VIDEO_FRAME_COUNT, endpoint=False)):
        camera_motion = Pose(30 * np.sin(phase), 14 * np.sin(2 * phase), 3 * np.sin(phase), 1.03 - 0.03 * np.cos(phase))
        moved = [part._replace(pose=centre @ camera_motion @ centre.inverse() @ part.pose) for part in scene]
        video.write(demo.render_scene(moved, _VIDEO_SIZE, seed=number))
    video.release()
