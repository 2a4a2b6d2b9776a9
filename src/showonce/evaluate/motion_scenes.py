"""Pairs with known movement for the positioning paper's label sets: still, blended, and from a hand-held camera.

The base is 400 px square. An inquiry is a frame of 140 to 200 px, up to 100 px from its centre, enlarged to 400 px.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from showonce.geometry import Array, Pose
from showonce.nets.dcn_coding import LabelSet

BASE_PX = 400
_SHIFT_PX = 100
_SIDES_PX = (140, 200)
_MIN_FRAME, _MAX_FRAME = (-_SHIFT_PX, -_SHIFT_PX, _SIDES_PX[0]), (_SHIFT_PX, _SHIFT_PX, _SIDES_PX[1])
_NOISE_SIGMA = 2.0


@dataclass(frozen=True)
class _HandHeldParameters:
    """The standard deviations of the simulated hand-held camera's disturbances."""

    shake_px: float = 1.0  # on the labelled axis; in base pixels, so 2 to 3 px in the image
    drift_px: float = 6.0  # on the other two axes
    roll_deg: float = 1.5  # about the optical axis
    motion_blur_px: float = 2.0  # travel during one exposure, in base pixels
    light: float = 0.2  # of the logarithm of the brightness and of its slopes
    autocorrelation: float = 0.8  # of each disturbance between consecutive frames


_HAND_HELD = _HandHeldParameters()


class Pair(NamedTuple):
    """Two 8-bit BGR images, and the label of the movement between them."""

    base: Array
    image: Array
    label: int


def compute_label(labels: LabelSet, dx: float, scale: float) -> int:
    """The label nearest to a movement; it can lie outside the set."""
    offset_px = dx + _SHIFT_PX if labels.axis == "x" else BASE_PX / scale - _SIDES_PX[0]
    return round(offset_px / labels.step_px)


def crop_base(image: Array) -> Array:
    """The middle square of an 8-bit BGR image, at the base's size."""
    side = min(image.shape[:2])
    top, left = ((length - side) // 2 for length in image.shape[:2])
    method = cv2.INTER_AREA if side > BASE_PX else cv2.INTER_CUBIC
    return cv2.resize(image[top : top + side, left : left + side], (BASE_PX, BASE_PX), interpolation=method)


def generate_still_pairs(rng: np.random.Generator, scenes: Sequence[Array], labels: LabelSet) -> Iterator[Pair]:
    """Each label in turn, on a random scene, with the other two movements at random."""
    return _generate_static_pairs(rng, scenes, labels, blended=False)


def generate_blended_pairs(rng: np.random.Generator, scenes: Sequence[Array], labels: LabelSet) -> Iterator[Pair]:
    """Still pairs with another scene laid over the inquiry, by the paper's Eq. 6."""
    return _generate_static_pairs(rng, scenes, labels, blended=True)


def generate_hand_held_pairs(rng: np.random.Generator, scenes: Sequence[Array], labels: LabelSet) -> Iterator[Pair]:
    """Scene after scene, a camera carried from label to label, with shake, roll, blur and changing light."""
    sigmas = np.full(3, _HAND_HELD.drift_px)
    sigmas["xyz".index(labels.axis)] = _HAND_HELD.shake_px
    for scene in (scenes[n] for n in itertools.cycle(rng.permutation(len(scenes)))):
        base, nominal_frame = _add_noise(rng, scene), _sample_frame(rng)
        for label, disturbance in zip(range(labels.labels), _generate_disturbances(rng, 11), strict=False):
            frame = np.clip(
                _move_to_label(nominal_frame, labels, label) + disturbance[:3] * sigmas, _MIN_FRAME, _MAX_FRAME
            )
            blur_vector = np.append(rng.normal(0, _HAND_HELD.motion_blur_px, 2), 0)
            exposures = [
                _render_view(scene, frame + t * blur_vector, disturbance[3] * _HAND_HELD.roll_deg)
                for t in np.linspace(-0.5, 0.5, 5)
            ]
            image = cv2.GaussianBlur(sum(exposures[1:], exposures[0]) / 5, (0, 0), 0.5 + abs(disturbance[4]))
            true_label = compute_label(labels, frame[0], BASE_PX / frame[2])
            yield Pair(
                base, _add_noise(rng, image * _compute_light_gain(disturbance[5:] * _HAND_HELD.light)), true_label
            )


CONDITIONS: dict[str, Callable[[np.random.Generator, Sequence[Array], LabelSet], Iterator[Pair]]] = {
    "still": generate_still_pairs,
    "blended": generate_blended_pairs,
    "hand-held": generate_hand_held_pairs,
}


def _generate_static_pairs(
    rng: np.random.Generator, scenes: Sequence[Array], labels: LabelSet, blended: bool
) -> Iterator[Pair]:
    for label in itertools.cycle(range(labels.labels)):
        scene, other = (scenes[n] for n in rng.choice(len(scenes), 2, replace=False))
        image = _render_view(scene, _move_to_label(_sample_frame(rng), labels, label))
        if blended:
            image = rng.uniform(0.5, 1.2) * image + rng.uniform(0, 0.7) * other.astype(np.float32)
        yield Pair(_add_noise(rng, scene), _add_noise(rng, image), label)


def _sample_frame(rng: np.random.Generator) -> Array:
    """(dx, dy, side) in base pixels."""
    return rng.uniform(_MIN_FRAME, _MAX_FRAME)


def _move_to_label(frame: Array, labels: LabelSet, label: int) -> Array:
    dx, dy, side = frame
    offset_px = label * labels.step_px
    return np.array([offset_px - _SHIFT_PX, dy, side] if labels.axis == "x" else [dx, dy, _SIDES_PX[0] + offset_px])


def _render_view(scene: Array, frame: Array, roll_deg: float = 0.0) -> Array:
    centre = (BASE_PX - 1) / 2
    base_from_view = Pose(centre + frame[0], centre + frame[1], roll_deg, frame[2] / BASE_PX) @ Pose(-centre, -centre)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(scene, base_from_view.matrix, (BASE_PX, BASE_PX), flags=flags, borderMode=cv2.BORDER_REFLECT)
    return view.astype(np.float32)


def _generate_disturbances(rng: np.random.Generator, count: int) -> Iterator[Array]:
    """`count` slowly changing disturbances, each with a standard deviation of 1."""
    disturbance = rng.standard_normal(count)
    while True:
        yield disturbance
        disturbance = _HAND_HELD.autocorrelation * disturbance + np.sqrt(
            1 - _HAND_HELD.autocorrelation**2
        ) * rng.standard_normal(count)


def _compute_light_gain(terms: Array) -> Array:
    """A gain per pixel and channel, from a brightness, two slopes and a colour cast."""
    brightness, slope_x, slope_y, *cast = terms.astype(np.float32)
    ramp = np.linspace(-1, 1, BASE_PX, dtype=np.float32)
    return np.asarray(
        np.exp(brightness + slope_x * ramp + slope_y * ramp[:, None])[..., None] * np.exp(np.array(cast) / 3)
    )


def _add_noise(rng: np.random.Generator, image: Array) -> Array:
    noise = _NOISE_SIGMA * rng.standard_normal((BASE_PX, BASE_PX, 1), np.float32)
    return np.asarray(np.clip(image + noise + 0.5, 0, 255), np.uint8)
