"""What the planner needs from a gripper."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from showonce.geometry import Array
from showonce.grasp import Grasp
from showonce.station.perception.detection import Detection
from showonce.station.perception.observation import Observation
from showonce.station.reasons import FilterFailure
from showonce.station.sections import PartConfig, Positive, Range, Section


class GripperConfig(Section):
    """The keys of `[gripper]` that every type has. Each type adds its own in a subclass."""

    type: str = "parallel_jaw"  # a key of `registry.GRIPPER_TYPES`
    tolerance_mm: Positive = 1.0  # the largest error bar that the gripper tolerates
    tolerance_deg: Positive = 3.0
    wrist_deg: Range = (-180, 180)  # allowed headings of the tool's x axis, about the robot's z axis

    def validate_part(self, part: PartConfig) -> None:
        """Raise InputError if a setting of `part` is impossible for this gripper. By default none is."""


@dataclass(frozen=True, eq=False)
class PartGrasp:
    """An image grasp, with the depth and tilt that an image does not determine."""

    grasp: Grasp  # the tool centre projected vertically onto the part's top face
    depth_mm: float  # of the tool centre below that face
    upright_from_tool: Array = field(default_factory=lambda: np.eye(4))  # a rotation


class ToolPose(NamedTuple):
    """One way to execute a grasp on a detected part."""

    robot_from_tool: Array
    opening_mm: float
    grasp_centre: Array  # in rectified pixels


class Gripper(Protocol):
    """A PartGrasp passed to or from a gripper is in rectified pixels, relative to the part's centre."""

    config_type: ClassVar[type[GripperConfig]]

    def __init__(self, config: Any) -> None:
        """`config` is an instance of `config_type`."""

    def generate_poses(
        self, observation: Observation, detection: Detection, grasp: PartGrasp
    ) -> list[ToolPose] | FilterFailure:
        """Return all poses equivalent to `grasp` under the part's and the tool's symmetry, or refuse the part."""

    def compute_swept_volumes(self, pose: ToolPose, top_z_mm: float) -> Array:
        """Return the convex prisms that must be free, from the tool's tip up to the robot z `top_z_mm`.

        The shape is (prisms, 2, vertices, 3), in tool coordinates: each prism's polygon at the tip, then at the top.
        """

    def derive_grasp(self, observation: Observation, detection: Detection, robot_from_tool: Array) -> PartGrasp:
        """Return the grasp of a robot that was jogged onto the part. Raise InputError if the pose cannot hold it."""
