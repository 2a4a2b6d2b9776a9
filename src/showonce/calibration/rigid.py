"""Rigid transforms in space: 4x4 arrays in millimetres, named by both frames so that products chain."""

from __future__ import annotations

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

from showonce.errors import InputError
from showonce.geometry import Array

MAX_DISTANCE_MM = 1e6
_ROTATION_TOLERANCE = 2e-3  # admits a matrix that was printed with three decimals


def make_transform(rotation: ArrayLike, translation: ArrayLike) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, np.ravel(translation)
    return matrix


def invert(a_from_b: Array) -> Array:
    inverse_rotation = a_from_b[:3, :3].T
    return make_transform(inverse_rotation, -inverse_rotation @ a_from_b[:3, 3])


def apply(a_from_b: Array, points: ArrayLike) -> Array:
    """Transform one point (x, y, z), or an array of points, from frame b to frame a."""
    transformed: Array = np.asarray(points, float) @ a_from_b[:3, :3].T + a_from_b[:3, 3]
    return transformed


def from_vector(vector: ArrayLike) -> Array:
    """Build a transform from a rotation vector in radians followed by a translation."""
    components = np.asarray(vector, float).ravel()
    return make_transform(cv2.Rodrigues(components[:3])[0], components[3:])


def compute_angle_deg(first: Array, second: Array) -> float:
    """Return the angle of the relative rotation between two poses."""
    chord = float(np.linalg.norm(first[:3, :3] - second[:3, :3]))
    return math.degrees(2 * math.asin(min(chord / math.sqrt(8), 1.0)))


def make_tool_down_pose(x: float, y: float, z: float, yaw_deg: float) -> Array:
    """Return the pose of a tool that points along -z, with its x axis rotated `yaw_deg` from the robot's."""
    c, s = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
    return make_transform([[c, s, 0.0], [s, -c, 0.0], [0.0, 0.0, -1.0]], (x, y, z))


def project_to_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    rotation: Array = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    return rotation


def validate_pose(pose: ArrayLike, *, allow_reflection: bool = False) -> Array:
    """Return `pose` with its rotation orthonormalised. Raise InputError unless it is a rigid transform."""
    matrix = np.asarray(pose, float)
    if matrix.shape != (4, 4) or not (np.abs(matrix) <= MAX_DISTANCE_MM).all():
        raise InputError("a pose must be a 4x4 matrix of finite numbers, within a kilometre of the origin")
    if np.abs(matrix[3] - (0, 0, 0, 1)).max() > _ROTATION_TOLERANCE:
        raise InputError("a pose's last row must be 0 0 0 1; write the matrix row by row")
    handedness = -1 if allow_reflection and np.linalg.det(matrix[:3, :3]) < 0 else 1
    rotation = handedness * project_to_rotation(handedness * matrix[:3, :3])
    if np.abs(rotation - matrix[:3, :3]).max() > _ROTATION_TOLERANCE:
        raise InputError("a pose's upper left 3x3 must be a rotation, with no scale or mirror")
    return make_transform(rotation, matrix[:3, 3])
