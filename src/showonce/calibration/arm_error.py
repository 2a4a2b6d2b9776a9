"""The pose-dependent, repeatable error of a robot arm: joint offsets and sag.

A wrist camera magnifies it by its distance to the scene, so a fixed part's measured position varies with the pose. This
linear model needs no kinematics.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from showonce.calibration import rigid
from showonce.errors import InputError
from showonce.geometry import Array

_SHAPES = {"pivot": (3,), "lowest": (12,), "highest": (12,), "gains": (6, 13)}


@dataclass(frozen=True)
class _ArmErrorParameters:
    """Constants of the ridge regression."""

    lever_fraction: float = 0.3  # of the camera's distance: weighs a rotation of one radian against a translation
    ridge_fraction: float = 0.1  # of the poses' variance: 15 to 30 samples do not determine 12 slopes


_PARAMETERS = _ArmErrorParameters()


@dataclass(frozen=True, eq=False)
class ArmError:
    """`gains` maps a pose's 12 elements and a constant 1 to a small rotation about `pivot` and a translation.

    Both are in the robot's frame. The elements are first clipped to the sampled range, `lowest` to `highest`.
    """

    pivot: Array
    lowest: Array
    highest: Array
    gains: Array

    @classmethod
    def fit(cls, reported: Sequence[Array], measured: Sequence[Array], pivot: Array) -> ArmError:
        """Fit by ridge regression, from flange poses `reported` by the robot and `measured` by the camera."""
        centred = rigid.make_transform(np.eye(3), pivot)
        errors = [
            rigid.invert(centred) @ t @ rigid.invert(r) @ centred for r, t in zip(reported, measured, strict=True)
        ]
        twists = np.array([np.r_[cv2.Rodrigues(error[:3, :3].copy())[0].ravel(), error[:3, 3]] for error in errors])
        elements = np.array([pose[:3].ravel() for pose in reported])
        lever_mm = _PARAMETERS.lever_fraction * np.linalg.norm(elements[:, 3::4] - pivot, axis=1).mean()
        weights = np.tile([lever_mm, lever_mm, lever_mm, 1], 3)
        deviations = (elements - elements.mean(0)) * weights
        ridge = _PARAMETERS.ridge_fraction * np.square(deviations).sum(1).mean() * np.eye(12)
        slopes = np.linalg.solve(deviations.T @ deviations + ridge, deviations.T @ twists).T * weights
        return cls(pivot, elements.min(0), elements.max(0), np.c_[slopes, twists.mean(0) - slopes @ elements.mean(0)])

    def correct_pose(self, robot_from_flange: Array) -> Array:
        elements = np.append(robot_from_flange[:3].ravel().clip(self.lowest, self.highest), 1)
        correction = rigid.from_vector(self.gains @ elements)
        correction[:3, 3] += self.pivot - correction[:3, :3] @ self.pivot
        pose: Array = correction @ robot_from_flange
        return pose

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).tolist() for name in _SHAPES}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> ArmError:
        arrays = {name: np.array(content[name], float).reshape(shape) for name, shape in _SHAPES.items()}
        if not all((np.abs(array) < rigid.MAX_DISTANCE_MM).all() for array in arrays.values()):
            raise InputError("arm_error must hold finite numbers")
        return cls(**arrays)
