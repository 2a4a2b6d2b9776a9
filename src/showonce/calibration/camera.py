"""A camera's pose in the robot's frame, and conversions between pixels and millimetres."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from showonce.calibration import coverage, rigid
from showonce.calibration.arm_error import ArmError
from showonce.calibration.documents import open_document, save_document
from showonce.calibration.lens import Lens
from showonce.errors import InputError
from showonce.geometry import Array, parse_finite_numbers
from showonce.storage import FilePath

Mount = Literal["fixed", "wrist"]
PLANE_TOLERANCE_MM = 2.0


@dataclass(frozen=True)
class _CoverageParameters:
    """Tolerances of `Calibration.covers`."""

    max_round_trip_px: float = 0.05  # a larger unproject-project error means that the distortion is not invertible
    margin_fraction: float = 0.02  # of the image width: extrapolation this short is accurate


_PARAMETERS = _CoverageParameters()


def validate_mount(mount: str) -> Mount:
    if mount not in ("fixed", "wrist"):
        raise InputError(f"a camera's mount is fixed or wrist, not {mount!r}")
    return "fixed" if mount == "fixed" else "wrist"


@dataclass(frozen=True, eq=False)
class Calibration:
    """A lens and its pose. The mount is the robot's base for a fixed camera and its flange for a wrist camera.

    "Flange" is whichever tool frame the robot reported during calibration; it must report the same one later.
    """

    lens: Lens
    mount: Mount
    mount_from_camera: Array
    covered: coverage.Polygon = ()  # empty: the whole image
    error_mm: float = 0.0  # RMS, on samples held out of the fit
    table_z_mm: float | None = None
    plane_only: bool = False  # the camera's distance is unknown, so only the plane at table_z_mm maps correctly
    arm_error: ArmError | None = field(default=None, repr=False)  # corrects a wrist camera's pose

    def __post_init__(self) -> None:
        if self.plane_only not in (True, False) or (self.plane_only and self.table_z_mm is None):
            raise InputError("plane_only is true or false, and when true needs table_z_mm")
        error_mm, z_mm = parse_finite_numbers(
            "a calibration", (self.error_mm, self.table_z_mm or 0), "error_mm, table_z_mm"
        )
        if error_mm < 0:
            raise InputError(f"error_mm cannot be {error_mm:g}")
        self.__dict__.update(
            mount=validate_mount(self.mount),
            mount_from_camera=rigid.validate_pose(
                self.mount_from_camera, allow_reflection=True
            ),  # gantries can be left-handed
            covered=coverage.validate_polygon(self.covered),
            error_mm=error_mm,
            table_z_mm=None if self.table_z_mm is None else z_mm,
        )

    def check_size(self, shape: Sequence[int]) -> None:
        self.lens.check_size(shape)

    def covers(self, pixels: ArrayLike) -> Array:
        """Return, for each pixel, whether it lies in the region that the calibration samples covered."""
        region = self.covered or coverage.compute_hull(np.multiply([(0, 0), (1, 0), (1, 1), (0, 1)], self.lens.size))
        # A distortion polynomial is not invertible outside its sampled region, which an imported lens does not record.
        invertible = (
            np.abs(self.lens.project(self.lens.unproject(pixels)) - pixels).max(-1) < _PARAMETERS.max_round_trip_px
        )
        covered: Array = coverage.contains(region, pixels, _PARAMETERS.margin_fraction * self.lens.width) & invertible
        return covered

    def robot_from_camera(self, robot_from_flange: Array | None = None) -> Array:
        if self.mount == "fixed":
            return self.mount_from_camera
        if robot_from_flange is None:
            raise InputError("the camera is on the wrist, so the robot must send its pose with the request")
        if self.arm_error:
            robot_from_flange = self.arm_error.correct_pose(robot_from_flange)
        pose: Array = robot_from_flange @ self.mount_from_camera
        return pose

    def to_robot(self, pixels: ArrayLike, z_mm: ArrayLike, robot_from_flange: Array | None = None) -> Array:
        """Intersect each pixel's ray with the horizontal plane at `z_mm`. Return (x, y, z) in the robot's frame."""
        heights = np.asarray(z_mm, float)
        if self.plane_only and np.abs(heights - (self.table_z_mm or 0)).max() > PLANE_TOLERANCE_MM:
            raise self._make_plane_only_error()
        camera = self.robot_from_camera(robot_from_flange)
        rays = self.lens.unproject(pixels) @ camera[:3, :3].T
        delta_z_mm = heights - camera[2, 3]
        if not (delta_z_mm * rays[..., 2] > 0).all():
            raise InputError(f"the camera, at z = {camera[2, 3]:.0f} mm, does not look toward that height")
        points: Array = camera[:3, 3] + rays * (delta_z_mm / rays[..., 2])[..., None]
        return points

    def to_image(self, points: ArrayLike, robot_from_flange: Array | None = None) -> Array:
        return self.lens.project(rigid.apply(rigid.invert(self.robot_from_camera(robot_from_flange)), points))

    def mm_per_px(self, pixel: ArrayLike, z_mm: float, robot_from_flange: Array | None = None) -> float:
        """Return the square root of the pixel's footprint area on the plane at `z_mm`."""
        origin, right, below = self.to_robot(np.add(pixel, [(0, 0), (1, 0), (0, 1)]), z_mm, robot_from_flange)[:, :2]
        (a, b), (c, d) = right - origin, below - origin
        return float(abs(a * d - b * c) ** 0.5)

    def _make_plane_only_error(self) -> InputError:
        return InputError(
            f"this calibration holds only at z = {self.table_z_mm:.1f} mm; for other heights, calibrate again with a "
            "lens file, the camera's height, or points at two heights"
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "mount": self.mount,
            "error_mm": self.error_mm,
            "table_z_mm": self.table_z_mm,
            "plane_only": self.plane_only,
            "mount_from_camera": self.mount_from_camera.tolist(),
            "covered": self.covered,
            "lens": self.lens.to_dict(),
            "arm_error": self.arm_error and self.arm_error.to_dict(),
        }

    def save(self, path: FilePath) -> None:
        save_document(path, "calibration", self.to_dict())

    @classmethod
    def load(cls, path: FilePath) -> Calibration:
        with open_document(path, "calibration") as content:
            values = {name: content[name] for name in cls.__dataclass_fields__ if name != "arm_error"}
            values["lens"] = Lens.from_dict(content["lens"])
            return cls(**values, arm_error=ArmError.from_dict(arm) if (arm := content.get("arm_error")) else None)
