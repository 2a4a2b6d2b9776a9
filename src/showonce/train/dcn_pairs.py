"""Self-labelled training pairs: two frames cropped from one image (Eq. 5), then augmented (Eq. 6)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from showonce.nets.dcn_coding import MAX_MOVE, SIDE_PX, FrameSampler, normalise_contrast

View = NDArray[np.float32]

UNRELATED_FRACTION = 0.14
_MIN_FRAME_PX = 64
_BANK_SIZE = 256


class Pairs(NamedTuple):
    """A batch. `moves` means nothing where `same_scene` is 0."""

    base: NDArray[np.float32]
    inquiry: NDArray[np.float32]
    moves: NDArray[np.float32]
    same_scene: NDArray[np.float32]


class Frame(NamedTuple):
    """A cropping frame: its centre in an image, and the vectors along its top and left sides."""

    image_index: int
    centre: NDArray[np.float64]
    sides: NDArray[np.float64]

    def moved(self, move: Sequence[float], roll_rad: float = 0.0) -> Frame:
        """Eq. 5: shift by beta D and gamma E and resize by alpha d, with steps of any size."""
        x, y, z = move
        cos, sin = math.exp(z) * math.cos(roll_rad), math.exp(z) * math.sin(roll_rad)
        rotation = np.array([[cos, -sin], [sin, cos]])
        return Frame(self.image_index, self.centre + self.sides @ (x, y), rotation @ self.sides)


def blend(view: View, other: View, mu: float, rho: float) -> View:
    """Eq. 6: another image laid over the view, as reflections and uneven light would be."""
    return np.asarray(cv2.addWeighted(other, mu, view, rho, 0), np.float32)


class PairGenerator:
    """Makes pairs on the fly from 8-bit BGR images. All three movements vary in every pair."""

    def __init__(self, images: Sequence[NDArray[np.uint8]]) -> None:
        self._scenes = [FrameSampler(image) for image in images]
        # Drawing fresh noise and light for each view would cost more than all the rest.
        rng = np.random.default_rng(0)
        self._noise = rng.standard_normal((_BANK_SIZE, SIDE_PX, SIDE_PX, 3), np.float32)
        self._noise[::2] = self._noise[::2, ..., :1]
        self._lights = [_generate_light_gain(rng) for _ in range(_BANK_SIZE)]

    def generate(self, rng: np.random.Generator, count: int, *, augment: bool = True) -> Pairs:
        """Make `count` pairs; `augment=False` leaves out blending, light, blur, roll and noise."""
        views = np.empty((2, count, SIDE_PX, SIDE_PX, 3), np.float32)
        same_scene = rng.random(count) >= UNRELATED_FRACTION
        # Half the moves are a first pass's, and half the remainders that later passes meet.
        size = np.minimum(1, 0.05 ** rng.uniform(-0.9, 1, (count, 1)))
        moves = rng.uniform(-1, 1, (count, 3)) * MAX_MOVE * size
        for n in range(count):
            frame = self._sample_frame(rng)
            roll_rad = rng.normal(0, 0.03) if augment and rng.random() < 0.3 else 0.0
            moved = frame.moved(moves[n], roll_rad) if same_scene[n] else self._sample_unrelated_frame(rng, frame)
            pair = [self.sample_view(frame), self.sample_view(moved)]
            if augment:
                pair = self._augment(rng, pair)
            views[0, n], views[1, n] = map(normalise_contrast, pair)
        return Pairs(views[0], views[1], moves.astype(np.float32), same_scene.astype(np.float32))

    def sample_view(self, frame: Frame) -> View:
        return self._scenes[frame.image_index].sample(frame.centre, frame.sides)

    def _sample_frame(self, rng: np.random.Generator) -> Frame:
        pick, size, shape, quarter, tilt, mirror, x, y = rng.random(8).tolist()
        image_index = int(pick * len(self._scenes))
        width, height = self._scenes[image_index].size
        largest_px = 0.6 * min(height, width)
        side_px = largest_px * min(1, _MIN_FRAME_PX / largest_px) ** size
        stretch = 1.3 ** (2 * shape - 1)
        angle = math.pi / 2 * (int(4 * quarter) + max(0, 4 * tilt - 3))
        width_px, height_px = side_px * stretch * (1 if mirror < 0.5 else -1), side_px / stretch
        cos, sin = math.cos(angle), math.sin(angle)
        margin = 0.75 * side_px
        centre = np.array([margin + x * (width - 2 * margin), margin + y * (height - 2 * margin)])
        return Frame(
            image_index, centre, np.array([[width_px * cos, -height_px * sin], [width_px * sin, height_px * cos]])
        )

    def _sample_unrelated_frame(self, rng: np.random.Generator, frame: Frame) -> Frame:
        """Return a frame of another image or, harder, one of this image beyond MAX_MOVE."""
        if rng.random() < 0.3:
            return self._sample_frame(rng)
        width, height = self._scenes[frame.image_index].size
        move = [rng.uniform(0.5, 1.0), rng.uniform(-0.6, 0.6), rng.uniform(-0.3, 0.3)]
        if rng.random() < 0.5:
            move[:2] = move[1::-1]
        if (frame.sides @ move[:2]) @ (frame.centre - (width / 2, height / 2)) > 0:
            move[:2] = -move[0], -move[1]  # towards the middle, so that the frame stays inside the image
        return frame.moved(move)

    def _augment(self, rng: np.random.Generator, pair: list[View]) -> list[View]:
        grey, faint, blended, lit, blurred, covered = rng.random(6).tolist()
        # Measuring also runs a pair the other way round, so the base is sometimes the augmented view.
        order = 1 if rng.random() < 0.65 else -1
        clean, augmented = pair[::order]
        if blended < 0.25:
            other = self.sample_view(self._sample_frame(rng))
            augmented = blend(augmented, other, mu=rng.uniform(0, 0.7), rho=rng.uniform(0.5, 1.2))
        if lit < 0.25:
            augmented = augmented * self._lights[rng.integers(_BANK_SIZE)]
        if covered < 0.08:
            x, y, width, height = rng.integers((0, 0, 12, 12), (48, 48, 34, 34))
            patch = np.s_[y : y + height, x : x + width]
            augmented[patch] = self.sample_view(self._sample_frame(rng))[patch]
        if blurred < 0.25:
            sigma_x, sigma_y = rng.uniform(0.3, 1.3, 2)
            augmented = np.asarray(cv2.GaussianBlur(augmented, (5, 5), sigma_x, sigmaY=sigma_y), np.float32)
        pair = [clean, np.minimum(augmented, 255)]
        if grey < 0.15:
            pair = [np.repeat(view[..., 1:2], 3, axis=2) for view in pair]
        contrast = min(1.0, 0.2 + 3 * faint)
        pair = [
            blend(view, self._noise[rng.integers(_BANK_SIZE)], mu=0.2 * 10 ** rng.random(), rho=contrast)
            for view in pair
        ]
        return pair[::order]


def _generate_light_gain(rng: np.random.Generator) -> View:
    """A gain per pixel and channel: a smooth field, a colour cast and perhaps a shadow's edge."""
    field = cv2.resize(rng.normal(0, 0.3, (3, 3)), (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_CUBIC)
    if rng.random() < 0.5:
        y, x = np.mgrid[:SIDE_PX, :SIDE_PX] - rng.uniform(0, SIDE_PX, (2, 1, 1))
        angle = rng.uniform(0, 2 * np.pi)
        depth_px = x * np.cos(angle) + y * np.sin(angle)
        field = field - rng.uniform(0.1, 0.5) * np.tanh(depth_px / rng.uniform(0.5, 6))
    return np.asarray(np.exp(field[..., None] + rng.normal(-0.1, 0.1, 3)), np.float32)
