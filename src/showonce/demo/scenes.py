"""Drawn parts on a table, as a camera would see them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from showonce.demo.parts import PARTS, SUPERSAMPLING, draw_part
from showonce.geometry import Array, Pose, Region
from showonce.images import write_image

SIZE = (1280, 960)
_TABLE_COLOUR = (196, 202, 205)
_MARGIN_PX = 8


class PlacedPart(NamedTuple):
    name: str
    pose: Pose  # frame from part
    mirrored: bool = False


def render_scene(
    placed: Iterable[PlacedPart], size: tuple[int, int] = SIZE, seed: int = 0, noise: float = 2.0
) -> Array:
    """Render a BGR frame with uneven light, lens blur and sensor noise."""
    rng = np.random.default_rng(seed)
    frame = cv2.merge([np.full(size[::-1], level, np.uint8) for level in _TABLE_COLOUR])
    for part in placed:
        _paint_part(frame, part)
    light = cv2.resize(rng.uniform(0.93, 1.05, (3, 3)).astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
    sensor_noise = noise * rng.standard_normal(size[::-1], np.float32)
    return cv2.merge([cv2.add(channel * light, sensor_noise, dtype=cv2.CV_8U) for channel in cv2.split(frame)])


def _paint_part(frame: Array, part: PlacedPart) -> None:
    sprite = draw_part(part.name)[:, ::-1] if part.mirrored else draw_part(part.name)
    frame_from_sprite = part.pose @ Pose(scale=1 / SUPERSAMPLING) @ Pose(*(1 - np.array(sprite.shape[::-1])) / 2)
    corners = frame_from_sprite.apply(Region(*cv2.boundingRect(sprite)).corners)
    left, top = np.maximum(corners.min(axis=0).astype(int) - 4, 0)
    right, bottom = np.minimum(corners.max(axis=0).astype(int) + 5, frame.shape[1::-1])
    if right <= left or bottom <= top:
        return
    fine_from_frame = Pose((0.5 - left) * SUPERSAMPLING - 0.5, (0.5 - top) * SUPERSAMPLING - 0.5, 0, SUPERSAMPLING)
    fine = cv2.warpAffine(
        sprite,
        (fine_from_frame @ frame_from_sprite).matrix,
        ((right - left) * SUPERSAMPLING, (bottom - top) * SUPERSAMPLING),
    )
    cover = cv2.resize(
        cv2.GaussianBlur(fine, (0, 0), 0.6 * SUPERSAMPLING),
        None,
        fx=1 / SUPERSAMPLING,
        fy=1 / SUPERSAMPLING,
        interpolation=cv2.INTER_AREA,
    )
    patch, opacity = frame[top:bottom, left:right], cover[..., None] / np.float32(255)
    patch[:] = patch * (1 - opacity) + opacity * np.array(PARTS[part.name][1], np.float32) + 0.5


def teach_picture(name: str, scale: float = 1.0, size: tuple[int, int] = (640, 480)) -> tuple[Array, Region]:
    """Return an image of the part alone, and a region centred on its origin, so a match's pose is the placed one."""
    sprite = draw_part(name)
    extent = np.abs(Region(*cv2.boundingRect(sprite)).corners - (np.array(sprite.shape[::-1]) - 1) / 2).max(axis=0)
    half_width, half_height = (int(side * scale / SUPERSAMPLING) + _MARGIN_PX for side in extent)
    region = Region(size[0] // 2 - half_width, size[1] // 2 - half_height, 2 * half_width, 2 * half_height)
    return render_scene([PlacedPart(name, Pose(*region.centre, 0, scale))], size, seed=1000), region


def generate_cluttered_scene(
    names: Sequence[str], size: tuple[int, int] = SIZE, seed: int = 0, scale: float = 1.0
) -> list[PlacedPart]:
    """Place the named parts on a jittered grid at random angles, omitting any beyond the cell count."""
    rng = np.random.default_rng(seed)
    columns, rows = (max(int(side / (315 * scale)), 1) for side in size)
    placed = []
    for name, cell in zip(names, rng.permutation(columns * rows).tolist(), strict=False):
        x, y = (np.array([cell % columns, cell // columns]) + 0.5) * size / (columns, rows) + rng.uniform(
            -8, 8, 2
        ) * scale
        placed.append(PlacedPart(name, Pose(float(x), float(y), rng.uniform(-180, 180), scale)))
    return placed


def write_samples(output_directory: str | os.PathLike[str]) -> list[PlacedPart]:
    """Save teach.png (a bracket), frame.png (brackets among other parts) and moved.png (after a camera move).

    Returns what lies in frame.png. One of its brackets is overturned, and must not be found.
    """
    output_directory = Path(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    placed = generate_cluttered_scene(
        ["bracket"] * 4 + ["spanner", "gear", "nut", "washer", "plate", "spanner", "gear"], seed=3
    )
    placed[3] = placed[3]._replace(mirrored=True)
    centre = Pose((SIZE[0] - 1) / 2, (SIZE[1] - 1) / 2)
    moved_from_frame = centre @ Pose(0, 0, 3.0, 1.04) @ Pose(-25.0, 12.0) @ centre.inverse()
    write_image(output_directory / "teach.png", teach_picture("bracket")[0])
    write_image(output_directory / "frame.png", render_scene(placed))
    write_image(
        output_directory / "moved.png",
        render_scene([p._replace(pose=moved_from_frame @ p.pose) for p in placed], seed=1),
    )
    return placed
