"""The inputs of the planning filters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from showonce.calibration import rigid
from showonce.geometry import Array
from showonce.station.grippers.base import Gripper, ToolPose
from showonce.station.perception.detection import Detection
from showonce.station.perception.observation import Observation
from showonce.station.planning.collision import CollisionChecker
from showonce.station.planning.uncertainty import ErrorBar, estimate_error_bar
from showonce.station.recipes import Recipe
from showonce.station.results import Pick
from showonce.station.sections import WorkspaceConfig


@dataclass(frozen=True, eq=False)
class PlanningContext:
    """What all candidates from one observation share."""

    observation: Observation
    recipe: Recipe
    workspace: WorkspaceConfig
    gripper: Gripper
    collisions: CollisionChecker


@dataclass(frozen=True, eq=False)
class PickCandidate:
    """One tool pose on one detection. Derived values are computed only if a filter reaches them."""

    context: PlanningContext
    detection: Detection
    pose: ToolPose

    @cached_property
    def swept_volumes_px(self) -> Array:
        """The gripper's swept volumes in frame pixels, with shape (prisms, 2, vertices, 2).

        They reach up to the tallest part, whose top is displaced by perspective, and a tilted tool sweeps sideways.
        """
        context = self.context
        top_z_mm = max(context.observation.table_z_mm + context.recipe.max_height_mm, self.detection.top_z_mm)
        volumes = context.gripper.compute_swept_volumes(self.pose, top_z_mm)
        return context.observation.robot_to_frame(rigid.apply(self.pose.robot_from_tool, volumes))

    @property
    def footprints_px(self) -> Array:
        """The swept volumes' polygons at the tool's tip."""
        return self.swept_volumes_px[:, 0]

    @cached_property
    def error_bar(self) -> ErrorBar:
        return estimate_error_bar(self.context.observation, self.detection, self.pose)

    def to_pick(self) -> Pick:
        detection = self.detection
        return Pick(
            part=detection.name,
            part_number=detection.part.number,
            robot_from_tool=self.pose.robot_from_tool,
            opening_mm=self.pose.opening_mm,
            error_mm=self.error_bar.position_mm,
            error_deg=self.error_bar.angle_deg,
            score=detection.match.score,
            outline=detection.outline,
            fingers=self.footprints_px,
        )
