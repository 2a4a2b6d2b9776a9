"""A gripper with two parallel fingers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal

import cv2
import numpy as np

from showonce.calibration import rigid
from showonce.errors import InputError
from showonce.geometry import Array, Pose
from showonce.grasp import Grasp
from showonce.station.grippers.base import GripperConfig, PartGrasp, ToolPose
from showonce.station.perception.detection import Detection
from showonce.station.perception.observation import Observation
from showonce.station.perception.rectification import create_grasp_from_jaws
from showonce.station.reasons import FilterFailure, Reason
from showonce.station.sections import NonNegative, PartConfig, Positive


@dataclass(frozen=True)
class ParallelJawParameters:
    round_part_rotation_count: int = 24  # a round part can be gripped at any angle, so try one every 15 degrees
    opening_tolerance_mm: float = 0.01  # a grasp jogged at max_opening_mm must survive rounding
    max_tool_tilt_deg: float = 60.0  # a jogged pose beyond it indicates a wrong tool frame
    opening_step_count: int = 101  # a jogged grasp's opening is resolved to 1% of max_opening_mm
    finger_sample_counts: tuple[int, int] = (9, 5)  # points tested for contact, over a finger's width and thickness


PARAMETERS = ParallelJawParameters()
_ROTATION_180 = np.diag([-1.0, -1.0, 1.0, 1.0])  # about the tool's z axis


class ParallelJawConfig(GripperConfig):
    max_opening_mm: Positive
    finger_width_mm: Positive
    finger_thickness_mm: Positive
    closes_along: Literal["x", "y"] = "y"  # the tool's axis
    symmetric: bool = True  # a rotation by 180 degrees gives the same grasp
    clearance_mm: NonNegative = 1.0  # kept free around each finger

    def validate_part(self, part: PartConfig) -> None:
        if (part.opening_mm or 0) > self.max_opening_mm:
            raise InputError(f"opening_mm of {part.label!r} exceeds gripper.max_opening_mm={self.max_opening_mm:g}")


class ParallelJawGripper:
    config_type: ClassVar[type[GripperConfig]] = ParallelJawConfig

    def __init__(self, config: ParallelJawConfig) -> None:
        self._config = config

    def generate_poses(
        self, observation: Observation, detection: Detection, grasp: PartGrasp
    ) -> list[ToolPose] | FilterFailure:
        config, geometry, fixed_opening_mm = self._config, detection.match.geometry, detection.part.config.opening_mm
        jaws_px = detection.match.pose.apply(_generate_jaws(grasp.grasp, geometry.symmetry, geometry.symmetry_centre))
        jaws_mm = observation.rectified_to_robot(jaws_px, detection.top_z_mm)
        taught_opening_mm = math.dist(*jaws_mm[0])
        if fixed_opening_mm is None and taught_opening_mm > config.max_opening_mm + PARAMETERS.opening_tolerance_mm:
            detail = (
                f"the grasp's opening of {taught_opening_mm:.1f} mm exceeds max_opening_mm={config.max_opening_mm:g}"
            )
            return FilterFailure(Reason.TOO_WIDE, detail)
        opening_mm = fixed_opening_mm or min(taught_opening_mm + 2 * config.tolerance_mm, config.max_opening_mm)
        poses = []
        for centre, jaws in zip(jaws_px.mean(axis=1), jaws_mm, strict=True):
            pose = self._compute_upright_pose(jaws, detection.top_z_mm - grasp.depth_mm) @ grasp.upright_from_tool
            poses.append(ToolPose(pose, opening_mm, centre))
            if config.symmetric:
                poses.append(ToolPose(pose @ _ROTATION_180, opening_mm, centre))
        return poses

    def compute_swept_volumes(self, pose: ToolPose, top_z_mm: float) -> Array:
        """Return each open finger with its clearance."""
        config, robot_from_tool = self._config, pose.robot_from_tool
        half_width = config.finger_width_mm / 2 + config.clearance_mm
        inner = pose.opening_mm / 2 - config.clearance_mm
        outer = pose.opening_mm / 2 + config.finger_thickness_mm + config.clearance_mm
        top = min((top_z_mm - robot_from_tool[2, 3]) / robot_from_tool[2, 2], 0)
        rectangle = [(-half_width, inner), (half_width, inner), (half_width, outer), (-half_width, outer)]
        prisms = np.array([[[(x, side * y, z) for x, y in rectangle] for z in (0, top)] for side in (-1, 1)])
        return prisms if config.closes_along == "y" else prisms[..., [1, 0, 2]]

    def derive_grasp(self, observation: Observation, detection: Detection, robot_from_tool: Array) -> PartGrasp:
        config, match, top_z_mm = self._config, detection.match, detection.top_z_mm
        if -robot_from_tool[2, 2] < math.cos(math.radians(PARAMETERS.max_tool_tilt_deg)):
            limit = f"{PARAMETERS.max_tool_tilt_deg:g} degrees"
            raise InputError(f"the tool's z axis must point down to within {limit}; check the tool frame")
        closing_axis = robot_from_tool[:3, "xy".index(config.closes_along)] * (1, 1, 0)
        closing_axis /= np.linalg.norm(closing_axis)
        centre = np.array([*robot_from_tool[:2, 3], top_z_mm])
        axes = np.c_[closing_axis, np.cross(closing_axis, (0, 0, 1))]
        outline_mm = (observation.rectified_to_robot(match.outline, top_z_mm) - centre) @ axes
        half_opening_mm = self._find_half_opening_mm(outline_mm)
        jaws_mm = centre + np.outer((-half_opening_mm, half_opening_mm), closing_axis)
        jaws_px = match.pose.inverse().apply(observation.robot_to_rectified(jaws_mm))
        grasp = create_grasp_from_jaws(jaws_px, config.finger_width_mm / (2 * half_opening_mm))
        upright_from_robot = rigid.invert(self._compute_upright_pose(jaws_mm, robot_from_tool[2, 3]))
        return PartGrasp(grasp, top_z_mm - float(robot_from_tool[2, 3]), upright_from_robot @ robot_from_tool)

    def _compute_upright_pose(self, jaws_mm: Array, z_mm: float) -> Array:
        """Return the pose that points down, midway between two jaws.

        The heading comes from robot coordinates, never from an image angle: the two usually differ by a reflection.
        """
        left, right = jaws_mm[:, :2]
        (x, y), (dx, dy) = (left + right) / 2, right - left
        heading_deg = math.degrees(math.atan2(dy, dx)) + (90 if self._config.closes_along == "y" else 0)
        return rigid.make_tool_down_pose(x, y, z_mm, heading_deg)

    def _find_half_opening_mm(self, outline_mm: Array) -> float:
        """Return the smallest half opening at which both fingers clear the outline, whose x is the closing axis."""
        config, contour = self._config, outline_mm.astype(np.float32)
        width_count, thickness_count = PARAMETERS.finger_sample_counts
        ys = np.linspace(-0.5, 0.5, width_count) * config.finger_width_mm
        xs = np.linspace(0, 1, thickness_count) * (config.finger_thickness_mm + config.tolerance_mm)

        def touches_part(half_opening_mm: float) -> bool:
            points = [(side * (half_opening_mm + x), y) for side in (-1, 1) for x in xs for y in ys]
            return any(cv2.pointPolygonTest(contour, point, False) >= 0 for point in points)

        has_touched = False
        for half_opening_mm in np.linspace(0, config.max_opening_mm / 2, PARAMETERS.opening_step_count).tolist():
            if touches_part(half_opening_mm):
                has_touched = True
            elif has_touched:
                return float(min(half_opening_mm + config.clearance_mm, config.max_opening_mm / 2))
        if has_touched:
            raise InputError(f"the part is wider at that pose than gripper.max_opening_mm={config.max_opening_mm:g}")
        raise InputError("the fingers would close on nothing at that pose; jog the tool onto a part from the last find")


@lru_cache(maxsize=1024)
def _generate_jaws(grasp: Grasp, symmetry: int, centre: tuple[float, float]) -> Array:
    """Return the jaws for each symmetric rotation of the part, with shape (rotations, 2, 2)."""
    count = symmetry or PARAMETERS.round_part_rotation_count
    return np.array([Pose(*centre, 360 * index / count).apply(grasp.jaws - centre) for index in range(count)])
