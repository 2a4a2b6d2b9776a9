"""The comparison network's input and output encoding, shared by training and inference.

The network compares a frame cropped from the base with the inquiry image. Its output, a move, is `(x, y, z)`: the
inquiry's centre relative to the frame's centre, in frame widths and heights, and the natural logarithm of the inquiry's
size over the frame's (below 0: the camera came closer).
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

SIDE_PX = 64
CLASS_COUNT = 41
MAX_MOVE = np.array([0.34, 0.34, 0.3])
"""The largest move that the network is trained on."""

# Classes lie ten times closer at no movement than at the ends: a first pass needs range, and
# the passes on a re-cropped base need precision.
_STEPS = np.sinh(np.linspace(-3, 3, CLASS_COUNT)) / np.sinh(3)
CLASS_MOVES = (1.1 * MAX_MOVE[:, None] * _STEPS).astype(np.float32)
"""The move that each class stands for, shape (3, CLASS_COUNT)."""


class LabelSet(NamedTuple):
    """One of the paper's four models: `labels` positions `step_px` apart, sideways ("x") or in depth ("z")."""

    name: str
    axis: str
    labels: int
    step_px: int


LABEL_SETS = (
    LabelSet("x21", "x", 21, 10),
    LabelSet("x51", "x", 51, 4),
    LabelSet("z13", "z", 13, 5),
    LabelSet("z31", "z", 31, 2),
)

_CONTRAST_WINDOW = (13, 13)
_NOISE_GREY_LEVELS = 2.0
_CHANNEL_MEAN = np.full((1, 3), 1 / 3, np.float32)
_PEAK_CLASSES = 6


class FrameSampler:
    """The pyramid of an 8-bit BGR image, from which frames of any size are sampled with little aliasing."""

    def __init__(self, image: NDArray[np.uint8]) -> None:
        self.size = np.array(image.shape[1::-1], float)
        self._levels: list[cv2.typing.MatLike] = [image]
        while max(self._levels[-1].shape[:2]) > 2 * SIDE_PX:
            self._levels.append(cv2.pyrDown(self._levels[-1]))

    @cached_property
    def is_grey(self) -> bool:
        blue, green, red = cv2.split(self._levels[-1])
        return np.array_equal(blue, green) and np.array_equal(green, red)

    def sample(self, centre: NDArray[np.float64], sides: NDArray[np.float64]) -> NDArray[np.float32]:
        """Sample a frame at the network's input size. The columns of `sides` are its top and left edge vectors."""
        step = sides / SIDE_PX
        step_px = math.sqrt(abs(step[0, 0] * step[1, 1] - step[0, 1] * step[1, 0]))
        level = min(max(int(math.log2(step_px) - 0.1), 0), len(self._levels) - 1)
        warp = np.empty((2, 3))
        warp[:, :2] = step
        warp[:, 2] = centre - (step[:, 0] + step[:, 1]) * ((SIDE_PX - 1) / 2)
        view = cv2.warpAffine(
            self._levels[level],
            warp / 2**level,
            (SIDE_PX, SIDE_PX),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return view.astype(np.float32)


def normalise_contrast(view: NDArray[np.float32]) -> NDArray[np.float32]:
    """Remove local brightness and contrast from a BGR view in grey levels of 0 to 255."""
    high_pass = view - cv2.blur(view, _CONTRAST_WINDOW)
    energy = cv2.blur(cv2.transform(high_pass * high_pass, _CHANNEL_MEAN), _CONTRAST_WINDOW)
    gain = 1 / np.sqrt(energy + _NOISE_GREY_LEVELS**2)
    return np.asarray(high_pass * cv2.cvtColor(gain, cv2.COLOR_GRAY2BGR), np.float32)


def make_soft_labels(moves: NDArray[np.float32]) -> NDArray[np.float32]:
    """Spread each of (N, 3) moves over its nearest classes; shape (N, 3, CLASS_COUNT)."""
    classes = np.arange(CLASS_COUNT)
    class_positions = np.stack([np.interp(moves[:, k], CLASS_MOVES[k], classes) for k in range(3)], axis=1)
    weights = np.exp(-0.5 * ((classes - class_positions[..., None]) / 0.7) ** 2)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float32)


def decode_logits(logits: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Convert (N, 3, CLASS_COUNT) class outputs into (N, 3) moves and their standard deviations.

    A move is the mean near the likeliest class: finer than a class, and not biased by a secondary peak.
    """
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    near = weights * (abs(np.arange(CLASS_COUNT) - logits.argmax(axis=-1)[..., None]) <= _PEAK_CLASSES)
    moves = (near * CLASS_MOVES).sum(axis=-1) / near.sum(axis=-1)
    variances = (weights * (CLASS_MOVES - moves[..., None]) ** 2).sum(axis=-1) / weights.sum(axis=-1)
    return moves, np.sqrt(variances)
