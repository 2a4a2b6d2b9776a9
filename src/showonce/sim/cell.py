"""The cell's physics: an arm that moves, fingers that grip by friction, and parts that only contact can move."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from showonce.calibration import rigid
from showonce.errors import InputError
from showonce.geometry import Array
from showonce.sim.catalogue import PART_TYPES, Placement, get_part_type
from showonce.sim.engine import mujoco
from showonce.sim.kinematics import solve_inverse_kinematics
from showonce.sim.world import BIN_MM, COPY_COUNT, HIDDEN_GROUP, MAX_OPENING_MM, SERVO_LAG_S, build_model

TICK_S = 0.01  # between servo commands, and between collision checks
PARK_POSE = rigid.make_tool_down_pose(*BIN_MM, 130, 225)  # over the bin, out of the overhead camera's view
_JOINT_SPEED_RAD_S = 1.5  # the mean over a move
_LINEAR_SPEED_MM_S = 200.0


class Arm:
    """The robot program's whole interface to the simulation: motion commands and encoder readings."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell

    @property
    def pose(self) -> Array:
        """Robot from tool."""
        return _get_pose(self._cell.data.site("tool"))

    def move_joints(self, robot_from_tool: Array) -> None:
        """Move to `robot_from_tool` by joint interpolation, and stop."""
        start = self._cell.data.ctrl[:6].copy()
        joint_delta = solve_inverse_kinematics(robot_from_tool) - start
        self._follow_trajectory(
            lambda fraction: start + fraction * joint_delta, float(np.abs(joint_delta).max()) / _JOINT_SPEED_RAD_S
        )

    def move_linear(self, robot_from_tool: Array) -> None:
        """Move along a line to `robot_from_tool`, whose orientation must be the current one."""
        displacement = np.zeros((4, 4))
        displacement[:3, 3] = self.pose[:3, 3] - robot_from_tool[:3, 3]
        duration_s = float(np.linalg.norm(displacement)) / _LINEAR_SPEED_MM_S
        self._follow_trajectory(
            lambda fraction: solve_inverse_kinematics(robot_from_tool + (1 - fraction) * displacement), duration_s
        )

    def open_gripper(self, opening_mm: float) -> None:
        self._cell.data.ctrl[6] = min(opening_mm, MAX_OPENING_MM) / 1000
        self._cell.is_gripping = False
        self._cell.step_physics(0.15)

    def close_gripper(self) -> None:
        self._cell.data.ctrl[6] = -0.01  # past closed, so that thin parts get the full force
        self._cell.is_gripping = True
        self._cell.step_physics(0.15)

    def _follow_trajectory(self, compute_joints: Callable[[float], Array], duration_s: float) -> None:
        tick_count = math.ceil(max(duration_s, 0.3) / TICK_S)
        path = np.array([compute_joints(t**3 * (10 - 15 * t + 6 * t * t)) for t in np.linspace(0, 1, tick_count + 1)])
        compensated_path = path + np.gradient(path, TICK_S, axis=0) * SERVO_LAG_S
        for before, after in itertools.pairwise(compensated_path):
            self._cell.step_physics(TICK_S, (before, after))
        self._cell.data.ctrl[:6] = path[-1]
        self._cell.step_physics(0.15)


class Cell:
    """The simulator's ground truth. A robot program gets only `arm`."""

    def __init__(self, board_image: Array, board_mm: tuple[float, float], dark_parts: bool = False) -> None:
        self.model = build_model(board_image, board_mm, dark_parts)
        self.data = mujoco.MjData(self.model)
        self.lock = threading.Lock()  # held while the state changes, so that a camera renders a consistent state
        self.arm = Arm(self)
        self.on_tick: Callable[[], None] | None = None
        self.is_gripping = False
        self.contacts: set[tuple[str, str]] = set()
        self._active_bodies: dict[str, str] = {}
        model = self.model
        self._is_robot = model.body_rootid[model.geom_bodyid] == model.body("turret").id
        self._body_names = [model.body(body).name or "arm" for body in model.geom_bodyid]
        self.reset_layout([])

    def reset_layout(self, placements: Sequence[Placement]) -> None:
        """Reset the simulation, with the arm parked and `placements` on the table."""
        part_types = [get_part_type(placement.part_type).name for placement in placements]
        if max(map(part_types.count, PART_TYPES)) > COPY_COUNT:
            raise InputError(f"the cell has {COPY_COUNT} parts of each type")
        placements_by_body = {
            f"{p.part_type}{part_types[:index].count(p.part_type)}": p for index, p in enumerate(placements)
        }
        with self.lock:
            now = self.data.time
            mujoco.mj_resetData(self.model, self.data)
            self.data.time = now
            self.data.qpos[:6] = self.data.ctrl[:6] = solve_inverse_kinematics(PARK_POSE)
            for name in (f"{part_type}{copy}" for part_type in PART_TYPES for copy in range(COPY_COUNT)):
                self._place_body(name, placements_by_body.get(name))
            mujoco.mj_forward(self.model, self.data)
        self._active_bodies = {name: placement.part_type for name, placement in placements_by_body.items()}
        self.is_gripping = False
        self.contacts.clear()

    def _place_body(self, name: str, placement: Placement | None) -> None:
        """An unused part is hidden and suspended far away, where it generates no contacts."""
        body = self.model.body(name)
        self.model.body_gravcomp[body.id] = placement is None
        self.model.geom(name).group = HIDDEN_GROUP if placement is None else 0
        state = self.data.joint(body.jntadr[0]).qpos
        if placement is None:
            state[:3] = -5, body.id, 1
        else:
            half_angle = math.radians(placement.heading_deg) / 2
            state[:3] = np.divide((placement.x_mm, placement.y_mm, placement.z_mm), 1000)
            state[3:] = math.cos(half_angle), 0, 0, math.sin(half_angle)

    def step_physics(self, duration_s: float, ramp: tuple[Array, Array] | None = None) -> None:
        """Advance by `duration_s`, adding the robot's contacts to `contacts` as (body name, "gripping" or "hitting").

        Over each tick the servos' targets follow `ramp`. Step changes would shake a part out of the fingers.
        """
        steps = round(TICK_S / self.model.opt.timestep)
        for _ in range(round(duration_s / TICK_S)):
            with self.lock:
                for step in range(steps):
                    if ramp:
                        self.data.ctrl[:6] = ramp[0] + (ramp[1] - ramp[0]) * (step / steps)
                    mujoco.mj_step(self.model, self.data)
            pairs = self.data.contact.geom[self.data.contact.dist < 0]
            is_robot = self._is_robot[pairs]
            for robot_geom, other_geom in np.where(is_robot[:, :1], pairs, pairs[:, ::-1])[
                is_robot[:, 0] != is_robot[:, 1]
            ].tolist():
                by_fingers = self.is_gripping and self._body_names[robot_geom] in ("left", "right")
                self.contacts.add((self._body_names[other_geom], "gripping" if by_fingers else "hitting"))
            if self.on_tick:
                self.on_tick()

    @property
    def parts(self) -> dict[str, Placement]:
        """The current placement of each active part, by body name."""
        poses = {name: self.get_body_pose(name).tolist() for name in self._active_bodies}
        return {
            name: Placement(self._active_bodies[name], x, y, math.degrees(math.atan2(yx, xx)), z)
            for name, ((xx, _, _, x), (yx, _, _, y), (_, _, _, z), _) in poses.items()
        }

    def get_body_pose(self, name: str) -> Array:
        return _get_pose(self.data.body(name))

    def get_camera_pose(self, name: str) -> Array:
        """In OpenCV's camera axes. MuJoCo's cameras look along -z, with y up."""
        pose: Array = _get_pose(self.data.camera(name)) @ np.diag([1, -1, -1, 1])
        return pose

    def set_board_location(self, location: Literal["held", "lying"] | None) -> None:
        """Attach the calibration board to the gripper, lay it on the table, or hide it."""
        for name, geom_location in ("held board", "held"), ("board handle", "held"), ("lying board", "lying"):
            self.model.geom(name).group = 0 if geom_location == location else HIDDEN_GROUP

    def set_lighting(self, brightness: float, slope: Sequence[float]) -> None:
        """`brightness` is 1 by default; `slope` is the light direction's x and y over its z."""
        lamp = self.model.light("lamp")
        lamp.diffuse = 0.6 * brightness
        lamp.dir = np.array([*slope, -1]) / math.hypot(*slope, 1)
        self._update_kinematics()

    def bump_camera(self, x_mm: float, y_mm: float) -> None:
        self.model.camera("overhead").pos[:2] += x_mm / 1000, y_mm / 1000
        self._update_kinematics()

    def _update_kinematics(self) -> None:
        with self.lock:
            mujoco.mj_forward(self.model, self.data)


def _get_pose(item: Any) -> Array:
    return rigid.make_transform(item.xmat.reshape(3, 3), item.xpos * 1000)
