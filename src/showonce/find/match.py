"""What a search returns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from showonce.find.footprint import build_footprint
from showonce.geometry import Array, Pose, PoseUncertainty
from showonce.grasp import Grasp

MAX_REJECTIONS = 10


@dataclass(frozen=True, eq=False)
class PartGeometry:
    """What every match of a part shares, in teach pixels measured from the region's centre."""

    name: str
    method: str
    outline: Array
    grasps: tuple[Grasp, ...]
    symmetry: int = 1  # the number of equivalent rotations: 1 for none, 0 for a round part
    symmetry_centre: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def radius(self) -> float:
        """The distance from the origin to the furthest point of the outline."""
        return max(float(np.linalg.norm(self.outline, axis=1).max()), 1.0)

    @cached_property
    def footprint(self) -> Array:
        return build_footprint(self.outline)


@dataclass(frozen=True, slots=True)
class Match(PoseUncertainty):
    """One instance of a part. (x, y) is where the centre of the taught region lies in the frame."""

    x: float
    y: float
    angle: float
    scale: float
    score: float  # from 0 to 1
    coverage: float  # the fraction of the part that the frame confirms
    clutter: float  # from 0 to 1: how much lies on the part that was not taught
    cut: bool  # the part reaches past the frame's border
    refined: bool  # the pose is a sub-pixel fit, not a network's estimate
    covariance: Array = field(repr=False, compare=False)
    geometry: PartGeometry = field(repr=False, compare=False)
    margin: float = 1.0  # over the best competing candidate: another part or angle, or a mirror image
    foreshortening: float = 0.0  # how much shorter one axis is than the other: the part or the camera is tilted

    @property
    def name(self) -> str:
        return self.geometry.name

    @property
    def pose(self) -> Pose:
        """Frame from part, where the part's origin is the centre of the taught region."""
        return Pose(self.x, self.y, self.angle, self.scale)

    @property
    def outline(self) -> Array:
        return self.pose.apply(self.geometry.outline)

    @property
    def grasps(self) -> tuple[Grasp, ...]:
        return tuple(grasp.transform(self.pose) for grasp in self.geometry.grasps)

    def covariance_at(self, x: float, y: float) -> Array:
        """The 2x2 covariance of a point of the frame that moves with the part, such as a grasp's centre."""
        dx, dy = x - self.x, y - self.y
        jacobian = np.array([[1, 0, math.radians(dy), dx / self.scale], [0, 1, -math.radians(dx), dy / self.scale]])
        covariance: Array = jacobian @ self.covariance @ jacobian.T
        return covariance

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON: the one form that every interface prints."""
        names = (
            "name x y angle scale score coverage clutter margin foreshortening cut refined sigma_x sigma_y sigma_angle"
        )
        return {name: getattr(self, name) for name in names.split()} | {
            "grasps": [asdict(grasp) for grasp in self.grasps],
            "outline": self.outline.round(2).tolist(),
        }


class RejectionCode(StrEnum):
    LOW_SCORE = "low_score"
    VARIANT = "variant"
    COLOUR = "colour"
    REJECT_EXAMPLE = "reject_example"
    REVERSED_CONTRAST = "reversed_contrast"
    MIRRORED = "mirrored"
    ANGLE = "angle"
    SCALE = "scale"
    TILTED = "tilted"
    OVERLAP = "overlap"


@dataclass(frozen=True, slots=True)
class Rejection:
    """A candidate that was not returned, and why."""

    match: Match
    reason: str
    code: RejectionCode
    location: tuple[float, float] | None = None  # of the difference from the taught part, in the frame

    def to_dict(self) -> dict[str, Any]:
        return self.match.to_dict() | {"reason": self.reason, "code": self.code.value, "location": self.location}


@dataclass(frozen=True)
class Explanation:
    """A search with its rejected candidates. Iterating gives the rejected candidates, best first."""

    matches: list[Match]
    rejected: list[Rejection] = field(default_factory=list)
    stages: Mapping[str, Array] = field(default_factory=dict, repr=False)  # 8-bit BGR images by title
    advice: str = ""

    def __iter__(self) -> Iterator[Rejection]:
        return iter(self.rejected)

    def __len__(self) -> int:
        return len(self.rejected)

    def __getitem__(self, index: int) -> Rejection:
        return self.rejected[index]

    def __str__(self) -> str:
        lines = [f"{len(self.matches)} found, {len(self.rejected)} rejected"]
        for number, rejection in enumerate(self.rejected, 1):
            m = rejection.match
            location = "; see ({:.0f}, {:.0f})".format(*rejection.location) if rejection.location else ""
            lines.append(
                f"{number}. {m.name} at ({m.x:.1f}, {m.y:.1f}), {m.angle:.1f} deg: {rejection.reason}{location}"
            )
        return "\n".join([*lines, self.advice]).rstrip()
