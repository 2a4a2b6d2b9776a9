"""What a user supplies for a rendered part: a teach image, and a region drawn loosely round the part."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from showonce.nets.verifier_geometry import COMPARATOR_FILL, MAX_CROP_ASPECT, SEGMENTER_FILL, SEGMENTER_PX
from showonce.train.verifier.rendering import Views
from showonce.train.verifier.sampling import (
    TAUGHT,
    Sampler,
    make_grid,
    rotate_points,
    sample_image,
    select_view,
)
from showonce.train.verifier.scene import Scene
from showonce.train.verifier.specimens import VIEW_PX, Specimens


@dataclass(frozen=True)
class Box:
    """A rectangle for each part; `angle` rotates it about `centre`."""

    centre: Tensor
    half_sides: Tensor
    angle: Tensor

    def expand_to_crop(self, fill: float) -> Box:
        half_sides = torch.maximum(self.half_sides, self.half_sides.amax(1, True) / MAX_CROP_ASPECT)
        return Box(self.centre, half_sides / fill, self.angle)

    def make_points(self, side_px: int) -> Tensor:
        """Return the positions of the pixels of a square image of the box."""
        return self.from_unit(make_grid(side_px, self.centre.device) * (2 / side_px))

    def from_unit(self, points: Tensor) -> Tensor:
        return rotate_points(points * self.half_sides, self.angle) + self.centre

    def to_unit(self, points: Tensor) -> Tensor:
        return rotate_points(points - self.centre, -self.angle) / self.half_sides

    def make_mask(self, points: Tensor) -> Tensor:
        return (self.to_unit(points).abs().amax(1, True) < 1).float()


@dataclass(frozen=True)
class TaughtView:
    """One row for each part, in the pixels of the TAUGHT view unless stated otherwise."""

    image: Tensor
    true_mask: Tensor
    region: Box
    crop: Box  # the comparators' crop, in the part's frame
    is_patch: Tensor

    def make_segmenter_sample(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the image, the region's mask and the expected mask."""
        points = self.region.expand_to_crop(SEGMENTER_FILL).make_points(SEGMENTER_PX)
        region_mask = self.region.make_mask(points)
        expected = torch.where(self.is_patch, region_mask, sample_image(self.true_mask, points))
        return sample_image(self.image, points), region_mask, expected

    def choose_mask(self, segmenter_logits: Tensor, sampler: Sampler) -> Tensor:
        """Return the truth, the segmenter's mask or the whole region, so that no network relies on a perfect mask."""
        grid = make_grid(VIEW_PX, sampler.device)
        points = self.region.expand_to_crop(SEGMENTER_FILL).to_unit(grid) * (SEGMENTER_PX / 2)
        choice = select_view(sampler.sample_uniform(0, 1), TAUGHT)
        predicted = (sample_image(segmenter_logits, points) > 0) | (choice < 0.08)
        return torch.where(choice < 0.65, predicted * self.region.make_mask(grid), (self.true_mask > 0.5).float())


def make_taught_view(specimens: Specimens[Tensor], scene: Scene, views: Views, sampler: Sampler) -> TaughtView:
    def sample(low: float, high: float, channels: int = 1) -> Tensor:
        return select_view(sampler.sample_uniform(low, high, channels=channels), TAUGHT)

    grid, is_patch = make_grid(VIEW_PX, sampler.device), specimens.is_patch[:, None, None, None]
    angle, offset = select_view(scene.pose.angle, TAUGHT), select_view(scene.pose.offset, TAUGHT)
    patch_mask = Box(offset, specimens.half_sides[..., None, None], angle).make_mask(grid)
    mask = torch.where(is_patch, patch_mask, select_view(views.part_mask, TAUGHT))

    tight = _measure_box(mask, grid, torch.zeros_like(angle))
    looseness = torch.where(sample(0, 1) < 0.1, sample(0.3, 1.5), sample(0.03, 0.35)) * tight.half_sides.mean(1, True)
    before, after = (sample(0.05, 1, 2) * looseness - sample(0, 1) for _ in range(2))
    region = Box(tight.centre + (after - before) / 2, tight.half_sides + (after + before) / 2, tight.angle)
    # A template file ends at the region, and inference repeats its border.
    reach = region.half_sides + 1e3 * (sample(0, 1) > 0.1)
    clamped = torch.clamp(grid, region.centre - reach, region.centre + reach)
    image = sample_image(select_view(views.image, TAUGHT), clamped)

    # Inference takes the smallest rectangle, which is diagonal for some shapes and arbitrary for round ones.
    part_points, quarter_turns = rotate_points(grid - offset, -angle), sample(0, 4).floor() * (math.pi / 2)
    level, oblique = (_measure_box(mask, part_points, quarter_turns + sample(-each, each)) for each in (0.03, 0.8))
    is_oblique = oblique.half_sides.prod(1, True) < level.half_sides.prod(1, True) * sample(0.9, 1.25)
    half_sides = torch.where(is_oblique, oblique.half_sides, level.half_sides) * sample(0.97, 1.1, 2)
    centre = torch.where(is_oblique, oblique.centre, level.centre) + sample(-1, 1, 2)
    box = Box(centre, half_sides, torch.where(is_oblique, oblique.angle, level.angle))
    return TaughtView(image, mask, region, box.expand_to_crop(COMPARATOR_FILL), is_patch)


def _measure_box(mask: Tensor, points: Tensor, angle: Tensor) -> Box:
    """Return the box at `angle` that holds the mask's points, and at least 8 px round the origin."""
    rotated, inside = rotate_points(points[..., ::2, ::2], -angle), mask[..., ::2, ::2] > 0.5
    low, high = (rotated * inside).amin((2, 3), True).clamp(max=-4), (rotated * inside).amax((2, 3), True).clamp(min=4)
    return Box(rotate_points((low + high) / 2, angle), (high - low) / 2 + 0.7, angle)
