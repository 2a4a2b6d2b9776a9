"""The crops that each network is shown, and its loss."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from showonce.nets.verifier_geometry import ALIGNER_PX, LOCATOR_KERNEL_CELLS, LOCATOR_STRIDE
from showonce.train.verifier.labels import LabelledViews, WrongPose
from showonce.train.verifier.networks import Comparator, Locator
from showonce.train.verifier.sampling import (
    EXTRA,
    INSTANCE,
    TAUGHT,
    VARIANT,
    Sampler,
    make_grid,
    repeat_for_views,
    rotate_points,
    sample_image,
    select_view,
)
from showonce.train.verifier.scene import Scene
from showonce.train.verifier.specimens import LOCATOR_ZOOM, VIEW_PX
from showonce.train.verifier.teaching import Box, TaughtView

Figures = dict[str, Tensor]
_OTHER_KERNEL_COUNT = 5
_WRONG_POSE = TAUGHT  # a comparator's crops are the three instance views, and in this row INSTANCE at a wrong pose


@dataclass(frozen=True)
class Batch:
    scene: Scene
    views: LabelledViews
    taught: TaughtView
    mask: Tensor  # of the part in the teach image, as the networks are given it
    wrong_pose: WrongPose
    sampler: Sampler

    def use_mixed_precision(self) -> torch.autocast:
        return torch.autocast(self.sampler.device.type, torch.bfloat16, self.sampler.device.type == "cuda")

    def to_taught_view(self, points: Tensor) -> Tensor:
        pose = self.scene.pose
        return rotate_points(points, select_view(pose.angle, TAUGHT)) + select_view(pose.offset, TAUGHT)


def compute_segmenter_loss(logits: Tensor, expected: Tensor, weight: Tensor) -> tuple[Tensor, Figures]:
    probability = logits.sigmoid()
    intersection = (probability * expected).sum((2, 3), True)
    overlap = intersection / ((probability + expected).sum((2, 3), True) - intersection + 1)
    entropy = functional.binary_cross_entropy_with_logits(logits, expected, reduction="none").mean((2, 3), True)
    return _average(4 * entropy + 1 - overlap, weight), {"mask overlap %": 100 * _average(overlap, weight)}


@dataclass(frozen=True)
class _Crops:
    """Four crops for each part, with their labels, and its taught crop."""

    image: Tensor
    taught_image: Tensor
    taught_mask: Tensor
    correction: Tensor  # the six numbers that align the crop
    masks: Tensor  # of visible differences, and of occlusion
    is_same: Tensor
    is_near: Tensor  # it differs in a detail only
    is_usable: Tensor
    weight: Tensor  # 0 where it is not known whether the crop differs


def _sample_crops(batch: Batch, side_px: int, spread: Tensor) -> _Crops:
    """A `spread` of 1 misplaces a crop by up to 14 degrees, 17% in scale and 13% of the part's size."""
    scene, views, wrong, sampler = batch.scene, batch.views, batch.wrong_pose, batch.sampler
    is_aligner, row = side_px == ALIGNER_PX, sampler.view_index
    crop = Box(*(repeat_for_views(each) for each in vars(batch.taught.crop).values()))
    source = torch.arange(len(row), device=sampler.device) + (row.flatten() == _WRONG_POSE)
    shrink = 2 if is_aligner else 1

    spread = torch.where(row == _WRONG_POSE, spread.clamp(max=0.3), spread)
    size = crop.half_sides.prod(1, True).sqrt()
    angle = 0.25 * spread * sampler.sample_uniform(-1, 1) * (size / crop.half_sides.amax(1, True)).sqrt()
    scale = (0.17 * spread * sampler.sample_uniform(-1, 1)).exp()
    shift = 0.2 * spread * size * sampler.sample_uniform(-1, 1, channels=2)
    stretch = (0.02 * sampler.sample_normal() * sampler.sample_flag(0.3) * (4 * spread).clamp(max=1)).exp()
    stretch = torch.cat([stretch, 1 / stretch], 1)
    points = crop.from_unit(make_grid(side_px, sampler.device) * (2 / side_px) * stretch)
    points = rotate_points(points - crop.centre, angle) * scale + crop.centre + shift
    moved = rotate_points(points, repeat_for_views(wrong.angle)) * repeat_for_views(wrong.scale)
    points = torch.where(row == _WRONG_POSE, moved + repeat_for_views(wrong.shift), points)
    points = rotate_points(points, scene.pose.angle[source]) + scene.pose.offset[source]
    taught_points = batch.to_taught_view(batch.taught.crop.make_points(side_px))

    # Where the taught crop's centre and unit vectors lie in this crop.
    basis = torch.eye(3, device=sampler.device)[1:].view(1, 2, 3, 1)
    strained = torch.einsum("nij,njhw->nihw", scene.pose.strain, crop.from_unit(basis))
    corners = (
        crop.to_unit(rotate_points(strained - crop.centre - shift, -angle) / scale + crop.centre) / stretch - basis
    )
    correction = torch.cat([corners[:, :, 1:] - corners[:, :, :1], corners[:, :, :1]], 2).flatten(1, 2)[..., None]

    difference = repeat_for_views(views.variant_difference) * (row == VARIANT)
    masks = sample_image(torch.cat([difference, views.occluder_mask[source]], 1), points)
    select_view(masks, _WRONG_POSE)[:, :1] = functional.interpolate(wrong.difference, side_px)
    is_wrong = repeat_for_views(wrong.differs & ~(wrong.is_small_shift & is_aligner))
    is_labelled = torch.where(row == VARIANT, repeat_for_views(views.variant_differs), (row != _WRONG_POSE) | is_wrong)
    is_near = torch.where(row == VARIANT, repeat_for_views(views.variant_is_near), repeat_for_views(wrong.is_near))
    return _Crops(
        sample_image((functional.avg_pool2d(views.image, 2) if is_aligner else views.image)[source], points / shrink),
        sample_image(functional.avg_pool2d(batch.taught.image, shrink), taught_points / shrink),
        sample_image(batch.mask, taught_points),
        correction,
        masks,
        is_same=((row == INSTANCE) | (row == EXTRA)) & ~scene.is_absent,
        is_near=is_near & ((row == VARIANT) | (row == _WRONG_POSE)),
        is_usable=views.is_usable[source],
        weight=(is_labelled & views.is_usable[source]).float(),
    )


def compute_comparator_loss(network: Comparator, side_px: int, batch: Batch) -> tuple[Tensor, Figures]:
    sampler, row, is_aligner = batch.sampler, batch.sampler.view_index, side_px == ALIGNER_PX
    # The aligner starts from the locator's grid, and the classifier from the aligner's result.
    uniform = sampler.sample_uniform(0, 1)
    crops = _sample_crops(batch, side_px, 0.05 + uniform if is_aligner else 0.02 + 0.5 * uniform**3)
    with batch.use_mixed_precision():
        template = network.encode_template(crops.taught_image, crops.taught_mask)
        outputs, maps = network(crops.image, *map(repeat_for_views, template))
    outputs, maps, flow = outputs.float()[..., None, None], maps.float()[:, :2], maps.float()[:, 2:]

    # The aligner is too coarse for a detail, and must not discard the part for fear of one.
    weight, logits = crops.weight * torch.where(crops.is_near & is_aligner, 0.4, 1.0), outputs[:, :1]
    loss = 1.5 * _average(functional.softplus(torch.where(crops.is_same, -logits, logits)), weight)
    if not is_aligner:
        # A variant shares all else with its instance, so their difference is a signal without noise.
        gap = select_view(logits, VARIANT) - select_view(logits, INSTANCE)
        loss = loss + 0.7 * _average(functional.softplus(gap + 1), select_view(crops.weight, VARIANT))
        difference, occlusion = functional.avg_pool2d(crops.masks, 8).unbind(1)
        expected_maps = torch.stack([(8 * difference).clamp(max=1), occlusion], 1)
        entropy = functional.binary_cross_entropy_with_logits(maps, expected_maps, reduction="none").mean((2, 3), True)
        loss = loss + _average(8 * entropy[:, :1], crops.weight * (crops.is_same | crops.is_near))
        loss = loss + _average(4 * entropy[:, 1:], crops.weight * ~batch.scene.is_absent * (row != _WRONG_POSE))

    error, log_scale = (0.1 * outputs[:, 1:7] - crops.correction).abs(), outputs[:, 7:] - 4
    # The same displacement for each cell gives many times the signal of the six parameters.
    cells = make_grid(side_px // 8, sampler.device) * (16 / side_px)
    cells = torch.cat([cells, torch.ones_like(cells[:, :1])], 1)
    expected_flow = torch.einsum("nij,jhw->nihw", crops.correction.view(-1, 2, 3), cells[0])
    on_part = repeat_for_views(functional.max_pool2d(crops.taught_mask, 8))
    flow_error = ((0.1 * flow - expected_flow).abs() * on_part).sum((1, 2, 3), True) / (on_part.sum((2, 3), True) + 1)
    pose_loss = (0.9 * (1 + 50 * error).log() + 8 * error).mean(1, True) + 6 * flow_error
    loss = loss + _average(pose_loss, crops.is_usable * (crops.is_same + 0.3 * ((row == VARIANT) & crops.is_near)))
    loss = loss + 0.1 * _average((error.detach() / log_scale.exp() + log_scale).mean(1, True), weight * crops.is_same)

    is_right, name = ((outputs[:, :1] > 0) == crops.is_same).float(), "aligner" if is_aligner else "classifier"
    return loss, {
        f"{name} instances %": 100 * _average(is_right, weight * crops.is_same),
        f"{name} variants %": 100 * _average(is_right, weight * (row == VARIANT)),
        f"{name} others %": 100 * _average(is_right, weight * ~(crops.is_same | crops.is_near)),
        f"{name} pose error %": 100 * _average(error.mean(1, True), weight * crops.is_same),
    }


def compute_locator_loss(network: Locator, batch: Batch) -> tuple[Tensor, Figures]:
    """Correlate two views with the part's kernel, with that at a wrong angle, and with other parts' kernels."""
    scene, sampler, count = batch.scene, batch.sampler, batch.sampler.part_count
    side_px, kernel_px = round(VIEW_PX * LOCATOR_ZOOM), LOCATOR_KERNEL_CELLS * LOCATOR_STRIDE
    images = torch.cat(
        [batch.taught.image, select_view(batch.views.image, INSTANCE), select_view(batch.views.image, EXTRA)], 1
    )
    images = functional.interpolate(images, side_px, mode="bilinear", antialias=True)

    def select_pair(values: Tensor) -> Tensor:
        return torch.stack([select_view(values, INSTANCE), select_view(values, EXTRA)], 1)

    # The kernels: at INSTANCE's angle, at EXTRA's, and at a wrong one for INSTANCE.
    errors = sampler.sample_uniform(-0.15, 0.15), sampler.sample_log(0.89, 1.12)
    angles = [select_view(scene.pose.angle + errors[0], view) for view in (INSTANCE, EXTRA)]
    angles.append(angles[0] - batch.wrong_pose.angle)
    scales = [select_view(errors[1], view) for view in (INSTANCE, EXTRA, TAUGHT)]
    grid, centre = make_grid(kernel_px, sampler.device) / LOCATOR_ZOOM, batch.taught.crop.centre
    points = [batch.to_taught_view(rotate_points(grid * s, -a) + centre) for a, s in zip(angles, scales, strict=True)]
    crops = torch.cat([sample_image(images[:, :1], each * LOCATOR_ZOOM) for each in points])
    masks = torch.cat([sample_image(batch.mask, each, "zeros") for each in points])
    with batch.use_mixed_precision():
        kernels, biases = network.encode_template(crops, masks)
        features = network(images[:, 1:].flatten(0, 1)[:, None])
        windows = (
            functional.pad(features, (2, 2, 2, 2)).unfold(2, LOCATOR_KERNEL_CELLS, 1).unfold(3, LOCATOR_KERNEL_CELLS, 1)
        )
        side = windows.shape[2]
        windows = windows.permute(0, 2, 3, 1, 4, 5).reshape(count, 2 * side * side, -1)
        kernels, biases = kernels.reshape(3, count, -1), biases.view(3, count)
        kernels, biases = (
            torch.stack([*each, *(each[0].roll(13 + shift, 0) for shift in range(_OTHER_KERNEL_COUNT))], 1)
            for each in (kernels, biases)
        )
        products = kernels @ windows.mT
    logits = (products.float() + biases.float()[..., None]).view(count, -1, 2, side * side)

    true_cell = select_pair(scene.pose.to_view(repeat_for_views(centre))).flatten(3) * (LOCATOR_ZOOM / LOCATOR_STRIDE)
    offsets = (make_grid(side, sampler.device).flatten(2) - true_cell).abs()
    target = (1 - offsets).clamp(min=0).prod(2)
    own = torch.stack([logits[:, 0, 0], logits[:, 1, 1]], 1)
    is_usable, is_absent = (
        select_pair(batch.views.is_usable).view(count, 2),
        select_pair(scene.is_absent).view(count, 2),
    )
    weight = (is_usable & ~is_absent).float()
    is_near = offsets.amax(2) < 1.5
    peak = own.masked_fill(offsets.amax(2) >= 1, -30).amax(2)
    position_loss = -(target * own.masked_fill(~is_near, -30).log_softmax(2)).sum(2)
    elsewhere = own.masked_fill(is_near & ~is_absent[..., None], -30).logsumexp(2)
    rotated = logits[:, 2, 0].amax(1)
    is_rotated = (batch.wrong_pose.differs & (batch.wrong_pose.angle != 0)).flatten() * weight[:, 0]
    others = logits[:, 3:].amax(3)
    loss = _average(2 * functional.softplus(-peak) + 0.5 * position_loss, weight)
    loss = loss + _average(functional.softplus(elsewhere), is_usable.float()) + functional.softplus(others).mean() * 2
    loss = loss + _average(0.3 * functional.softplus(rotated) + functional.softplus(rotated - peak[:, 0]), is_rotated)
    return loss, {
        "locator instances %": 100 * _average((peak > 0).float(), weight),
        "locator other parts %": 100 * (others < 0).float().mean(),
        "locator angles %": 100 * _average((peak[:, 0] > rotated).float(), is_rotated),
    }


def _average(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp(min=1)
