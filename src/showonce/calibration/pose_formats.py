"""Conversions between each robot brand's pose format and a 4x4 matrix in millimetres."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum

import numpy as np
from scipy.spatial.transform import Rotation

from showonce.calibration import rigid
from showonce.errors import InputError
from showonce.geometry import Array, parse_finite_numbers

_MAX_QUATERNION_ROUNDING = 0.01
_MAX_UR_DISTANCE_M = 20.0


class PoseFormat(Enum):
    YASKAWA = "yaskawa"
    FANUC = "fanuc"
    KUKA = "kuka"
    ABB = "abb"
    UR = "ur"
    MATRIX = "matrix"
    MATRIX_METRES = "matrix-m"

    def __str__(self) -> str:
        return self.value

    @classmethod
    def _missing_(cls, value: object) -> PoseFormat:
        for member in cls:
            if member.value == str(value).lower():
                return member
        raise InputError(f"unknown pose format {value!r}; choose from {', '.join(map(str, cls))}")

    @property
    def fields(self) -> tuple[str, ...]:
        """The numbers' names, in the order that the controller shows them."""
        if self in _ORIENTATION_FIELDS:
            return ("x", "y", "z", *_ORIENTATION_FIELDS[self])
        return tuple(f"m{row}{column}" for row in "1234" for column in "1234")

    @property
    def unit_mm(self) -> float:
        return 1000.0 if self in (PoseFormat.UR, PoseFormat.MATRIX_METRES) else 1.0

    def encode(self, pose: Array) -> list[float]:
        rotation, position = pose[:3, :3], pose[:3, 3] / self.unit_mm
        match self:
            case PoseFormat.YASKAWA | PoseFormat.FANUC:
                orientation = _compute_roll_pitch_yaw(rotation)
            case PoseFormat.KUKA:
                orientation = _compute_roll_pitch_yaw(rotation)[::-1]
            case PoseFormat.ABB:
                x, y, z, w = Rotation.from_matrix(rotation).as_quat(canonical=True).tolist()
                orientation = [w, x, y, z]
            case PoseFormat.UR:
                orientation = Rotation.from_matrix(rotation).as_rotvec().tolist()
            case _:
                return list(rigid.make_transform(rotation, position).ravel().tolist())
        return [*position.tolist(), *orientation]

    def decode(self, values: Sequence[float] | Sequence[str]) -> Array:
        numbers = parse_finite_numbers(f"a pose in the {self} format", values, ", ".join(self.fields))
        if max(map(abs, numbers)) * self.unit_mm > rigid.MAX_DISTANCE_MM:
            raise InputError(f"a pose in the {self} format cannot hold {max(numbers, key=abs):g}; check the units")
        position, orientation = numbers[:3], numbers[3:]
        match self:
            case PoseFormat.YASKAWA | PoseFormat.FANUC:
                rotation = Rotation.from_euler("xyz", orientation, degrees=True)
            case PoseFormat.KUKA:
                rotation = Rotation.from_euler("ZYX", orientation, degrees=True)
            case PoseFormat.ABB:
                if abs(math.hypot(*orientation) - 1) > _MAX_QUATERNION_ROUNDING:
                    raise InputError(f"an ABB quaternion has length 1, not {math.hypot(*orientation):.3g}")
                rotation = Rotation.from_quat([*orientation[1:], orientation[0]])
            case PoseFormat.UR:
                if math.hypot(*position) > _MAX_UR_DISTANCE_M or math.hypot(*orientation) > 4 * math.pi:
                    raise InputError("a UR pose is in metres and radians, as in URScript; the pendant shows mm")
                rotation = Rotation.from_rotvec(orientation)
            case _:
                matrix = rigid.validate_pose(np.reshape(numbers, (4, 4)))
                return rigid.make_transform(matrix[:3, :3], matrix[:3, 3] * self.unit_mm)
        return rigid.make_transform(rotation.as_matrix(), np.multiply(position, self.unit_mm))


_ORIENTATION_FIELDS = {
    PoseFormat.YASKAWA: ("rx", "ry", "rz"),
    PoseFormat.FANUC: ("w", "p", "r"),
    PoseFormat.KUKA: ("a", "b", "c"),
    PoseFormat.ABB: ("q1", "q2", "q3", "q4"),
    PoseFormat.UR: ("rx", "ry", "rz"),
}
BRANDS = tuple(_ORIENTATION_FIELDS)


def _compute_roll_pitch_yaw(rotation: Array) -> list[float]:
    """Return degrees about the fixed x, y and z axes. SciPy would warn at a pitch of 90, a valid pose."""
    (xx, xy, xz), (yx, yy, yz), (zx, _, _) = rotation.tolist()
    cos_pitch = math.hypot(xx, yx)
    yaw = math.atan2(yx, xx) if cos_pitch > 1e-12 else 0.0
    c, s = math.cos(yaw), math.sin(yaw)
    roll = math.atan2(s * xz - c * yz, c * yy - s * xy)
    return [math.degrees(angle) for angle in (roll, math.atan2(-zx, cos_pitch), yaw)]
