"""Table scenes composed from cut-out photographs, after the grasping paper's rotation data set."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from showonce.geometry import Pose
from showonce.images import list_images, read_image

WIDTH, HEIGHT = 1280, 960


def _resize_to_length(bgra, length):
    x, y, w, h = cv2.boundingRect(bgra[..., 3])
    scale = length / max(w, h)
    return cv2.resize(bgra[y : y + h, x : x + w], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _composite(table, bgra, pose):
    matrix = (pose @ Pose(-(bgra.shape[1] - 1) / 2, -(bgra.shape[0] - 1) / 2)).matrix
    moved = cv2.warpAffine(bgra, matrix, (WIDTH, HEIGHT))
    cover = moved[..., 3].astype(np.float32) / 255
    return cv2.blendLinear(table, np.ascontiguousarray(moved[..., :3]), 1 - cover, cover)


def generate_scenes(cutouts: Path, count: int, seed: int = 0, present: bool = True) -> Iterator[tuple]:
    """(teach image, region, frame, true pose): a long object at any angle among up to three others."""
    rng = np.random.default_rng(seed)
    objects = [_resize_to_length(read_image(path), 400) for path in list_images(cutouts)]
    long = [index for index, bgra in enumerate(objects) if max(bgra.shape[:2]) >= 1.6 * min(bgra.shape[:2])]
    grain = np.repeat(rng.normal(0, 2, (HEIGHT + 1, WIDTH, 1)).astype(np.float32), 3, axis=2)
    for _ in range(count):
        chosen, length = rng.choice(long), rng.uniform(220, 400)
        part = _resize_to_length(objects[chosen], length)
        table = np.full((HEIGHT, WIDTH, 3), rng.integers(160, 200), np.uint8)
        height, width = part.shape[:2]
        region = 395, 295, width + 10, height + 10
        teach = _composite(table, part, Pose(400 + (width - 1) / 2, 300 + (height - 1) / 2))
        positions = rng.permutation([(400, 260), (880, 260), (400, 700), (880, 700)]) + rng.uniform(-40, 40, (4, 2))
        true_pose, *poses = (Pose(x, y, rng.uniform(-180, 180)) for x, y in positions)
        frame = _composite(table, part, true_pose) if present else table
        others = rng.choice(np.delete(np.arange(len(objects)), chosen), rng.integers(4) if present else 3, False)
        for other, pose in zip(others, poses, strict=False):
            frame = _composite(frame, _resize_to_length(objects[other], length * rng.uniform(0.6, 1)), pose)
        yield cv2.add(teach, grain[1:], dtype=cv2.CV_8U), region, cv2.add(frame, grain[:-1], dtype=cv2.CV_8U), true_pose
