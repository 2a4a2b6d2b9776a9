"""The SRL network and its loss."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from showonce.nets.backbone import CHANNELS
from showonce.nets.srl import CROP_SIDE, STAGE

REPRESENTATION = 8
ANGLE_WEIGHT = 4.0  # Eq. 10's lambda 1, for radians; the paper gives no values
DIRECTION_WEIGHT = 1.0


def _build_layer(channels_in: int, channels_out: int, side: int = 3, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(channels_in, channels_out, side, stride, (side - 1) // 2, bias=False)
    return [convolution, nn.BatchNorm2d(channels_out), nn.ReLU(inplace=True)]


def _build_head(outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(64 * (CROP_SIDE // 8) ** 2, 96), nn.ReLU(inplace=True), nn.Linear(96, outputs))


class SrlNetwork(nn.Module):
    """One branch. Both crops of a pair pass through this same module, which is what makes it Siamese."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            *_build_layer(CHANNELS[STAGE], 32, 2, 2),
            nn.MaxPool2d(2),
            *_build_layer(32, 48),
            *_build_layer(48, 64),
            nn.MaxPool2d(2),
            nn.Flatten(),
        )
        self.representation = _build_head(REPRESENTATION)
        self.direction = _build_head(2)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        pooled = self.trunk(crops)
        return self.representation(pooled), self.direction(pooled)


def rotation_size(template: Tensor, target: Tensor) -> Tensor:
    """Eq. 8, in radians. The cosine is kept from 1, where arccos has no gradient."""
    return torch.acos(functional.cosine_similarity(template, target, dim=-1).clamp(-1 + 1e-5, 1 - 1e-5))


def joint_loss(size: Tensor, direction: Tensor, angle_deg: Tensor) -> Tensor:
    """Eq. 10, for true angles from -90 to 90: squared error of the size, and cross-entropy of the direction."""
    angle_loss = functional.mse_loss(size, angle_deg.abs() * (math.pi / 180))
    return ANGLE_WEIGHT * angle_loss + DIRECTION_WEIGHT * functional.cross_entropy(direction, (angle_deg > 0).long())
