"""Fit the projection that `method="features"` applies to the backbone's channels. It needs no labels and no torch.

Run `python -m showonce.train.features_projection FOLDER OUT.zip`.

Each patch is rendered twice, warped, relit, blurred and on different backgrounds. The projection keeps the directions
with the largest variance between positions relative to the variance between a position's two views.
"""

from __future__ import annotations

import sys
from pathlib import Path

import cv2
import numpy as np
import scipy.linalg

from showonce.errors import InputError
from showonce.find.features import descriptors
from showonce.geometry import Array, Pose
from showonce.images import list_images, read_image, to_bgr8
from showonce.nets.backbone import load_backbone
from showonce.nets.views import ImageSampler
from showonce.storage import save_archive

_SIDE = 160
_CELLS = _SIDE // descriptors.CELL_PX
_SNR_EXPONENT = 0.25  # a direction's spread is its signal-to-noise ratio to this power; 0 would whiten


def _sample_patch(rng: np.random.Generator, samplers: list[ImageSampler]) -> Array:
    sampler = samplers[rng.integers(len(samplers))]
    x, y = rng.uniform(0.2, 0.8, 2) * (sampler.width, sampler.height)
    pose = Pose(x, y, rng.uniform(-180, 180) * (rng.random() < 0.4), 2 ** rng.uniform(-0.5, 1.5))
    return sampler.sample(pose @ Pose(-_SIDE / 2, -_SIDE / 2), _SIDE, _SIDE)


def _generate_smooth_noise(rng: np.random.Generator, deviation: float, channels: int) -> Array:
    knots = rng.normal(0, deviation, (5, 5, channels)).astype(np.float32)
    return cv2.resize(knots, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC).reshape(_SIDE, _SIDE, channels)


def _simulate_camera(rng: np.random.Generator, bgr: Array, downsampling: float, grey: bool) -> Array:
    """Under other light, perhaps shaken, by a camera with `downsampling` times fewer pixels a side."""
    gain = np.exp(_generate_smooth_noise(rng, 0.15, 1) + rng.normal(-0.05, 0.18) + rng.normal(0, 0.03, 3))
    light = 255 * (bgr / 255) ** np.exp(rng.normal(0, 0.15)) * gain
    light = light.mean(axis=2, keepdims=True).repeat(3, axis=2) if grey else light
    if rng.random() < 0.3:
        x, y = rng.integers(-5, 6, 2).tolist()
        streak = cv2.line(np.zeros((11, 11), np.float32), (5 - x, 5 - y), (5 + x, 5 + y), 1)
        light = cv2.filter2D(light, -1, streak / streak.sum())
    side = int(_SIDE / downsampling / rng.uniform(1, 1.3))
    sensed = cv2.resize(light, (side, side), interpolation=cv2.INTER_AREA)
    photo = np.clip(sensed + rng.normal(0, rng.uniform(0, 4), (side, side, 1)), 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        packed = cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))])[1]
        photo = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return np.asarray(cv2.resize(photo, (_SIDE, _SIDE)))


def _sample_backgrounds(rng: np.random.Generator, samplers: list[ImageSampler]) -> tuple[Array, Array]:
    first = _sample_patch(rng, samplers)
    if rng.random() < 0.25:
        first = np.full_like(first, rng.integers(30, 235))
    return first, np.roll(first, rng.integers(-30, 30, 2), (0, 1)) if rng.random() < 0.5 else _sample_patch(
        rng, samplers
    )


def _generate_view_pair(rng: np.random.Generator, samplers: list[ImageSampler]) -> tuple[Array, Array, Array, Array]:
    """Both views, then for each cell of the second: where it lies in the first, and whether it is on the object."""
    texture, shape = _sample_patch(rng, samplers), np.full((_SIDE, _SIDE), rng.random() < 0.25, np.uint8)
    for _ in range(4):
        cv2.ellipse(
            shape,
            (rng.uniform(50, 110, 2).tolist(), (rng.uniform(15, 80), rng.uniform(40, 120)), 180 * rng.random()),
            1,
            -1,
        )
    linear = Pose(0, 0, rng.normal(0, 10), np.exp(rng.normal(0, 0.12))).matrix[:, :2] + rng.normal(0, 0.07, (2, 2))
    grid = np.dstack(np.meshgrid(np.arange(_SIDE), np.arange(_SIDE))) - _SIDE / 2
    source = (grid @ linear.T + _SIDE / 2 + rng.uniform(-8, 8, 2) + _generate_smooth_noise(rng, 2.5, 2)).astype(
        np.float32
    )
    warped = [
        cv2.remap(plane, source[..., 0], source[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        for plane in (texture, shape)
    ]
    downsampling, grey = max(np.exp(rng.uniform(-0.5, 1.1)), 1), rng.random() < 0.15
    first, second = (
        _simulate_camera(rng, np.where(mask[..., None], colour, background), downsampling, grey)
        for (colour, mask), background in zip(
            [(texture, shape), warped], _sample_backgrounds(rng, samplers), strict=True
        )
    )
    step = descriptors.CELL_PX
    return first, second, np.rint(source[::step, ::step] / step).astype(int), warped[1][::step, ::step] > 0


def fit_projection(image_directory: Path, pairs: int = 2000, seed: int = 0) -> dict[str, Array]:
    samplers = [ImageSampler(to_bgr8(read_image(path))) for path in list_images(image_directory)]
    if not samplers:
        raise InputError(f"{image_directory} holds no images")
    rng, backbone = np.random.default_rng(seed), load_backbone(descriptors.STAGES, threads=1)
    samples, changes = [], []
    for _ in range(pairs):
        *views, source, on_object = _generate_view_pair(rng, samplers)
        planes = (descriptors.compute_raw_planes(backbone, view) for view in views)
        first, second = (
            np.concatenate([fine, descriptors.upsample_planes(deep, _CELLS, _CELLS)]) for fine, deep in planes
        )
        usable = np.argwhere((on_object & ((source >= 2) & (source < _CELLS - 1)).all(axis=2))[2:-1, 2:-1]) + 2
        rows, columns = rng.permutation(usable)[:40].T
        samples.append(first[:, source[rows, columns, 1], source[rows, columns, 0]])
        changes.append(samples[-1] - second[:, rows, columns])
    all_samples = np.hstack(samples)
    ratios, directions = scipy.linalg.eigh(np.cov(all_samples), np.cov(np.hstack(changes)) / 2)
    matrix = (directions * ratios ** (_SNR_EXPONENT - 0.5)).T[::-1][: descriptors.DIMENSIONS]
    return {"matrix": matrix.astype(np.float32), "offset": (-matrix @ all_samples.mean(axis=1)).astype(np.float32)}


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    fitted = fit_projection(Path(sys.argv[1]))
    save_archive(sys.argv[2], descriptors.PROJECTION_KIND, descriptors.PROJECTION_VERSION, {}, fitted)
