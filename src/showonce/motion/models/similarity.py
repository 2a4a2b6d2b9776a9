"""The similarity model: camera movement in millimetres, for a camera perpendicular to a flat scene."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from showonce.errors import InputError
from showonce.geometry import Array, parse_finite_numbers

_MAX_FIELD_OF_VIEW_DEG = 150.0


@dataclass(frozen=True, slots=True)
class CameraMove:
    """Where the camera is now, in the base camera's frame: x right, y down, z toward the scene."""

    x_mm: float
    y_mm: float
    z_mm: float
    roll_deg: float  # right-handed about z: clockwise as seen from behind the camera
    sigma_x_mm: float
    sigma_y_mm: float
    sigma_z_mm: float

    @property
    def base_from_camera(self) -> Array:
        """The 4x4 transform; its inverse is the move back."""
        c, s = math.cos(math.radians(self.roll_deg)), math.sin(math.radians(self.roll_deg))
        return np.array([[c, -s, 0, self.x_mm], [s, c, 0, self.y_mm], [0, 0, 1, self.z_mm], [0, 0, 0, 1]])


@dataclass(frozen=True, slots=True)
class Optics:
    """The lens, and the distance from it to the scene when the base image was taken."""

    focal_px: float
    distance_mm: float
    centre: tuple[float, float] | None = None  # the principal point; None is the middle of the image

    def validate(self, width: int, height: int) -> Optics:
        focal, distance = parse_finite_numbers("optics", (self.focal_px, self.distance_mm), "focal_px, distance_mm")
        if not 0 < distance < 1e9:
            raise InputError(f"distance_mm must be above 0, not {distance:g}")
        if not max(width, height) / 2 / math.tan(math.radians(_MAX_FIELD_OF_VIEW_DEG / 2)) < focal < 1e9:
            raise InputError(
                f"a focal length of {focal:g} px cannot belong to a {width}x{height} image; "
                "divide the lens's millimetres by the sensor's pixel size in millimetres"
            )
        if self.centre is None:
            return Optics(focal, distance)
        x, y = parse_finite_numbers("the principal point", self.centre, "x, y")
        return Optics(focal, distance, (x, y))

    def compute_camera_move(self, axis_shift: complex, angle: float, scale: float, covariance: Array) -> CameraMove:
        """Convert a similarity to millimetres. `axis_shift` is the optical axis's shift in base pixels."""
        mm_per_px = self.distance_mm / self.focal_px
        sigma_x, sigma_y, _, sigma_scale = np.sqrt(np.diag(covariance)).tolist()
        return CameraMove(
            mm_per_px * axis_shift.real,
            mm_per_px * axis_shift.imag,
            self.distance_mm * (1 - 1 / scale),
            angle,
            mm_per_px * sigma_x,
            mm_per_px * sigma_y,
            self.distance_mm * sigma_scale / scale**2,
        )
