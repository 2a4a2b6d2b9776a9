"""The verifier's networks. A template half runs once at teach time, and a frame half for each search."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from showonce.nets.verifier_geometry import ALIGNER_PX, CLASSIFIER_PX, LOCATOR_STRIDE

_MIN_CONTRAST = 1.5 / 255  # standardization does not amplify a crop with less contrast than this
_LOCATOR_CHANNELS = 16


def _make_convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _standardize(image: Tensor) -> Tensor:
    return functional.instance_norm(image, eps=_MIN_CONTRAST**2)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = _make_convolution(channels, channels)[:2]

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.body(features))


class Segmenter(nn.Module):
    """A U-Net from a crop and the mask of the taught region to the logits of the part's pixels."""

    def __init__(self, widths: Sequence[int] = (16, 32, 48, 64, 64)) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_make_convolution(before, after, 4, 2), _Residual(after) if index else nn.Identity())
            for index, (before, after) in enumerate(pairwise([3, *widths]))
        )
        self.context = nn.Linear(widths[-1], widths[-1])
        upward = list(pairwise(reversed(widths)))
        self.reduce = nn.ModuleList(_make_convolution(before, after, 1) for before, after in upward)
        self.up = nn.ModuleList(_Residual(after) for _, after in upward)
        self.head = nn.Conv2d(widths[0], 4, 1)

    def forward(self, image: Tensor, region_mask: Tensor) -> Tensor:
        image, outside = _standardize(image), 1 - region_mask
        contrast = image - (image * outside).sum((2, 3), True) / (outside.sum((2, 3), True) + 1)
        features, skips = torch.cat([contrast, contrast.abs(), region_mask - outside], 1), []
        for stage in self.down:
            skips.append(features := stage(features))
        features = skips.pop() + self.context(features.mean((2, 3)))[..., None, None]
        for reduce, merge in zip(self.reduce, self.up, strict=True):
            features = merge(skips.pop() + functional.interpolate(reduce(features), scale_factor=2.0))
        return functional.pixel_shuffle(2 * self.head(features), 2)


class _TemplateContext(nn.Module):
    """Per-cell values from the taught features and the part's mask, such as how much each cell counts."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_make_convolution(inputs + 1, 24), nn.Conv2d(24, outputs, 1))

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        output: Tensor = self.body(torch.cat([features, 4 * functional.avg_pool2d(mask, 4) - 2], 1))
        return output


class Locator(nn.Module):
    """Unit feature vectors of a frame, and a kernel whose correlation with them is the logit of the part's presence."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, 16, 6, 2, bias=False)
        self.second = nn.Conv2d(16, 24, 4, 2, 1, bias=False)
        self.rest = nn.Sequential(_Residual(24), _make_convolution(24, _LOCATOR_CHANNELS)[:2])
        self.context = _TemplateContext(_LOCATOR_CHANNELS, _LOCATOR_CHANNELS + 3)

    def forward(self, image: Tensor) -> Tensor:
        # Without biases the first layers are linear in contrast, so dividing by their energy removes it.
        weight = 20 * (self.first.weight - self.first.weight.mean((2, 3), True))
        edges = functional.conv2d(functional.pad(image - 0.5, (2, 2, 2, 2), "replicate"), weight, stride=2)
        features = self.second(edges.relu()).relu()
        energy = functional.avg_pool2d(features.square().mean(1, True), 3, 1, 1)
        features = self.rest(features * (energy + 1e-4).rsqrt())
        output: Tensor = features * (features.square().sum(1, True) + 1).rsqrt()
        return output

    def encode_template(self, image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the kernel, which is zero away from the mask, and its bias."""
        features = self(image)
        offset, weight, gain, bias = torch.split(self.context(4 * features, mask), [_LOCATOR_CHANNELS, 1, 1, 1], 1)
        weight = weight.sigmoid() * functional.max_pool2d(mask, 2 * LOCATOR_STRIDE, LOCATOR_STRIDE, LOCATOR_STRIDE // 2)
        weight = weight / (weight.sum((2, 3), True) + 1e-3)
        gain = 16 * (1 + 0.5 * (weight * gain).sum((2, 3), True).tanh())
        threshold = 0.45 + 0.2 * (weight * bias).sum((2, 3), True)
        return gain * weight * (features + 0.1 * offset), -(gain * threshold).flatten()


class Comparator(nn.Module):
    """Compares a crop of a frame with the taught crop. `nets/verifier.py` describes the outputs."""

    def __init__(self, side_px: int, fine: int, middle: int, coarse: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(_make_convolution(1, 16, 4, 2), _make_convolution(16, fine, 4, 2), _Residual(fine))
        self.context = _TemplateContext(fine, 32)
        self.fusion = _make_convolution(4 * fine, 32, 1)[:2]
        self.middle = nn.Sequential(_make_convolution(32, middle, 4, 2), _Residual(middle))
        self.coarse = nn.Sequential(_make_convolution(middle, coarse, 3, 2), _Residual(coarse))
        self.maps = nn.Conv2d(middle, 4, 1)  # difference; and occlusion and displacement, which only training uses
        self.hidden = nn.Sequential(nn.Linear(4 * (middle + coarse), 96), nn.BatchNorm1d(96), nn.ReLU())
        self.head = nn.Linear(96, 13)
        self.shortcut = nn.Linear(3 * middle, 13, bias=False)
        self.middle_basis = nn.Buffer(_make_moment_basis(side_px // 8), persistent=False)
        self.coarse_basis = nn.Buffer(_make_moment_basis(side_px // 16), persistent=False)

    def encode_template(self, image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the taught features, their derivatives in x and y, and the bias of the fusion."""
        taught = self.encoder(_standardize(image))
        padded = functional.pad(taught, (1, 1, 1, 1), "replicate")
        slopes = [padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]]
        return taught, 0.5 * torch.cat(slopes, 1), self.context(taught, mask)

    def forward(self, image: Tensor, taught: Tensor, slopes: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        seen = self.encoder(_standardize(image))
        difference = seen - taught
        # The difference times the derivative is a displacement's numerator, as in Lucas and Kanade's method.
        evidence = torch.cat([seen, difference.abs(), torch.cat([difference, difference], 1) * slopes], 1)
        middle = self.middle((self.fusion(evidence) + bias).relu())
        pooled = []
        for features, basis in ((middle, self.middle_basis), (self.coarse(middle), self.coarse_basis)):
            cells = features.flatten(2)
            pooled += [(cells @ basis).flatten(1), 0.3 * cells.amax(2)]
        return self.head(self.hidden(torch.cat(pooled, 1))) + self.shortcut(pooled[0]), self.maps(middle)


def _make_moment_basis(side: int) -> Tensor:
    """Return the weights of the mean and of the first moments in x and y, from which an affine change is linear."""
    y, x = torch.meshgrid(*[torch.linspace(-2, 2, side)] * 2, indexing="ij")
    return torch.stack([torch.ones_like(x), x, y], -1).flatten(0, 1) / side**2


class VerifierNetworks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.segmenter = Segmenter()
        self.locator = Locator()
        self.aligner = Comparator(ALIGNER_PX, 24, 48, 48)
        self.classifier = Comparator(CLASSIFIER_PX, 24, 48, 64)
