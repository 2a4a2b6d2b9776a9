"""Scoring a pick against the simulator's ground truth. Nothing here reaches the robot or the station."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from showonce.calibration import rigid
from showonce.geometry import Array, Pose, wrap_angle
from showonce.sim.catalogue import PART_TYPES, Placement, make_rectangle
from showonce.sim.cell import Cell
from showonce.sim.world import FINGER_THICKNESS_MM, FINGER_WIDTH_MM

CLEARANCE_MM = 5.0  # around each open finger, for a part with guaranteed clearance
MIN_LIFT_MM = 50.0
_HOLD_S = 0.3
_MAX_SLIP_MM = 1.0


@dataclass(frozen=True)
class PickAttempt:
    """One FIND request and its physical result."""

    requested: str | None
    status: int  # as the robot received it
    reason: str = ""  # why there was no pick
    offered: str | None = None  # the part type that the station offered
    lifted: bool = False  # a part of the requested type is held above the table without slipping
    collided: bool = False  # the robot touched anything other than that part, or that part before closing
    error_mm: float | None = None  # of the pose sent, from the taught grasp at the part's true pose
    error_deg: float | None = None
    error_bar_mm: float | None = None  # as the station reported it
    cycle_ms: float = 0.0


class PickScorer:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._jaws: dict[str, Array] = {}

    def record_grasp(self, placement: Placement, jaws_mm: Array) -> None:
        """Store the true position of the taught jaws, given the part's placement during teaching."""
        self._jaws[placement.part_type] = placement.robot_from_part.inverse().apply(jaws_mm)

    def compute_clearance_polygons(self, placement: Placement, opening_margin_mm: float) -> list[Array]:
        left, right = placement.robot_from_part.apply(self._jaws[placement.part_type])
        dx, dy = right - left
        length = math.hypot(dx, dy) + 2 * (opening_margin_mm + FINGER_THICKNESS_MM + CLEARANCE_MM)
        x, y = (left + right) / 2
        return [make_rectangle(x, y, length, FINGER_WIDTH_MM + 2 * CLEARANCE_MM, math.degrees(math.atan2(dy, dx)))]

    def measure_pose_error(
        self, part_type: str, robot_from_tool: Array
    ) -> tuple[str | None, float | None, float | None]:
        """Return the nearest body of `part_type`, and the pose's error from its grasp in millimetres and degrees."""
        symmetry, z_mm = PART_TYPES[part_type].symmetry, PART_TYPES[part_type].height_mm / 2
        closing_deg = math.degrees(math.atan2(robot_from_tool[1, 1], robot_from_tool[0, 1]))
        candidates = []
        for name, placement in self._cell.parts.items():
            for index in range(symmetry) if placement.part_type == part_type else ():
                jaws = np.c_[Pose(angle=360 * index / symmetry).apply(self._jaws[part_type]), (z_mm, z_mm)]
                left, right = rigid.apply(self._cell.get_body_pose(name), jaws)
                error_mm = math.dist((left + right) / 2, robot_from_tool[:3, 3])
                error_deg = abs(wrap_angle(closing_deg - math.degrees(math.atan2(*(right - left)[1::-1])), 180))
                candidates.append((error_mm + error_deg / 10, name, error_mm, error_deg))
        return min(candidates)[1:] if candidates else (None, None, None)

    def measure_lift(self, body: str | None) -> tuple[bool, bool]:
        """Hold the part in the air for _HOLD_S, and return (lifted, collided)."""
        cell = self._cell
        if body is None:
            return False, bool(cell.contacts)
        before = rigid.invert(cell.arm.pose) @ cell.get_body_pose(body)
        cell.step_physics(_HOLD_S)
        slip_mm = np.linalg.norm((rigid.invert(cell.arm.pose) @ cell.get_body_pose(body) - before)[:3, 3])
        lifted = cell.get_body_pose(body)[2, 3] > MIN_LIFT_MM and slip_mm < _MAX_SLIP_MM
        return bool(lifted), bool(cell.contacts - {(body, "gripping")})
