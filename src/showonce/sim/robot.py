"""The simulated robot's program. It has access only to the arm and a TCP client."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from showonce.calibration import rigid
from showonce.errors import ShowOnceError
from showonce.geometry import Array
from showonce.robots.client import Client
from showonce.robots.messages import OffsetReply, PickReply, Reply
from showonce.sim.cell import PARK_POSE, Arm
from showonce.sim.kinematics import tilt_pose
from showonce.sim.world import HELD_BOARD_MM

APPROACH_MM = 70.0
BASE_VIEW_POSE = rigid.make_tool_down_pose(455, 0, 170, 180)  # where the wrist camera's base view is taught
_STEERING_TOLERANCE_MM = 0.01
_MAX_CORRECTION_COUNT = 6
_ReplyT = TypeVar("_ReplyT", bound=Reply)


def generate_held_board_poses() -> Iterator[Array]:
    """Yield poses that show the board to the overhead camera across the table, at varied tilts and two heights."""
    tilts = itertools.cycle([(22, 0), (0, 20), (-22, 0), (0, -16), (15, 15), (-15, -12), (15, -12), (-15, 15), (0, 0)])
    positions = itertools.product((420, 520, 620), (-165, -55, 55, 165))
    for index, (x, y) in enumerate([*positions, (470, -110), (570, 110), (470, 110), (570, -110)]):
        pose = tilt_pose(
            rigid.make_tool_down_pose(x, y, 90 if index < 12 else 190, 180 + 20 * (index % 3 - 1)), *next(tilts)
        )
        yield pose @ rigid.make_transform(np.eye(3), (HELD_BOARD_MM, 0, 0))


def generate_wrist_poses() -> Iterator[Array]:
    """Yield poses that view the board on the table from all azimuths."""
    for index, azimuth in enumerate(np.linspace(0, 2 * np.pi, 12, endpoint=False)):
        tilt_deg = (22, 12)[index % 2]
        target = rigid.make_tool_down_pose(
            520 + 25 * np.sin(2 * azimuth), 25 * np.cos(2 * azimuth), 0, 180 + 30 * (index % 3 - 1)
        )
        target = tilt_pose(target, tilt_deg * np.cos(azimuth), tilt_deg * np.sin(azimuth))
        yield target @ rigid.make_transform(np.eye(3), (60, 0, -150 - 25 * (index % 4)))


class Robot:
    def __init__(self, arm: Arm) -> None:
        self._arm = arm

    def run_calibration(self, client: Client, poses: Iterator[Array]) -> float:
        """Returns the held-out error in millimetres. A sample in which the board is not detected is skipped."""
        require_ok(client.begin_calibration(), "begin a calibration")
        for pose in poses:
            self._arm.move_joints(pose)
            client.add_sample(self._arm.pose)
        self._arm.move_joints(PARK_POSE)
        return require_ok(client.solve_calibration(), "solve the calibration").error_mm

    def lift_part(self, pick: PickReply) -> None:
        """Approach the reply's pose, close the fingers and retract."""
        assert pick.pose is not None
        approach_pose = pick.pose @ rigid.make_transform(np.eye(3), (0, 0, -APPROACH_MM))
        self._arm.open_gripper(pick.opening_mm)
        self._arm.move_joints(approach_pose)
        self._arm.move_linear(pick.pose)
        self._arm.close_gripper()
        self._arm.move_linear(approach_pose)

    def drop_in_bin(self) -> None:
        self._arm.move_joints(PARK_POSE)
        self._arm.open_gripper(np.inf)

    def teach_view(self, client: Client) -> None:
        self._arm.move_joints(BASE_VIEW_POSE)
        require_ok(client.teach_view(1), "teach the view")

    def steer_back(self, client: Client) -> list[OffsetReply]:
        """Request the offset and move by it, until it is below _STEERING_TOLERANCE_MM or the request fails."""
        replies = []
        for _ in range(_MAX_CORRECTION_COUNT):
            replies.append(reply := client.measure_offset(1))
            if not reply.ok or reply.pose is None:
                break
            self._arm.move_joints(self._arm.pose @ reply.pose)
            if np.linalg.norm(reply.pose[:3, 3]) < _STEERING_TOLERANCE_MM:
                break
        return replies


def require_ok(reply: _ReplyT, action: str) -> _ReplyT:
    if not reply.ok:
        raise ShowOnceError(f"the station could not {action}: it replied with status {reply.status}")
    return reply
