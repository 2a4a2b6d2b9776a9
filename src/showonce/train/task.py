"""What a network must provide to be trained by the shared loop, and the settings of a run."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
from torch import Tensor, nn

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import list_images

Item = TypeVar("Item")
MAX_BATCH = 4096


class Task(Protocol):
    """A network, its self-labelled data and its loss. It must be picklable, for the processes that make batches."""

    @property
    def name(self) -> str:
        """Such as "dcn": the weights are written to `name`.onnx."""

    @property
    def settings(self) -> Mapping[str, str | int | float]:
        """Choices that a resumed run must repeat. They are also written into the ONNX file's metadata."""

    @property
    def inputs(self) -> Sequence[str]:
        """Names for the arguments of the network's `forward`, which are the first arrays of a batch."""

    @property
    def outputs(self) -> Sequence[str]:
        """Names for what `forward` returns."""

    def network(self) -> nn.Module:
        """A new, untrained network."""

    def batch(self, rng: np.random.Generator, size: int, unseen: bool) -> Sequence[Array]:
        """`size` pairs that depend on `rng` alone. `unseen` asks for scenes that are never trained on."""

    def score(self, network: nn.Module, batch: Sequence[Tensor]) -> tuple[Tensor, Mapping[str, float]]:
        """The loss, and figures to plot such as accuracies; each is a mean over the batch, or NaN if it has none."""


@dataclass(frozen=True)
class Schedule:
    """`batch` is per process. Validation and a checkpoint follow every `pairs / checks` pairs."""

    pairs: int
    batch: int = 64
    learning_rate: float = 0.004
    seed: int = 0
    checks: int = 40
    validation_pairs: int = 2048

    def __post_init__(self) -> None:
        if min(self.pairs, self.checks, self.validation_pairs) < 1 or self.seed < 0:
            raise InputError("the numbers of pairs and of checks must be at least 1, and the seed at least 0")
        if not 2 <= self.batch <= MAX_BATCH:
            raise InputError(f"a batch must hold from 2 to {MAX_BATCH} pairs, not {self.batch}")
        if not 0 < self.learning_rate <= 1:
            raise InputError(f"the learning rate must be above 0 and at most 1, not {self.learning_rate}")

    def get_learning_rate(self, seen: int) -> float:
        """Return the rate after `seen` pairs: a warm-up, a plateau, and linear decay over the last 60%."""
        warm_up = min(0.05 * self.pairs, 100 * self.batch)
        return self.learning_rate * min((seen + self.batch) / warm_up, 1, (1 - seen / self.pairs) / 0.6)


def list_training_images(directory: Path) -> list[Path]:
    """List the images in `directory`, which must be enough for both training and validation."""
    if not directory.is_dir():
        raise InputError(f"{directory}: not a directory; give a directory of images to train on")
    paths = list_images(directory)
    if len(paths) < 4:
        raise InputError(f"{directory}: training needs at least 4 images, and hundreds are better; found {len(paths)}")
    return paths


def split_scenes(scenes: Sequence[Item]) -> tuple[list[Item], list[Item]]:
    """Scenes to train on, and unseen ones to validate on: one in twelve and at least two, evenly spread."""
    count = max(2, len(scenes) // 12)
    unseen = {math.floor((n + 0.5) * len(scenes) / count) for n in range(count)}
    return [s for n, s in enumerate(scenes) if n not in unseen], [scenes[n] for n in sorted(unseen)]
