"""The verifier's networks as a task for the shared training loop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import read_image, to_bgr8
from showonce.train.export import Graph
from showonce.train.task import list_training_images, split_scenes
from showonce.train.verifier.export import list_graphs
from showonce.train.verifier.networks import VerifierNetworks
from showonce.train.verifier.objective import compute_loss
from showonce.train.verifier.specimens import Specimens, sample_specimens

MAX_IMAGES = 5000
_MAX_SIDE_PX, _MIN_SIDE_PX = 512, 16


class VerifierTask:
    """A pair is one generated part in four views. The directory's images serve only as textures and backgrounds."""

    name = "verifier"
    inputs = outputs = ()  # each graph of `list_graphs` has its own

    def __init__(self, directory: Path) -> None:
        paths = list_training_images(directory)
        if len(paths) > MAX_IMAGES:
            raise InputError(f"{directory}: images are held in memory, so at most {MAX_IMAGES}; found {len(paths)}")
        self.settings = {"images": len(paths)}
        self._training, self._unseen = ([_load_texture(path) for path in part] for part in split_scenes(paths))

    def network(self) -> nn.Module:
        network: nn.Module = VerifierNetworks().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network

    def batch(self, rng: np.random.Generator, size: int, unseen: bool) -> Sequence[Array]:
        return sample_specimens(rng, size, self._unseen if unseen else self._training)

    def score(self, network: nn.Module, batch: Sequence[Tensor]) -> tuple[Tensor, Mapping[str, float]]:
        specimens = Specimens(*batch)
        generator = torch.Generator(specimens.seed.device).manual_seed(int(specimens.seed[0]))
        loss, figures = compute_loss(cast(VerifierNetworks, network), specimens, generator)
        return loss, dict(zip(figures, torch.stack(list(figures.values())).tolist(), strict=True))

    def list_graphs(self, network: nn.Module) -> Sequence[Graph]:
        return list_graphs(cast(VerifierNetworks, network))


def _load_texture(path: Path) -> Array:
    grey = cv2.cvtColor(to_bgr8(read_image(path)), cv2.COLOR_BGR2GRAY)
    zoom = min(_MAX_SIDE_PX / max(grey.shape), 1.0)
    if min(grey.shape) * zoom < _MIN_SIDE_PX:
        raise InputError(f"{path}: the image is too narrow to serve as a texture; move it out of the directory")
    return cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
