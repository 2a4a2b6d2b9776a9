"""Which rendered views and poses show the taught part, and which visibly do not."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from showonce.train.verifier.rendering import Views
from showonce.train.verifier.sampling import (
    INSTANCE,
    TAUGHT,
    VARIANT,
    Sampler,
    compute_length,
    make_direction,
    make_grid,
    repeat_for_views,
    rotate_points,
    sample_image,
    select_view,
)
from showonce.train.verifier.scene import Scene
from showonce.train.verifier.specimens import VIEW_PX, Specimens
from showonce.train.verifier.teaching import TaughtView

_MAX_OCCLUSION = 0.55
_MIN_EDGE_SNR = 1.2
_MIN_VISIBLE_DIFFERENCE_PX = 10
_LOCAL_DIFFERENCE = 0.3  # as a fraction of the part's area: below it, a difference is a detail
_COMPARISON_PX = 64


@dataclass(frozen=True)
class LabelledViews:
    """Images and masks have one row for each view; the variant's fields have one for each part."""

    image: Tensor
    occluder_mask: Tensor  # includes what lies beyond the frame's border
    is_usable: Tensor  # the part can be seen here and in the teach image
    variant_difference: Tensor  # the mask of visible differences between VARIANT and INSTANCE
    variant_differs: Tensor
    variant_is_near: Tensor


@dataclass(frozen=True)
class WrongPose:
    """A rotation and a scale about the crop's centre, then a shift, in the part's frame."""

    angle: Tensor
    scale: Tensor
    shift: Tensor
    differs: Tensor  # False where the pose is a symmetry of the part
    difference: Tensor  # the mask of what differs, over the crop
    is_near: Tensor
    is_small_shift: Tensor  # within what the aligner corrects


def label_views(scene: Scene, views: Views, taught: TaughtView, sampler: Sampler) -> LabelledViews:
    grid = make_grid(VIEW_PX, sampler.device)
    limit = torch.where(sampler.sample_flag(0.05), sampler.sample_uniform(12, 45), 1e3)
    side = make_direction(sampler.sample_angle().div(math.pi / 2).round() * (math.pi / 2))
    beyond = ((grid * side).sum(1, True) - limit).clamp(min=0)
    image = sample_image(views.image, grid - beyond * side)
    occluder_mask = torch.maximum(views.occluder_mask, beyond.clamp(max=1))

    is_patch = repeat_for_views(taught.is_patch)
    part = views.part_mask * torch.where(is_patch, compute_length(grid) < 35, True)
    area = _sum_pixels(part).clamp(min=1)
    smooth = functional.avg_pool2d(image, 2)
    gradient = torch.hypot(smooth[..., 1:, 1:] - smooth[..., 1:, :-1], smooth[..., 1:, 1:] - smooth[..., :-1, 1:])
    near_part = functional.max_pool2d(part * (1 - occluder_mask), 4, 2)
    contrast = (_sum_pixels(gradient.square() * near_part) / _sum_pixels(near_part).clamp(min=1)).sqrt()
    is_usable = contrast > _MIN_EDGE_SNR * views.noise_sigma + 0.002
    is_usable = is_usable & (_sum_pixels(part * occluder_mask) < _MAX_OCCLUSION * area) | scene.is_absent
    is_usable = is_usable & repeat_for_views(select_view(is_usable, TAUGHT))

    changed = _compare_canvases(select_view(scene.canvas, TAUGHT), select_view(scene.canvas, VARIANT), scene)
    angle, offset = select_view(scene.pose.angle, VARIANT), select_view(scene.pose.offset, VARIANT)
    points = rotate_points(grid - offset, -angle)
    changed = sample_image(changed, points, "zeros") * taught.crop.make_mask(points * 1.1)
    step = (select_view(image, INSTANCE) - select_view(image, VARIANT)).abs()
    threshold = 0.012 + select_view(2 * views.noise_sigma + 0.35 * contrast, VARIANT)
    visible = (step > threshold) * functional.max_pool2d(changed, 5, 1, 2)
    differs = (_sum_pixels(visible) >= _MIN_VISIBLE_DIFFERENCE_PX) & (_sum_pixels(changed) >= 3)
    is_near = _sum_pixels(changed) < _LOCAL_DIFFERENCE * select_view(area, TAUGHT)
    return LabelledViews(image, occluder_mask, is_usable, visible, differs, is_near)


def sample_wrong_pose(specimens: Specimens[Tensor], scene: Scene, taught: TaughtView, sampler: Sampler) -> WrongPose:
    """Favour the rotations under which the part nearly repeats."""

    def sample(low: float, high: float) -> Tensor:
        return select_view(sampler.sample_uniform(low, high), TAUGHT)

    kind, crop, order = sample(0, 1), taught.crop, specimens.symmetry_order[:, None, None, None]
    repeat = math.tau / order * (1 + (sample(0, 1) * (order - 1)).floor())
    angle = torch.where(kind < 0.25, repeat, torch.where(kind < 0.38, math.pi, sample(1, 4).floor() * (math.pi / 2)))
    angle = torch.where(kind < 0.45, angle, sample(0.3, math.tau - 0.3))
    is_shift, is_scale = (kind > 0.78) & (kind < 0.95), kind >= 0.95
    angle = angle * (kind <= 0.78)
    distance = sample(0.2, 1.0)
    bearing = sample(0, 4).floor() * (math.pi / 2) + sample(-0.8, 0.8) * (sample(0, 1) < 0.4)
    shift = rotate_points(make_direction(bearing) * crop.half_sides * distance * is_shift, crop.angle)
    scale = torch.where(is_scale, sample(1.4, 1.8) ** sample(-1, 1).sign(), 1)

    # A rotation counts as wrong only if no nearby angle is a symmetry.
    points, canvas = crop.make_points(_COMPARISON_PX), select_view(scene.canvas, TAUGHT)
    expected = sample_image(canvas, points, "zeros")
    extent = crop.make_mask(crop.centre + (points - crop.centre) * 1.25)
    differences = []
    for extra in (-0.2, -0.1, 0.0, 0.1, 0.2):
        # The pivot is the part's true centre, so that a symmetry maps it exactly onto itself.
        actual = sample_image(canvas, rotate_points(points, angle + extra) * scale + shift, "zeros")
        differences.append(_compare_canvases(expected, actual, scene) * extent)
    area = torch.stack([_sum_pixels(each) for each in differences]).amin(0)
    is_near = (area < _LOCAL_DIFFERENCE * _sum_pixels(expected[:, :1] * extent)) & ~is_scale
    is_near = is_near & ~(is_shift & (distance > 0.4))
    return WrongPose(angle, scale, shift, area >= 5, differences[2], is_near, is_shift & (distance < 0.4))


def _compare_canvases(first: Tensor, second: Tensor, scene: Scene) -> Tensor:
    """Return the mask of differences in outline, height or albedo that are at least 2 px thick."""
    opacity, height, albedo = torch.split((first - second).abs(), 1, 1)
    height_step = (0.12 * select_view(scene.top_height, TAUGHT)).clamp(min=1.2)
    differs = ((opacity > 0.6) | (height > height_step) | (albedo > 0.16)).float()
    return -functional.max_pool2d(-functional.pad(differs, (0, 1, 0, 1)), 2, 1)


def _sum_pixels(values: Tensor) -> Tensor:
    return values.sum((2, 3), True)
