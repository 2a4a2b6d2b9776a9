"""A parallel gripper's grasp, in pixels."""

from __future__ import annotations

from dataclasses import astuple, dataclass

import numpy as np

from showonce.errors import InputError
from showonce.geometry import Array, Pose, parse_finite_numbers, wrap_angle


@dataclass(frozen=True, slots=True)
class Grasp:
    """The jaws start `opening` apart, are `jaw_width` wide, and close on (x, y) along the direction `angle`."""

    x: float
    y: float
    angle: float
    opening: float
    jaw_width: float

    def validate(self) -> Grasp:
        """Return the grasp in plain floats, or raise InputError."""
        grasp = Grasp(*parse_finite_numbers("a grasp", astuple(self), "x, y, angle, opening, jaw width"))
        if grasp.opening <= 0 or grasp.jaw_width <= 0:
            raise InputError(f"a grasp's opening and jaw width must be above 0, not {self.opening}, {self.jaw_width}")
        return grasp

    def transform(self, pose: Pose) -> Grasp:
        x, y = pose.apply((self.x, self.y)).tolist()
        return Grasp(x, y, wrap_angle(self.angle + pose.angle), self.opening * pose.scale, self.jaw_width * pose.scale)

    @property
    def jaws(self) -> Array:
        """The centre of each open jaw. Transform these points to a robot, never the angle: that map is a reflection."""
        return Pose(self.x, self.y, self.angle).apply([(-self.opening / 2, 0), (self.opening / 2, 0)])

    @property
    def corners(self) -> Array:
        """The grasp rectangle; its first side runs along the closing direction."""
        unit = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
        return Pose(self.x, self.y, self.angle).apply(unit * (self.opening, self.jaw_width))
