"""The deep comparison network of Wen and Li (their Fig. 2), sized to train on a CPU."""

from __future__ import annotations

from collections import OrderedDict
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from showonce.nets.dcn_coding import CLASS_COUNT

Trunk = Literal["resnet18", "plain11"]

_BASE_CELLS = 16
_INQUIRY_CELLS = 8
_REGIONS = 16
_FEATURES = 32
_VOTES = 48
_STAGES = ((24, 24, 1), (24, 32, 2), (32, 48, 2), (48, 48, 1))  # channels in, channels out, stride
_LAST_CELLS = 4


def _build_convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _build_layer(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return _build_convolution(inputs, outputs, size, stride).append(nn.ReLU(inplace=True))


class Branch(nn.Module):
    """Two layers of 16 and 32 kernels, giving a feature vector of about unit length per cell."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        stride = 32 // cells
        self.first = nn.Conv2d(3, 16, 4, stride=2, padding=1)
        self.second = nn.Conv2d(16, _FEATURES, 4, stride=stride, padding=(4 - stride) // 2)

    def forward(self, view: Tensor) -> Tensor:
        features: Tensor = self.second(self.first(view).relu_())
        return features * ((features * features).sum(dim=1, keepdim=True) + 0.1).rsqrt()


class Correlation(nn.Module):
    """How well each of the inquiry's 4x4 regions matches, for 16x16 positions of its centre in the base.

    A sideways move puts one peak at the same position in all 16 channels. A move in depth
    spreads the peaks apart or draws them together.
    """

    pairing: Tensor

    def __init__(self) -> None:
        super().__init__()
        sizes = (2, 2, _BASE_CELLS, _BASE_CELLS, 4, 4)
        inner_y, inner_x, offset_y, offset_x, region_y, region_x = torch.meshgrid(
            *map(torch.arange, sizes), indexing="ij"
        )
        inquiry_y, inquiry_x = 2 * region_y + inner_y, 2 * region_x + inner_x
        base_y, base_x = 2 * inquiry_y + offset_y - 7, 2 * inquiry_x + offset_x - 7
        inside = (torch.minimum(base_y, base_x) >= 0) & (torch.maximum(base_y, base_x) < _BASE_CELLS)
        base_cell = torch.where(inside, base_y * _BASE_CELLS + base_x, _BASE_CELLS**2)
        pairing = base_cell * _INQUIRY_CELLS**2 + inquiry_y * _INQUIRY_CELLS + inquiry_x
        self.register_buffer("pairing", pairing.flatten(), persistent=False)

    def forward(self, base: Tensor, inquiry: Tensor) -> Tensor:
        # The added cell of zeros stands for everything outside the base.
        cells = functional.pad(base.flatten(2).transpose(1, 2), (0, 0, 0, 1))
        cosines = (cells @ inquiry.flatten(2)).flatten(1)
        paired = cosines.gather(1, self.pairing.expand(cosines.shape[0], -1))
        regions = paired.reshape(-1, 4, _BASE_CELLS**2 * _REGIONS).sum(dim=1)
        return regions.reshape(-1, _BASE_CELLS, _BASE_CELLS, _REGIONS).permute(0, 3, 1, 2)


def _build_depth_voting_kernels() -> Tensor:
    """(48, 16, 4, 4) kernels that each add the regions' peaks where one move in depth would put them.

    There are twelve depths at each of the four positions under a stride. They are only where training starts.
    """
    spread = torch.linspace(-0.2, 0.2, 12)[:, None, None] * torch.tensor([-6.0, -2, 2, 6])
    peak = (torch.tensor([1.0, 2])[:, None] + spread).clamp(0, 3)
    along = (1 - (torch.arange(4) - peak[..., None]).abs()).clamp(min=0)
    return torch.einsum("daru,dbsv->dabrsuv", along, along).reshape(_VOTES, _REGIONS, 4, 4)


class ResidualBlock(nn.Module):
    """The basic block of ResNet-18."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = _build_layer(inputs, outputs, 3, stride)
        self.second = _build_convolution(outputs, outputs, 3)
        keeps_shape = inputs == outputs and stride == 1
        self.skip = nn.Identity() if keeps_shape else _build_convolution(inputs, outputs, 1, stride)
        nn.init.constant_(self.second[1].get_parameter("weight"), 0.3)

    def forward(self, features: Tensor) -> Tensor:
        total: Tensor = self.second(self.first(features)) + self.skip(features)
        return total.relu_()


def _build_resnet18() -> nn.Sequential:
    stages = (
        nn.Sequential(ResidualBlock(inputs, outputs, stride), ResidualBlock(outputs, outputs, 1))
        for inputs, outputs, stride in _STAGES
    )
    return nn.Sequential(OrderedDict((f"stage{n}", stage) for n, stage in enumerate(stages, 1)))


def _build_plain_trunk() -> nn.Sequential:
    """Layers 5 to 11; the branches, the votes and the stem are the first four."""
    layers = []
    for inputs, outputs, stride in _STAGES:
        layers += [_build_layer(inputs, outputs, 3, stride), _build_layer(outputs, outputs, 3)]
    return nn.Sequential(OrderedDict((f"layer{n}", layer) for n, layer in enumerate(layers[:-1], 5)))


class ComparisonNetwork(nn.Module):
    """Two (N, 64, 64, 3) views in; (N, 3, CLASS_COUNT) move logits and (N,) same-scene logits out.

    `plain11` is the network of the paper's section IV: eleven layers and no skip connection.
    """

    def __init__(self, trunk: Trunk = "resnet18") -> None:
        super().__init__()
        self.skips = trunk == "resnet18"
        self.base = Branch(_BASE_CELLS)
        self.inquiry = Branch(_INQUIRY_CELLS)
        # The branches share nothing, but starting them equal makes the correlation mean something from the first step.
        self.inquiry.load_state_dict(self.base.state_dict())
        self.correlation = Correlation()
        self.votes = _build_layer(_REGIONS, _VOTES, 4, stride=2)
        self.votes[0].get_parameter("weight").data.add_(_build_depth_voting_kernels()).mul_(0.3)
        self.stem = _build_layer(2 * _FEATURES + _VOTES, _STAGES[0][0], 1)
        self.trunk = _build_resnet18() if self.skips else _build_plain_trunk()
        self.heads = nn.Linear(_LAST_CELLS * _STAGES[-1][1] + self.skips * _VOTES, 3 * CLASS_COUNT + 1)

    def forward(self, base: Tensor, inquiry: Tensor) -> tuple[Tensor, Tensor]:
        base = self.base(base.permute(0, 3, 1, 2))
        inquiry = self.inquiry(inquiry.permute(0, 3, 1, 2))
        votes = self.votes(self.correlation(base, inquiry))
        joined = torch.cat([functional.avg_pool2d(base, 2), inquiry, votes], dim=1)
        summary = self.trunk(self.stem(joined)).flatten(1)
        if self.skips:
            # Which depth got the highest vote, wherever it was. After 10,000 pairs, depth errors are a quarter of
            # those without this shortcut.
            peaks = functional.max_pool2d(votes, _INQUIRY_CELLS).flatten(1)
            summary = torch.cat([summary, 3 * (peaks - peaks.mean(dim=1, keepdim=True))], dim=1)
        logits = self.heads(summary)
        return logits[:, :-1].reshape(-1, 3, CLASS_COUNT), logits[:, -1]
