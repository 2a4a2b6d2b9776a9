"""Hand-eye sample collection. An image and its pose are one record, so a missed board cannot shift the pairing."""

from __future__ import annotations

import json
import re
import time
from pathlib import Path

from PIL import Image, PngImagePlugin

from showonce.calibration import rigid
from showonce.calibration.adjustment import HandEyeSample
from showonce.calibration.board import Board, BoardNotFound
from showonce.calibration.camera import validate_mount
from showonce.calibration.documents import check_header, make_header
from showonce.calibration.hand_eye import fit_hand_eye
from showonce.calibration.lens import Lens
from showonce.calibration.lens_fit import MAX_VIEWS
from showonce.calibration.report import Result
from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import ImageLike, list_images, read_image, to_grey
from showonce.storage import FilePath, map_read_errors, open_atomic

_TEXT_KEY = "showonce"


class Session:
    """Samples for one hand-eye calibration, saved in a timestamped subdirectory of `output_directory` if given."""

    def __init__(
        self, board: Board | str, mount: str, lens: Lens | None = None, output_directory: FilePath | None = None
    ) -> None:
        self.board = Board.parse(board) if isinstance(board, str) else board
        self.mount, self.lens = validate_mount(mount), lens
        self.sample_directory = (
            None
            if output_directory is None
            else _find_unused_path(Path(output_directory) / time.strftime("%Y-%m-%d-%H%M%S"))
        )
        self.samples: list[HandEyeSample] = []
        self.missed: list[str] = []

    def add(self, image: ImageLike, robot_from_flange: Array, name: str | None = None) -> int:
        """Return the sample count, or raise BoardNotFound, after which the session remains usable."""
        if len(self.samples) >= MAX_VIEWS:
            raise InputError(f"a calibration takes at most {MAX_VIEWS} samples; 30 varied ones are plenty")
        pose, pixels = rigid.validate_pose(robot_from_flange), read_image(image)
        default_name = f"sample-{len(self.samples) + len(self.missed) + 1:03}"
        name = name or default_name
        try:
            view = self.board.detect(pixels, name)
        except BoardNotFound:
            self.missed.append(name)
            raise
        if self.sample_directory:
            self.sample_directory.mkdir(parents=True, exist_ok=True)
            save_sample(self.sample_directory / f"{default_name}.png", pixels, pose)
        self.samples.append(HandEyeSample(view, pose))
        return len(self.samples)

    def solve(self) -> Result:
        """Fit the calibration. After an Underdetermined error, more samples can be added."""
        return fit_hand_eye(self.samples, self.board, self.mount, self.lens, self.missed)


def save_sample(path: FilePath, image: Array, robot_from_flange: Array) -> None:
    """Write a PNG with the pose in a text chunk."""
    text = PngImagePlugin.PngInfo()
    text.add_text(_TEXT_KEY, json.dumps({**make_header("sample"), "robot_from_flange": robot_from_flange.tolist()}))
    with open_atomic(path) as file:
        Image.fromarray(to_grey(image)).save(file, "PNG", pnginfo=text, compress_level=1)


def read_sample_pose(path: FilePath) -> Array:
    """Return the pose that `save_sample` stored in the image file."""
    with map_read_errors(path, "sample"), Image.open(path) as image:
        if _TEXT_KEY not in image.info:
            raise InputError("this image holds no robot pose; give the poses in a file, with --poses")
        return rigid.validate_pose(check_header(json.loads(image.info[_TEXT_KEY]), "sample")["robot_from_flange"])


def list_images_naturally(directory: Path) -> list[Path]:
    """List the images in `directory` in natural order: 2.png before 10.png."""
    if not directory.is_dir() or not (paths := list_images(directory)):
        raise InputError(f"{directory}: not a directory of images")
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.lower()))


def _find_unused_path(directory: Path) -> Path:
    while directory.exists():
        directory = directory.with_name(f"{directory.name}+")
    return directory
