"""Random parameters and image sampling for batches of views, on the training device."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

# Each part is rendered four times. VARIANT has every random parameter of INSTANCE, so the two differ only in the part.
TAUGHT, INSTANCE, VARIANT, EXTRA = range(4)
VIEW_COUNT = 4


class Sampler:
    """Draws tensors shaped (part_count * VIEW_COUNT, 1, 1, 1), which broadcast over a batch of images.

    `shared` is True for a value that all views of a part have in common, or a mask of the views that repeat TAUGHT's.
    """

    def __init__(self, part_count: int, generator: torch.Generator) -> None:
        self.part_count, self._generator, self.device = part_count, generator, generator.device
        self.view_index = torch.arange(VIEW_COUNT, device=self.device).repeat(part_count)[:, None, None, None]

    def _tie_views(self, values: Tensor, shared: Tensor | bool) -> Tensor:
        if shared is True:
            return repeat_for_views(values[:, 0])
        tied = torch.cat([values[:, :VARIANT], values[:, INSTANCE:]], 1).flatten(0, 1)
        return tied if shared is False else torch.where(shared, repeat_for_views(values[:, 0]), tied)

    def sample_uniform(self, low: float, high: float, shared: Tensor | bool = False, channels: int = 1) -> Tensor:
        values = torch.empty(self.part_count, VIEW_COUNT - 1, channels, 1, 1, device=self.device)
        return self._tie_views(values.uniform_(low, high, generator=self._generator), shared)

    def sample_log(self, low: float, high: float, shared: Tensor | bool = False, channels: int = 1) -> Tensor:
        return self.sample_uniform(math.log(low), math.log(high), shared, channels).exp()

    def sample_flag(self, probability: float, shared: Tensor | bool = False, channels: int = 1) -> Tensor:
        return self.sample_uniform(0, 1, shared, channels) < probability

    def sample_angle(self, shared: Tensor | bool = False, channels: int = 1) -> Tensor:
        return self.sample_uniform(-math.pi, math.pi, shared, channels)

    def sample_normal(self, side: int = 1, shared: Tensor | bool = False, channels: int = 1) -> Tensor:
        shape = self.part_count, VIEW_COUNT - 1, channels, side, side
        return self._tie_views(torch.randn(shape, device=self.device, generator=self._generator), shared)

    def sample_field(self, cell_count: int, side_px: int, shared: Tensor | bool = False, channels: int = 1) -> Tensor:
        """Return smooth noise with about `cell_count` independent values along each side."""
        noise = self.sample_normal(cell_count, shared, channels)
        return functional.interpolate(noise, side_px, mode="bicubic" if cell_count < 16 else "bilinear")


def repeat_for_views(values: Tensor) -> Tensor:
    return values[:, None].expand(-1, VIEW_COUNT, *values.shape[1:]).flatten(0, 1)


def select_view(values: Tensor, view: int) -> Tensor:
    return values[view::VIEW_COUNT]


def make_grid(side_px: int, device: torch.device) -> Tensor:
    """Return the (1, 2, side_px, side_px) pixel coordinates x and y, measured from the image's centre."""
    steps = torch.arange(side_px, device=device) - (side_px - 1) / 2
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"))[None]


def make_direction(angle: Tensor) -> Tensor:
    return torch.cat([angle.cos(), angle.sin()], 1)


def compute_length(vectors: Tensor) -> Tensor:
    return torch.hypot(vectors[:, :1], vectors[:, 1:])


def rotate_points(points: Tensor, angle: Tensor) -> Tensor:
    """Rotate (n, 2, h, w) points from x toward y."""
    return torch.addcmul(points[:, :1] * make_direction(angle), points[:, 1:], make_direction(angle + math.pi / 2))


def sample_image(image: Tensor, points: Tensor, padding: str = "border") -> Tensor:
    """Interpolate a square `image` at (n, 2, h, w) `points`, in pixels from its centre."""
    grid = (points * (2 / image.shape[-1])).permute(0, 2, 3, 1).expand(len(image), -1, -1, -1)
    return functional.grid_sample(image, grid, padding_mode=padding, align_corners=False)


def blur_image(image: Tensor, sigma_px: Tensor) -> Tensor:
    """Apply a Gaussian with one `sigma_px` for each square image."""
    steps = torch.arange(image.shape[-1], device=image.device)
    weights = (-0.5 * ((steps[:, None] - steps) / sigma_px) ** 2).softmax(-1)
    return weights @ image @ weights.mT
