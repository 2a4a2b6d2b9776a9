"""Resampled windows of a pyramid, as network inputs."""

from __future__ import annotations

import math

import cv2
import numpy as np

from showonce.align.pyramid import Pyramid
from showonce.geometry import Array


def sample_windows(pyramid: Pyramid, matrices: Array, width: int, height: int) -> Array:
    """Return float32 windows from 0 to 1. Each of the (n, 2, 3) `matrices` maps a window's pixels to level 0.

    The source is the coarsest level that has a pixel for each of the window's, and its border is repeated.
    """
    windows = np.empty((len(matrices), height, width), pyramid.images[0].dtype)
    for window, matrix, ((a, b, _), (c, d, _)) in zip(windows, matrices, matrices.tolist(), strict=True):
        step_px = max(math.hypot(a, c), math.hypot(b, d), 1.0)
        level = min(int(math.log2(step_px)), len(pyramid.images) - 1)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(
            pyramid.images[level], matrix / (1 << level), (width, height), window, flags, cv2.BORDER_REPLICATE
        )
    return windows * np.float32(1 / (255 if windows.dtype == np.uint8 else 65535))


def make_window_matrices(centres: Array, x_axes: Array, y_axes: Array, side_px: int) -> Array:
    """Return the matrices of square windows. Arguments are complex: x + iy of the centre and of the two half axes."""
    x_steps, y_steps = x_axes * (2 / side_px), y_axes * (2 / side_px)
    matrices = np.empty((len(centres), 2, 3))
    for column, values in enumerate((x_steps, y_steps, centres - (x_steps + y_steps) * ((side_px - 1) / 2))):
        matrices[:, 0, column], matrices[:, 1, column] = values.real, values.imag
    return matrices


def make_pyramid(grey: Array, max_step_px: float) -> Pyramid:
    """Return a pyramid that is deep enough for windows whose pixels are `max_step_px` apart."""
    return Pyramid(grey, max(int(math.log2(max_step_px)), 0))
