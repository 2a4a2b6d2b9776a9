"""Views of a synthetic surface from exactly known poses."""

from functools import cache

import cv2
import numpy as np

SIZE = (320, 240)


@cache
def generate_surface(seed=0):
    """Blotches of every size, sampled four times as finely as an unmoved view."""
    rng, world = np.random.default_rng(seed), np.full((2000, 2000), 128, np.float32)
    for cells in (12, 40, 120, 250):
        world += cv2.resize(
            rng.normal(0, 17, (cells, cells)).astype(np.float32), (2000, 2000), interpolation=cv2.INTER_CUBIC
        )
    return world


def render_view(world, dx=0.0, dy=0.0, angle=0.0, scale=1.0, size=SIZE):
    """Render at four times the size, with OpenCV's convention for angles, then downsample."""
    centre = (np.array(world.shape[::-1]) - 1) / 2 + (4 * dx, 4 * dy)
    warp = cv2.getRotationMatrix2D((0, 0), angle, scale)
    warp[:, 2] = (4 * np.array(size) - 1) / 2 - warp[:, :2] @ centre
    fine = cv2.warpAffine(world.astype(np.float32), warp, (4 * size[0], 4 * size[1]), borderMode=cv2.BORDER_REFLECT)
    return cv2.resize(cv2.blur(fine, (5, 5)), size, interpolation=cv2.INTER_AREA)


def add_sensor_noise(view, seed=0, noise=2.0):
    return np.clip(view + np.random.default_rng(seed).normal(0.5, noise, view.shape), 0, 255).astype(np.uint8)


def capture_view(*pose, world=None, seed=1, size=SIZE):
    return add_sensor_noise(render_view(generate_surface() if world is None else world, *pose, size=size), seed)


def apply_uneven_light(view):
    """Another gamma, a shadow's edge and a spot of glare."""
    y, x = np.indices(view.shape)
    shadow = 1 - 0.5 * np.clip((x + 0.4 * y - 200) / 6, 0, 1)
    return 255 * (view.clip(0, 255) / 255) ** 1.5 * shadow + 220 * np.exp(-((x - 90) ** 2 + (y - 70) ** 2) / 500)
