"""From height maps to camera images: parallax, shadows, reflections, exposure, blur and noise."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from showonce.train.verifier.sampling import (
    INSTANCE,
    TAUGHT,
    VARIANT,
    Sampler,
    blur_image,
    compute_length,
    make_direction,
    make_grid,
    repeat_for_views,
    sample_image,
    select_view,
)
from showonce.train.verifier.scene import Scene
from showonce.train.verifier.specimens import VIEW_PX

_PARALLAX_STEPS = 7
_SHADOW_STEPS = 6
_LAMP_COUNT = 2


@dataclass(frozen=True)
class Views:
    image: Tensor  # grey levels from 0 to 1
    part_mask: Tensor  # the part with its side walls, including what is occluded
    occluder_mask: Tensor
    noise_sigma: Tensor


def render_views(scene: Scene, sampler: Sampler) -> Views:
    height = scene.surface[:, :1]
    padded = functional.pad(height, (1, 1, 1, 1), "replicate")
    slopes = [padded[..., 1:-1, :-2] - padded[..., 1:-1, 2:], padded[..., :-2, 1:-1] - padded[..., 2:, 1:-1]]
    points = _trace_view_rays(height, scene.top_height, sampler)
    masks = [scene.part_opacity, scene.object_opacity, scene.occluder_opacity]
    visible = sample_image(torch.cat([scene.surface, *slopes, *masks], 1), points)
    surface, slope, part_mask, object_mask, occluder_mask = torch.split(visible, [3, 2, 1, 1, 1], 1)
    slope = slope / 2 + sampler.sample_normal(channels=2) * sampler.sample_log(0.01, 0.12, True)
    normal = torch.cat([slope, torch.ones_like(part_mask)], 1) * (1 + compute_length(slope) ** 2).rsqrt()
    radiance = _shade_surface(surface, normal, sampler)
    is_backlit = sampler.sample_flag(0.1, True)
    backlit = radiance * sampler.sample_log(0.01, 0.3, True) + (1 - object_mask) * surface[:, 1:2] ** 0.15
    image, noise_sigma = _expose_image(torch.where(is_backlit, backlit, radiance), sampler)
    return Views(image, part_mask, occluder_mask, noise_sigma)


def _trace_view_rays(height: Tensor, top_height: Tensor, sampler: Sampler) -> Tensor:
    """Return where each pixel's ray first meets the surface. Points at `top_height` do not move."""
    grid = make_grid(VIEW_PX, sampler.device)
    obliquity = sampler.sample_log(0.02, 0.45, True) * sampler.sample_uniform(0, 1).sqrt()
    ray = make_direction(sampler.sample_angle()) * obliquity
    ceiling = height.amax((2, 3), True) + 0.01
    hit, previous_gap = torch.zeros_like(height), None
    for step in range(_PARALLAX_STEPS + 1):  # upward, so that the highest crossing remains
        z = ceiling * (step / _PARALLAX_STEPS)
        gap = sample_image(height, grid + ray * (z - top_height)) - z
        if previous_gap is not None:
            crossing = z + gap / (previous_gap - gap).clamp(min=1e-4) * (ceiling / _PARALLAX_STEPS)
            hit = torch.where((previous_gap >= 0) & (gap < 0), crossing, hit)
        previous_gap = gap
    return grid + ray * (hit - top_height)


def _shade_surface(surface: Tensor, normal: Tensor, sampler: Sampler) -> Tensor:
    height, albedo, metalness = torch.split(surface, 1, 1)
    same = sampler.sample_flag(0.7)  # the lamps are the taught ones, though the part has rotated under them
    reflected = 2 * normal[:, 2:] * normal
    reflected[:, 2:] -= 1
    depth = blur_image(height, sampler.sample_uniform(2, 8, True)) - height
    ambient = sampler.sample_log(0.08, 1.0, same) / (1 + depth.clamp(min=0) * sampler.sample_log(0.02, 0.4, True))
    diffuse = ambient * (0.55 + 0.45 * normal[:, 2:])
    # What a metal mirrors: random surroundings, a bright or dark zenith, and the lamps.
    surroundings = sample_image(sampler.sample_normal(6), 3 * reflected[:, :2]) * sampler.sample_log(0.1, 1.2, same)
    specular = ambient * (surroundings + sampler.sample_uniform(-1, 1, same) * (reflected[:, 2:] - 0.6)).exp()
    sharpness = sampler.sample_log(2, 80, True) * sampler.sample_log(0.7, 1.4)
    for index in range(_LAMP_COUNT):
        azimuth = make_direction(sampler.sample_angle())
        zenith = (sampler.sample_uniform(0, 1.15, same) + 0.08 * sampler.sample_normal()).abs()
        direction = torch.cat([azimuth * zenith.sin(), zenith.cos()], 1)
        power = sampler.sample_log(0.15, 2.0, same) * sampler.sample_flag(0.3 if index else 0.75, same)
        light = power * (_compute_visibility(height, azimuth, zenith, sampler, same) if not index else 1)
        diffuse = diffuse + light * (normal * direction).sum(1, True).clamp(min=0)
        lobe = (sharpness * ((reflected * direction).sum(1, True) - 1)).exp()
        specular = specular + light * lobe * sharpness.sqrt()
    ring = sampler.sample_log(0.2, 1.5, same) * sampler.sample_flag(0.3, same)
    ring_offset = reflected[:, 2:].clamp(-1, 1).acos() - sampler.sample_uniform(0, 1.1, same)
    diffuse = diffuse + ring * normal[:, 2:]
    specular = specular + 2 * ring * (-0.5 * sharpness * ring_offset**2).exp()
    gloss = sampler.sample_log(0.003, 0.08, True) * (height > 0.2)
    radiance = albedo * torch.lerp(diffuse, specular, metalness) + gloss * specular
    # Translucent plastic spreads light under its surface.
    scattered = blur_image(radiance, sampler.sample_uniform(1.5, 4, True))
    return torch.lerp(radiance, scattered, sampler.sample_flag(0.15, True) * sampler.sample_uniform(0.2, 0.7, True))


def _compute_visibility(height: Tensor, azimuth: Tensor, zenith: Tensor, sampler: Sampler, same: Tensor) -> Tensor:
    """Return the unshadowed fraction of one lamp."""
    grid, rise = make_grid(VIEW_PX, sampler.device), 1 / zenith.tan().clamp(min=0.02)
    reach = (height.amax((2, 3), True) / rise).clamp(max=36)
    jitter = 0.5 * torch.tanh(sampler.sample_normal(VIEW_PX))
    blocked = torch.zeros_like(height)
    for step in range(_SHADOW_STEPS):
        distance = reach * (step + 0.6 + jitter) / _SHADOW_STEPS
        blocked = torch.maximum(blocked, sample_image(height, grid + azimuth * distance) - height - distance * rise)
    return 1 - blur_image(blocked.clamp(max=1), sampler.sample_log(0.8, 6, same))


def _expose_image(radiance: Tensor, sampler: Sampler) -> tuple[Tensor, Tensor]:
    grid = make_grid(VIEW_PX, sampler.device)
    shading = sampler.sample_field(3, VIEW_PX) * sampler.sample_log(0.02, 0.3, True)
    across = (grid * make_direction(sampler.sample_angle())).sum(1, True) + sampler.sample_uniform(-40, 40)
    shadow = (
        torch.sigmoid(across / sampler.sample_log(1, 12)) * sampler.sample_flag(0.07) * sampler.sample_uniform(0, 1.4)
    )
    radiance = radiance * (shading - shadow).exp()
    level = radiance.square().mean((2, 3), True).sqrt() + 1e-4
    # The exposure is either the taught one or automatic.
    level = torch.where(sampler.sample_flag(0.5), repeat_for_views(select_view(level, TAUGHT)), _tie_variant(level))
    is_misexposed = sampler.sample_flag(0.2) & (sampler.view_index != TAUGHT)
    gain = sampler.sample_log(0.15, 0.75, True) * torch.where(is_misexposed, sampler.sample_log(0.2, 3.5), 1)
    glare_distance = compute_length(grid + sampler.sample_uniform(-40, 40, channels=2))
    glare = (-((glare_distance / sampler.sample_uniform(6, 18)) ** 2)).exp() * sampler.sample_flag(0.04)
    blur_px = sampler.sample_log(0.35, 1.4, True) * sampler.sample_log(0.8, 1.3)
    blur_px = blur_px * torch.where(sampler.sample_flag(0.06), 1.8, 1)
    image = blur_image((radiance / level * gain + glare).clamp(1e-4, 2.5), blur_px).clamp(1e-4, 1)
    image = image ** (sampler.sample_uniform(0.42, 1, True) * sampler.sample_log(0.88, 1.14))
    noise_sigma = sampler.sample_log(0.0015, 0.02, True) * sampler.sample_log(0.7, 1.5)
    image = image + noise_sigma * blur_image(sampler.sample_normal(VIEW_PX), 0.6 * blur_px) * (0.5 + 1.5 * blur_px)
    sharpening = sampler.sample_flag(0.3, True) * sampler.sample_uniform(0, 1.2, True)
    image = image + sharpening * (image - blur_image(image, 1.5 * blur_px))
    return (image.clamp(0, 1) * 255).round() / 255, noise_sigma


def _tie_variant(values: Tensor) -> Tensor:
    """Give the VARIANT view the INSTANCE view's value."""
    tied = values.clone()
    select_view(tied, VARIANT)[:] = select_view(values, INSTANCE)
    return tied
