"""Batches of approximate poses of one part. Points are complex numbers x + iy, which makes a similarity a product."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from showonce.geometry import Array, Pose
from showonce.nets.verifier_geometry import COMPARATOR_FILL, MAX_CROP_ASPECT

# A point p of the part, measured from its box's centre, lies at centre + rotation * p in the frame. A mirrored
# hypothesis negates p's x first.
HYPOTHESIS_DTYPE = np.dtype(
    [("centre", "c16"), ("rotation", "c16"), ("is_mirrored", "?"), ("is_reversed", "?"), ("logit", "f8")], align=True
)


@dataclass(frozen=True)
class OrientedBox:
    """The smallest rectangle round a part, in the part's frame. The networks' crops are aligned with it."""

    centre: complex
    axis: complex  # the unit vector along `half_length`
    half_length: float
    half_width: float

    @classmethod
    def from_outline(cls, outline: Array) -> OrientedBox:
        centre, (length, width), angle_deg = cv2.minAreaRect(outline.astype(np.float32))
        axis = cmath.exp(1j * math.radians(angle_deg))
        if width > length:
            length, width, axis = width, length, axis * 1j
        return cls(complex(*centre), axis, max(length / 2 + 1, 2.0), max(width / 2 + 1, 2.0))

    @property
    def size(self) -> float:
        """The square root of the area."""
        return 2 * math.sqrt(self.half_length * self.half_width)

    @property
    def crop_half_sides(self) -> tuple[float, float]:
        half_width = max(self.half_width, self.half_length / MAX_CROP_ASPECT)
        return self.half_length / COMPARATOR_FILL, half_width / COMPARATOR_FILL

    def get_crop_axes(self, hypotheses: Array) -> tuple[Array, Array]:
        """Return the half axes of each hypothesis' crop, in the frame."""
        (half_x, half_y), is_mirrored = self.crop_half_sides, hypotheses["is_mirrored"]
        x_direction = hypotheses["rotation"] * np.where(is_mirrored, -self.axis.conjugate(), self.axis)
        return x_direction * half_x, x_direction * np.where(is_mirrored, -1j * half_y, 1j * half_y)

    def make_hypotheses(self, poses: Iterable[tuple[Pose, bool, bool]]) -> Array:
        """Each of `poses` is the part's pose, whether it is mirrored, and whether its contrast is reversed."""
        rows = []
        for pose, is_mirrored, is_reversed in poses:
            rotation = cmath.rect(pose.scale, -math.radians(pose.angle))
            centre = complex(pose.x, pose.y) + rotation * (-self.centre.conjugate() if is_mirrored else self.centre)
            rows.append((centre, rotation, is_mirrored, is_reversed, 0.0))
        return np.array(rows, HYPOTHESIS_DTYPE)

    def get_matrices(self, hypotheses: Array) -> Array:
        """Return the (n, 2, 3) maps from the part to the frame."""
        rotation, matrices = hypotheses["rotation"], np.empty((len(hypotheses), 2, 3))
        x_axis, y_axis = np.where(hypotheses["is_mirrored"], -rotation, rotation), 1j * rotation
        origin = hypotheses["centre"] - x_axis * self.centre.real - y_axis * self.centre.imag
        for column, values in enumerate((x_axis, y_axis, origin)):
            matrices[:, 0, column], matrices[:, 1, column] = values.real, values.imag
        return matrices

    def get_poses(self, hypotheses: Array) -> list[Pose]:
        return [
            Pose(x, y, math.degrees(math.atan2(sin, cos)), math.hypot(sin, cos))
            for (_, sin, x), (_, cos, y) in self.get_matrices(hypotheses).tolist()
        ]

    def apply_corrections(self, hypotheses: Array, corrections: Array) -> Array:
        """Return the hypotheses moved by the similarity that is nearest to each affine correction of its crop."""
        (half_x, half_y), (x_axes, y_axes) = self.crop_half_sides, self.get_crop_axes(hypotheses)
        x_weight = self.half_length**2 / (self.half_length**2 + self.half_width**2)
        x_change = corrections[:, 0, 0] + corrections[:, 1, 0] * (1j * half_y / half_x)
        y_change = corrections[:, 1, 1] - corrections[:, 0, 1] * (1j * half_x / half_y)
        change = 1 + x_weight * x_change + (1 - x_weight) * y_change
        moved = hypotheses.copy()
        moved["centre"] += x_axes * corrections[:, 0, 2] + y_axes * corrections[:, 1, 2]
        moved["rotation"] *= np.where(hypotheses["is_mirrored"], change.conjugate(), change)
        return moved

    def estimate_covariance(self, error: Array, scale: float) -> Array:
        """Return the covariance of the centre, the angle in degrees and the scale, from a correction's 2x3 `error`."""
        (half_x, half_y), ((xx, _, x), (yx, _, y)) = self.crop_half_sides, error.tolist()
        position_px, angle = scale * max(x * half_x, y * half_y), yx * half_y / half_x
        # For a Laplace distribution, the variance is twice the squared mean absolute error.
        return np.diag(2 * np.square([position_px, position_px, math.degrees(angle), xx * scale]))
