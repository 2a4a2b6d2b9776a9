"""From detections to picks: run the filters, and choose among each part's tool poses."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from showonce.geometry import wrap_angle
from showonce.station.grippers.base import Gripper, ToolPose
from showonce.station.perception.detection import Detection
from showonce.station.perception.observation import Observation
from showonce.station.planning.candidate import PickCandidate, PlanningContext
from showonce.station.planning.collision import CollisionChecker
from showonce.station.planning.filters import CANDIDATE_FILTERS, DETECTION_FILTERS
from showonce.station.planning.grasp_store import GraspStore
from showonce.station.reasons import FilterFailure, Reason
from showonce.station.recipes import Recipe
from showonce.station.results import Pick, Refusal
from showonce.station.sections import WorkspaceConfig


@dataclass(frozen=True)
class PlannerParameters:
    # Along x and y. A symmetric part offers one heading at two positions; position breaks the tie, so noise does not.
    tie_break_deg_per_mm: tuple[float, float] = (0.001, 0.0006)


PARAMETERS = PlannerParameters()
_SORT_KEYS: dict[str, Callable[[Pick], float]] = {  # by [picking] order
    "best": lambda pick: -pick.score,
    "highest": lambda pick: -pick.robot_from_tool[2, 3],
    "x": lambda pick: pick.robot_from_tool[0, 3],
    "-x": lambda pick: -pick.robot_from_tool[0, 3],
    "y": lambda pick: pick.robot_from_tool[1, 3],
    "-y": lambda pick: -pick.robot_from_tool[1, 3],
}


class PickPlanner:
    def __init__(self, recipe: Recipe, workspace: WorkspaceConfig, gripper: Gripper, grasps: GraspStore) -> None:
        self._recipe, self._workspace, self._gripper, self._grasps = recipe, workspace, gripper, grasps

    def plan_picks(
        self, observation: Observation, detections: Sequence[Detection], part_name: str | None
    ) -> tuple[tuple[Pick, ...], tuple[Refusal, ...]]:
        """Plan the detections of `part_name`, or all if it is None.

        Each pick is checked with all other parts still in place, so a robot may skip any of them.
        """
        collisions = CollisionChecker(observation, detections, self._recipe.picking)
        context = PlanningContext(observation, self._recipe, self._workspace, self._gripper, collisions)
        picks, refusals = [], []
        for detection in detections:
            if part_name in (None, detection.name):
                if isinstance(plan := self._plan_pick(context, detection), Pick):
                    picks.append(plan)
                else:
                    refusals.append(Refusal(detection.name, plan.reason, plan.detail, detection.outline))
        return tuple(sorted(picks, key=_SORT_KEYS[self._recipe.picking.order])), tuple(refusals)

    def _plan_pick(self, context: PlanningContext, detection: Detection) -> Pick | FilterFailure:
        """Return the first candidate that passes every filter, or else the first candidate's failure."""
        if failure := _find_first_failure(check(context, detection) for check in DETECTION_FILTERS):
            return failure
        failures = []
        for grasp in self._grasps.get_grasps(detection.part):
            poses = self._gripper.generate_poses(context.observation, detection, grasp)
            if isinstance(poses, FilterFailure):
                return poses
            for pose in self._rank_reachable_poses(poses):
                candidate = PickCandidate(context, detection, pose)
                if not (failure := _find_first_failure(check(context, candidate) for check in CANDIDATE_FILTERS)):
                    return candidate.to_pick()
                failures.append(failure)
        if failures:
            return failures[0]
        low, high = self._recipe.gripper.wrist_deg
        return FilterFailure(Reason.WRIST_LIMIT, f"no grasp has a heading within wrist_deg=[{low:g}, {high:g}]")

    def _rank_reachable_poses(self, poses: Sequence[ToolPose]) -> list[ToolPose]:
        """Return the poses within wrist_deg, nearest to the centre of that range first."""
        low, high = self._recipe.gripper.wrist_deg
        x_weight, y_weight = PARAMETERS.tie_break_deg_per_mm
        ranked = []
        for pose in poses:
            matrix = pose.robot_from_tool
            deviation_deg = abs(wrap_angle(math.degrees(math.atan2(matrix[1, 0], matrix[0, 0])) - (low + high) / 2))
            if deviation_deg <= (high - low) / 2:
                ranked.append((deviation_deg + x_weight * matrix[0, 3] + y_weight * matrix[1, 3], pose))
        return [pose for _, pose in sorted(ranked, key=lambda entry: entry[0])]


def _find_first_failure(results: Iterable[FilterFailure | None]) -> FilterFailure | None:
    return next(filter(None, results), None)
