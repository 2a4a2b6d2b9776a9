"""The simulated six-axis arm's dimensions, and the joint angles that reach a pose."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.transform import Rotation

from showonce.calibration import rigid
from showonce.errors import InputError
from showonce.geometry import Array

SHOULDER_MM = 200.0
LINK_MM = 400.0  # upper arm and forearm alike
TOOL_MM = 170.0  # from the wrist's centre to the tool centre


def tilt_pose(robot_from_tool: Array, about_x_deg: float, about_y_deg: float) -> Array:
    """Return the same position, with the tool rotated about the robot's axes."""
    rotation = Rotation.from_euler("xy", [about_x_deg, about_y_deg], degrees=True).as_matrix()
    return rigid.make_transform(rotation @ robot_from_tool[:3, :3], robot_from_tool[:3, 3])


def solve_inverse_kinematics(robot_from_tool: Array) -> Array:
    """Return joint angles in radians, elbow up. The axes are z, y, y, z, y, z; the last three intersect."""
    x, y, z = (robot_from_tool[:3, 3] - TOOL_MM * robot_from_tool[:3, 2]).tolist()
    reach = math.hypot(x, y, z - SHOULDER_MM)
    if not reach < 2 * LINK_MM:
        raise InputError(f"the arm cannot reach {robot_from_tool[:3, 3].round(1).tolist()}")
    base, elbow = math.atan2(y, x), 2 * math.acos(reach / (2 * LINK_MM))
    shoulder = math.atan2(math.hypot(x, y), z - SHOULDER_MM) - elbow / 2
    wrist = Rotation.from_euler("ZY", [base, shoulder + elbow]).as_matrix().T @ robot_from_tool[:3, :3]
    roll, bend = math.atan2(wrist[1, 2], wrist[0, 2]), math.acos(min(wrist[2, 2], 1.0))
    return np.array([base, shoulder, elbow, roll, bend, math.atan2(wrist[2, 1], -wrist[2, 0])])
