"""Feature maps of self-rotated objects, computed once and kept on disk: the backbone costs far more than SRL."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from rich.console import Console
from rich.progress import track

from showonce.geometry import Array
from showonce.images import read_image, to_bgr8
from showonce.nets.backbone import CHANNELS, load_backbone
from showonce.nets.srl import STAGE, WINDOW_CELLS
from showonce.storage import map_read_errors, open_atomic
from showonce.train.srl_scenes import generate_long_object, render_windows

ROTATED_VIEW_COUNT = 3
RECORD_DTYPE = np.dtype(
    [
        (
            "maps",
            np.float16,
            (1 + ROTATED_VIEW_COUNT, CHANNELS[STAGE], WINDOW_CELLS, WINDOW_CELLS),
        ),  # the first lies level
        ("angles", np.float32, 1 + ROTATED_VIEW_COUNT),
    ]
)
_VERSION = 1
_PHOTO_SIDE = 768
_MAX_PHOTOS = 1000


def build_feature_cache(image_paths: Sequence[Path], count: int, seed: int, cache_directory: Path) -> Path:
    """Return a file of `count` records, named by a hash of its inputs so that a resumed run reuses it."""
    image_paths = image_paths[:: -(-len(image_paths) // _MAX_PHOTOS)]
    cache_key = _VERSION, count, seed, [(path.name, path.stat().st_size) for path in image_paths]
    path = cache_directory / f"features-{hashlib.sha256(ascii(cache_key).encode()).hexdigest()[:12]}.npy"
    if path.exists():
        return path
    photos = [_load_photo(image_path) for image_path in image_paths]
    backbone, rng = load_backbone((STAGE,), threads=cv2.getNumThreads()), np.random.default_rng([seed, count])
    other = generate_long_object(rng, photos)
    cache_directory.mkdir(parents=True, exist_ok=True)
    with open_atomic(path) as file:
        header = {"descr": RECORD_DTYPE.descr, "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in track(range(count), "describing objects", console=Console(stderr=True), refresh_per_second=1):
            sprite = generate_long_object(rng, photos)
            angles = [rng.choice([0.0, 180.0]), *rng.uniform(-180, 180, ROTATED_VIEW_COUNT)]
            maps = [backbone(window)[0] for window in render_windows(rng, photos, sprite, other, angles)]
            file.write(np.array((maps, angles), RECORD_DTYPE).tobytes())
            other = sprite
    return path


def open_records(path: Path) -> Array:
    with map_read_errors(path, "features"):
        records: Array = np.load(path, mmap_mode="r")
    return records


def _load_photo(path: Path) -> Array:
    bgr = to_bgr8(read_image(path))
    scale = _PHOTO_SIDE / max(bgr.shape[:2])
    size = max(round(bgr.shape[1] * scale), 1), max(round(bgr.shape[0] * scale), 1)
    return bgr if scale >= 1 else cv2.resize(bgr, size, interpolation=cv2.INTER_AREA)
