"""The comparison network as a task for the shared training loop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import read_image, to_bgr8
from showonce.nets.dcn_coding import LABEL_SETS, SIDE_PX, decode_logits, make_soft_labels
from showonce.train.dcn_network import ComparisonNetwork, Trunk
from showonce.train.dcn_pairs import PairGenerator
from showonce.train.task import list_training_images, split_scenes

MAX_IMAGE_COUNT = 5000
_LONGEST_SIDE_PX = 768
_TYPICAL_FRAME_PX = 170  # the label sets' frames are 140 to 200 px
_SAME_SCENE_WEIGHT = 3.0


class ComparisonTask:
    """Learns from any directory of images; one in twelve is kept for validation."""

    name = "dcn"
    inputs = ("base", "inquiry")
    outputs = ("moves", "same_scene")

    def __init__(self, image_directory: Path, trunk: Trunk = "resnet18") -> None:
        paths = list_training_images(image_directory)
        if len(paths) > MAX_IMAGE_COUNT:
            raise InputError(
                f"{image_directory}: images are held in memory, so at most {MAX_IMAGE_COUNT}; found {len(paths)}"
            )
        self._trunk = trunk
        self.settings = {"trunk": trunk, "pictures": len(paths)}
        self._training, self._unseen = (PairGenerator([_load_scene(p) for p in split]) for split in split_scenes(paths))

    def network(self) -> nn.Module:
        network: nn.Module = ComparisonNetwork(self._trunk).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network

    def batch(self, rng: np.random.Generator, size: int, unseen: bool) -> Sequence[Array]:
        pairs = (self._unseen if unseen else self._training).generate(rng, size)
        return (*pairs, make_soft_labels(pairs.moves))

    def score(self, network: nn.Module, batch: Sequence[Tensor]) -> tuple[Tensor, Mapping[str, float]]:
        """Eq. 3 for each of the three heads, plus the same-scene head's. The accuracies are those of one pass."""
        base, inquiry, moves, same_scene, labels = batch
        logits, same_scene_logits = network(base, inquiry)
        cross_entropy = -(labels * logits.log_softmax(dim=-1)).sum(dim=(1, 2))
        loss = (cross_entropy * same_scene).sum() / same_scene.sum().clamp(min=1)
        loss = loss + _SAME_SCENE_WEIGHT * functional.binary_cross_entropy_with_logits(same_scene_logits, same_scene)

        metrics = {"same scene %": 100 * ((same_scene_logits > 0) == same_scene.bool()).float().mean().item()}
        predicted_moves, _ = decode_logits(logits.detach().cpu().numpy())
        errors = abs(predicted_moves - moves.cpu().numpy())[same_scene.bool().cpu().numpy()]
        for name, axis, _, step_px in LABEL_SETS if len(errors) else ():
            metrics[f"{name} %"] = 100 * np.mean(_TYPICAL_FRAME_PX * errors[:, "xyz".index(axis)] < step_px / 2)
        return loss, metrics


def _load_scene(path: Path) -> Array:
    image = to_bgr8(read_image(path))
    scale = max(_LONGEST_SIDE_PX / max(image.shape), SIDE_PX / min(image.shape[:2]))
    if min(image.shape[:2]) < SIDE_PX:
        raise InputError(
            f"{path}: an image to train on needs at least {SIDE_PX} px a side; move it out of the directory"
        )
    return image if scale >= 1 else cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
