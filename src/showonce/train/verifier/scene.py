"""Four views of each part as height maps: the part, its table, its holder, its neighbours and what covers it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from showonce.train.verifier.primitives import CANVAS_PX, rasterize
from showonce.train.verifier.sampling import (
    EXTRA,
    TAUGHT,
    VARIANT,
    VIEW_COUNT,
    Sampler,
    blur_image,
    compute_length,
    make_direction,
    make_grid,
    repeat_for_views,
    rotate_points,
    sample_image,
    select_view,
)
from showonce.train.verifier.specimens import VIEW_PX, Specimens

_NEIGHBOUR_COUNT = 4


@dataclass(frozen=True)
class ViewPose:
    """Where the part lies in each view: view = rotation(angle) @ strain @ part + offset."""

    angle: Tensor
    offset: Tensor
    strain: Tensor  # (n, 2, 2): scale, tilt and pixel aspect

    def to_view(self, points: Tensor) -> Tensor:
        """Apply the rigid part of the pose only."""
        return rotate_points(points, self.angle) + self.offset


@dataclass(frozen=True)
class Scene:
    """Maps are (part_count * VIEW_COUNT, channel, side, side)."""

    surface: Tensor  # height, albedo, metalness
    part_opacity: Tensor  # including what is occluded
    object_opacity: Tensor  # everything that stands on the table
    occluder_opacity: Tensor
    canvas: Tensor  # opacity, height and ideal albedo in the part's own frame
    pose: ViewPose
    top_height: Tensor  # of the plane in which the pose is defined
    is_absent: Tensor


def build_scene(specimens: Specimens[Tensor], sampler: Sampler) -> Scene:
    half_sides = repeat_for_views(specimens.half_sides)[..., None, None]
    maps = _rasterize_views(specimens)
    layer, canvas = _apply_materials(maps, specimens, sampler)
    top_height = select_view(maps[:, 1:2].sum((2, 3), True) / maps[:, :1].sum((2, 3), True).clamp(min=1), TAUGHT)
    top_height = repeat_for_views(top_height)

    grid, pose = make_grid(VIEW_PX, sampler.device), _sample_pose(sampler)
    rigid_points = rotate_points(grid - pose.offset, -pose.angle)
    (a, b), (c, d) = (row.unbind(1) for row in pose.strain[..., None, None, None].unbind(1))
    points = (rigid_points[:, :1] * torch.cat([d, -c], 1) + rigid_points[:, 1:] * torch.cat([-b, a], 1)) / (
        a * d - b * c
    )
    deformation = sampler.sample_field(5, VIEW_PX, channels=2) * sampler.sample_log(0.05, 0.9, True)
    is_absent = sampler.sample_flag(0.22) & (sampler.view_index == EXTRA)
    part = sample_image(layer, points + deformation, "zeros") * ~is_absent

    surface = _build_table(specimens, sampler, grid)
    surface = _add_holder(surface, sampler, grid, rigid_points, maps[:, :1], half_sides, top_height)
    object_opacity = part[:, :1]
    # Neighbours lie beside the part, or in a heap under it. They are copies of it, or other parts.
    has_neighbours, is_heap = sampler.sample_flag(0.4, sampler.sample_flag(0.6)), sampler.sample_flag(0.17, True)
    has_copies, taught_layer = sampler.sample_flag(0.5, True), repeat_for_views(select_view(layer, TAUGHT))
    neighbour_layer = taught_layer * ~repeat_for_views(specimens.is_patch)[:, None, None, None]
    for index in range(_NEIGHBOUR_COUNT):
        distance = torch.where(is_heap, sampler.sample_uniform(0.3, 1.0), sampler.sample_uniform(0.85, 1.3))
        neighbour = _place_neighbour(neighbour_layer, half_sides, pose, sampler, index + 1, has_copies, distance)
        neighbour = neighbour * (has_neighbours & (is_heap | sampler.sample_flag(0.6)))
        surface, object_opacity = _composite(surface, neighbour), torch.maximum(object_opacity, neighbour[:, :1])
    surface = _composite(surface, part)
    distance = sampler.sample_uniform(0.25, 0.85)
    occluder = _place_neighbour(neighbour_layer, half_sides, pose, sampler, 7, sampler.sample_flag(0.3), distance)
    occluder = occluder * (sampler.sample_flag(0.11) & (sampler.view_index != TAUGHT))
    occluder[:, 1:2] += occluder[:, :1] * top_height * sampler.sample_uniform(0, 1)
    surface, object_opacity = _composite(surface, occluder), torch.maximum(object_opacity, occluder[:, :1])
    return Scene(surface, part[:, :1], object_opacity, occluder[:, :1], canvas, pose, top_height, is_absent)


def _rasterize_views(specimens: Specimens[Tensor]) -> Tensor:
    """Return opacity, height, two material weights and the decal."""
    grid, flip = make_grid(CANVAS_PX, specimens.centre.device), specimens.variant_flip[..., None, None]
    decal, maps = specimens.decal[:, None] / 255, []
    for index, points in enumerate((grid.expand(len(flip), -1, -1, -1), grid * flip)):
        x, y = (points + specimens.centre[..., None, None]).unbind(1)
        solid = rasterize(specimens.primitives[:, index], x.contiguous(), y.contiguous())
        maps.append(torch.cat([solid, sample_image(decal, points)], 1))
    return torch.stack([maps[view == VARIANT] for view in range(VIEW_COUNT)], 1).flatten(0, 1)


def _apply_materials(maps: Tensor, specimens: Specimens[Tensor], sampler: Sampler) -> tuple[Tensor, Tensor]:
    """Return opacity with premultiplied height, albedo and metalness; and the same part without wear."""
    opacity, height, first, second, decal = torch.split(maps, 1, 1)
    is_package, is_textured = (
        repeat_for_views(flag)[:, None, None, None] for flag in (specimens.is_package, specimens.is_textured)
    )
    weights = torch.cat([1 - first - second, first, second], 1)
    albedos = torch.where(
        sampler.sample_flag(0.5, True, 3),
        sampler.sample_log(0.02, 0.5, True, 3),
        sampler.sample_uniform(0.2, 0.9, True, 3),
    )
    metals = sampler.sample_flag(0.45, True, 3) * sampler.sample_uniform(0.5, 1, True, 3)
    has_metal_leads = is_package & sampler.sample_flag(0.8, True)
    albedos[:, :1] = torch.where(has_metal_leads, sampler.sample_log(0.02, 0.2, True), albedos[:, :1])
    albedos[:, 1:2] = torch.where(has_metal_leads, sampler.sample_uniform(0.4, 0.9, True), albedos[:, 1:2])
    metals[:, :1] *= ~has_metal_leads
    metals[:, 1:2] = torch.where(has_metal_leads, sampler.sample_uniform(0.4, 1, True), metals[:, 1:2])
    ideal_albedo, metalness = (weights * albedos).sum(1, True), (weights * metals).sum(1, True)
    # Finish differs between pieces: slightly, by a dye, or, for a mirror-like inlay, from black to white.
    spread = sampler.sample_log(0.03, 0.25, True) + 0.5 * sampler.sample_flag(0.1, True)
    finish = (sampler.sample_normal() * spread + 0.08 * sampler.sample_normal(channels=3)).exp()
    is_mirror = sampler.sample_flag(0.25, True) * (weights[:, 1:] * (metals[:, 1:] > 0)).sum(1, True)
    reflection = (1.2 * sampler.sample_normal() + 0.7 * sampler.sample_field(6, CANVAS_PX) - 0.7).exp().clamp(max=1.6)
    albedo = (weights * albedos * finish).sum(1, True) * reflection**is_mirror

    # Bold print belongs to the design. Faint print is a lot code, which differs between pieces.
    is_bold = sampler.sample_flag(0.45, True) | is_textured
    ink = torch.where(albedos[:, :1] < 0.3, sampler.sample_uniform(0.5, 0.9, True), 0.2 * albedos[:, :1])
    is_erased = (sampler.view_index == VARIANT) & sampler.sample_flag(0.1, True)
    bold = decal * (is_bold & ~is_erased) * torch.where(is_textured, 1, weights[:, :1])
    albedo, ideal_albedo = (
        torch.where(is_textured, (0.3 + each) * bold**2 + 0.02, each + (ink - each) * bold)
        for each in (albedo, ideal_albedo)
    )
    faint = torch.where(sampler.sample_flag(0.5), decal, decal.flip(2, 3)) * ~is_bold * weights[:, :1]
    albedo = albedo * (1 + faint * sampler.sample_uniform(-0.2, 0.7))

    grain = sampler.sample_field(64, CANVAS_PX, sampler.sample_flag(0.2, True), 2)
    scratches = _sample_texture(sampler, make_grid(CANVAS_PX, sampler.device), False)
    stains = (sampler.sample_field(20, CANVAS_PX) - 1.5).clamp(0, 0.5) * sampler.sample_normal()
    wear = sampler.sample_log(0.01, 0.25, True) * grain[:, :1] + sampler.sample_log(0.01, 0.2, True) * scratches
    waves = sampler.sample_field(7, CANVAS_PX, channels=2)
    wear = wear + sampler.sample_log(0.02, 0.25, True) * waves[:, :1] + stains * sampler.sample_flag(0.3, True)
    dents = sampler.sample_log(0.005, 0.15, True) * (grain[:, 1:] + scratches)
    dents = dents + sampler.sample_log(0.03, 0.7, True) * waves[:, 1:]
    albedo = (albedo * wear.exp()).clamp(0.005, 1)
    layer = torch.cat([opacity, (height + dents * opacity).clamp(min=0), albedo * opacity, metalness * opacity], 1)
    return layer, torch.cat([opacity, height, ideal_albedo.clamp(min=0).sqrt() * opacity], 1)


def _sample_pose(sampler: Sampler) -> ViewPose:
    is_taught = sampler.view_index == TAUGHT
    level = sampler.sample_angle().div(math.pi / 2).round() * (math.pi / 2) + 0.03 * sampler.sample_normal()
    angle = torch.where(is_taught & sampler.sample_flag(0.5), level, sampler.sample_angle())
    anisotropy = sampler.sample_log(0.003, 0.02, True) + sampler.sample_flag(0.1, True) * sampler.sample_log(0.02, 0.07)
    stretch, shear = (sampler.sample_normal(channels=2) * anisotropy * ~is_taught).flatten(1).unbind(1)
    strain = torch.stack([1 + stretch, shear, shear, 1 - stretch], 1).view(-1, 2, 2)
    scale = 1 + sampler.sample_normal() * sampler.sample_log(0.003, 0.025, True) * ~is_taught
    return ViewPose(angle, sampler.sample_uniform(-5, 5, channels=2), strain * scale[:, 0])


def _sample_texture(sampler: Sampler, grid: Tensor, shared: Tensor | bool) -> Tensor:
    """Return unit noise with a random grain size, which is often stretched as on wood or brushed metal."""
    grain_px = sampler.sample_log(1, 6, shared)
    elongation = torch.where(sampler.sample_flag(0.5, shared), sampler.sample_log(2, 40, shared), 1)
    points = rotate_points(grid, sampler.sample_angle()) / torch.cat([grain_px, grain_px * elongation], 1)
    return sample_image(sampler.sample_normal(96), points, "reflection")


def _build_table(specimens: Specimens[Tensor], sampler: Sampler, grid: Tensor) -> Tensor:
    same = sampler.sample_flag(0.8)
    albedo = torch.where(
        sampler.sample_flag(0.45, same), sampler.sample_log(0.015, 0.4, same), sampler.sample_uniform(0.25, 0.95, same)
    )
    pattern = _sample_texture(sampler, grid, same) * sampler.sample_log(0.004, 0.25, same)
    pattern = pattern + sampler.sample_field(9, VIEW_PX) * sampler.sample_log(0.005, 0.15, same)
    backgrounds = repeat_for_views(specimens.backgrounds) / 255
    photograph = torch.where(sampler.view_index == TAUGHT, backgrounds[:, :1], backgrounds[:, 1:])
    photograph = sample_image(photograph, rotate_points(grid, sampler.sample_angle()), "reflection") - 0.5
    pattern = pattern + photograph * sampler.sample_flag(0.22, same) * sampler.sample_log(0.4, 4, same)
    specks = (sampler.sample_field(56, VIEW_PX) - 1.6).clamp(0, 0.4) * sampler.sample_flag(0.06)
    albedo = (albedo * (pattern + specks * sampler.sample_uniform(-8, 3)).exp()).clamp(0.003, 1)
    return torch.cat([torch.zeros_like(albedo), albedo, torch.zeros_like(albedo)], 1)


def _add_holder(
    table: Tensor, sampler: Sampler, grid: Tensor, points: Tensor, opacity: Tensor, half_sides: Tensor, top: Tensor
) -> Tensor:
    """Add a pocket that follows the outline, a round nozzle under the part, or jaws or rails beside it."""
    kind, radius = sampler.sample_uniform(0, 1, True), compute_length(half_sides)
    outline = blur_image(repeat_for_views(select_view(opacity, TAUGHT)), sampler.sample_uniform(2, 6, True))
    outline = sample_image(outline, points + 0.8 * sampler.sample_normal(channels=2), "zeros")
    pocket = (outline / sampler.sample_uniform(0.05, 0.2, True) * 4 - 3).clamp(0, 1)
    is_filled = compute_length(points / half_sides) < 0.8
    pocket = torch.maximum(pocket, (is_filled & sampler.sample_flag(0.6, True)).float())

    centre_distance = compute_length(grid + 4 * sampler.sample_normal(channels=2))
    nozzle = (radius * sampler.sample_uniform(0.6, 1.5, True) - centre_distance).clamp(0, 1)
    profile = torch.cat([centre_distance / sampler.sample_log(1.5, 12, True), torch.zeros_like(centre_distance)], 1)
    rings = sample_image(sampler.sample_normal(48, True), profile, "reflection")

    along, across = torch.split(
        rotate_points(grid + 3 * sampler.sample_normal(channels=2), sampler.sample_angle()), 1, 1
    )
    along = torch.where(sampler.sample_flag(0.6, True), along.abs(), along)
    jaws = (along - half_sides.amin(1, True) * sampler.sample_uniform(0.3, 1.5, True)).clamp(0, 1)
    jaws = jaws * (radius * sampler.sample_log(0.3, 4, True) - across.abs()).clamp(0, 1)

    is_pocket, is_nozzle = kind < 0.09, (kind > 0.09) & (kind < 0.18)
    coverage = torch.where(is_pocket, 1 - pocket, torch.where(is_nozzle, nozzle, jaws * (kind > 0.86)))
    pattern = torch.where(is_nozzle, rings, _sample_texture(sampler, grid, True)) * sampler.sample_log(0.03, 0.5, True)
    albedo = (sampler.sample_log(0.03, 0.9, True) * pattern.exp()).clamp(max=1)
    albedo = torch.where(is_pocket, table[:, 1:2] * sampler.sample_log(0.8, 2.5, True), albedo)
    height = top * sampler.sample_uniform(0.3, 1.2, True) * ~is_nozzle
    holder = torch.cat([height.expand_as(albedo), albedo, torch.zeros_like(albedo)], 1)
    return torch.lerp(table, holder, coverage)


def _place_neighbour(
    layer: Tensor, half_sides: Tensor, pose: ViewPose, sampler: Sampler, shift: int, is_copy: Tensor, distance: Tensor
) -> Tensor:
    """Place the part itself or the one `shift` rows away. At `distance` 1 the two bounding ellipses touch."""
    layer, own_sides = (torch.where(is_copy, each, each.roll(shift * VIEW_COUNT, 0)) for each in (layer, half_sides))
    zoom = torch.where(is_copy, 1, sampler.sample_log(0.5, 1.6))
    bearing = sampler.sample_angle()
    angle = torch.where(sampler.sample_flag(0.2), pose.angle, sampler.sample_angle())
    reach = sum(
        1 / compute_length(make_direction(bearing - rotation) / sides)
        for rotation, sides in ((pose.angle, half_sides), (angle, own_sides * zoom))
    )
    centre = pose.offset + make_direction(bearing) * reach * distance
    return sample_image(layer, rotate_points(make_grid(VIEW_PX, sampler.device) - centre, -angle) / zoom, "zeros")


def _composite(surface: Tensor, layer: Tensor) -> Tensor:
    return torch.addcmul(layer[:, 1:], surface, 1 - layer[:, :1])
