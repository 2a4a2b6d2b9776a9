"""Self-rotation learning as a task for the shared training loop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.nets.srl import INPUT, METADATA, OUTPUTS, WINDOW_CELLS, crop_windows
from showonce.train.srl_features import ROTATED_VIEW_COUNT, build_feature_cache, open_records
from showonce.train.srl_network import SrlNetwork, joint_loss, rotation_size
from showonce.train.task import list_training_images, split_scenes

MAX_OBJECTS = 500_000
_JITTER_CELLS = 0.6  # with the half cell already in the images, about LTM's own error before refinement
_CHANNEL_DROPOUT = 0.05


class RotationTask:
    """Pairs of a level template and the same object rotated by a random angle.

    `rotate` is what is rotated: "pictures", or "features" as in the paper. Validation always rotates images, because
    that is what happens to a part on a table. The feature maps are kept in `cache_directory`.
    """

    name = METADATA["network"]
    inputs = (INPUT,)
    outputs = OUTPUTS

    def __init__(
        self, image_directory: Path, cache_directory: Path, objects: int, rotate: str = "pictures", seed: int = 0
    ) -> None:
        if rotate not in ("pictures", "features"):
            raise InputError(f"rotate must be pictures or features, not {rotate!r}")
        if not 1 <= objects <= MAX_OBJECTS:
            raise InputError(f"the number of objects must be from 1 to {MAX_OBJECTS}, not {objects}")
        training, unseen = split_scenes(list_training_images(image_directory))
        self._rotates_features = rotate == "features"
        self._training = build_feature_cache(training, objects, seed, cache_directory)
        self._unseen = build_feature_cache(unseen, max(objects // 20, 2), seed, cache_directory)
        self.settings = {"version": METADATA["version"], "rotate": rotate, "features": self._training.stem}

    def network(self) -> nn.Module:
        return SrlNetwork()

    def batch(self, rng: np.random.Generator, size: int, unseen: bool) -> Sequence[Array]:
        """Targets, their templates, and angles from -90 to 90. Neighbouring targets may share a template."""
        records = open_records(self._unseen if unseen else self._training)
        selected = records[rng.integers(len(records), size=-(-size // ROTATED_VIEW_COUNT))]
        maps = selected["maps"].astype(np.float32)
        templates, targets = maps[:, 0], np.concatenate(maps[:, 1:])[:size]
        angles = (selected["angles"][:, 1:].ravel()[:size] + 90) % 180 - 90
        if not unseen:
            if self._rotates_features:
                # The paper's pair: a map, and that map rotated. The direction stays that of the object on the table.
                rotations = rng.uniform(0, 90, size).astype(np.float32)
                templates = np.stack(
                    [_rotate_feature_map(target, rotation) for target, rotation in zip(targets, rotations, strict=True)]
                )
                angles = np.copysign(rotations, angles)
            targets *= rng.random((*targets.shape[:2], 1, 1)) > _CHANNEL_DROPOUT
        shifts = np.clip(rng.normal(0, _JITTER_CELLS, (size, 2)), -1.5, 1.5)
        return crop_windows(targets, shifts), crop_windows(templates), angles

    def score(self, network: nn.Module, batch: Sequence[Tensor]) -> tuple[Tensor, Mapping[str, float]]:
        targets, templates, angles = batch
        representations, directions = network(torch.cat([targets, templates]))
        count = len(targets)
        sharing = 1 if len(templates) == count else ROTATED_VIEW_COUNT
        level = representations[count:].repeat_interleave(sharing, dim=0)[:count]
        size, direction = rotation_size(level, representations[:count]), directions[:count]
        counter_clockwise = direction.argmax(dim=1) == 1
        predicted_deg = torch.rad2deg(size.detach()).clamp(max=90) * torch.where(counter_clockwise, 1, -1)
        return joint_loss(size, direction, angles), {
            "angle error, degrees": ((predicted_deg - angles + 90) % 180 - 90).abs().mean().item(),
            "right direction, %": 100 * (counter_clockwise == (angles > 0)).float().mean().item(),
        }


def _rotate_feature_map(features: Array, angle: float) -> Array:
    matrix = cv2.getRotationMatrix2D(((WINDOW_CELLS - 1) / 2,) * 2, float(angle), 1)
    cells = cv2.warpAffine(features.transpose(1, 2, 0), matrix, features.shape[1:], borderMode=cv2.BORDER_REPLICATE)
    return cells.transpose(2, 0, 1)
