"""What a method hands to the verifier: poses with their evidence."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from showonce.find.match import PartGeometry, RejectionCode
from showonce.geometry import Array, Pose

Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Defect:
    """What a method's own evidence holds against a candidate."""

    code: RejectionCode
    message: str
    location: Point | None = None  # in the frame
    is_decisive: bool = True  # False: it only explains a low score


@dataclass(slots=True)
class Candidate:
    """The fields that `Match` also has mean the same, but the pose is as measured, whatever the ranges."""

    geometry: PartGeometry
    pose: Pose  # a mirrored candidate has the part's x negated first
    anchor: Point  # the point of the frame whose position `covariance` describes
    covariance: Array
    score: float
    min_score: float
    coverage: float
    clutter: float
    refined: bool
    angle_tolerance_deg: float  # how far outside a range a part that is inside it may be measured
    scale_tolerance: float  # likewise, as a fraction
    score_tolerance: float = 0.0  # a competing candidate's score that differs by less is equally good
    coverage_tolerance: float = 0.0  # likewise, between two edge fits
    margin: float = 1.0  # over competing poses that only the method has seen
    foreshortening: float = 0.0
    is_mirrored: bool = False
    defect: Defect | None = None

    @property
    def matrix(self) -> tuple[float, float, float, float, float, float]:
        """The map from the part to the frame, row by row."""
        pose, sign = self.pose, -1 if self.is_mirrored else 1
        cos, sin = pose.scale * math.cos(math.radians(pose.angle)), pose.scale * math.sin(math.radians(pose.angle))
        return sign * cos, sin, pose.x, -sign * sin, cos, pose.y


@dataclass(frozen=True, slots=True)
class SearchResult:
    candidates: list[Candidate]
    stages: Mapping[str, Array] = field(default_factory=dict)  # 8-bit BGR images by title, for `explain`
    advice: str = ""  # for when nothing is found
    diagnostics: list[Candidate] = field(default_factory=list)  # for `explain`: found with wider settings


def transport_covariance(covariance: Array, source: Point, target: Point, scale: float) -> Array:
    """Return a pose's 4x4 covariance at the point `target` of the frame, from that at `source`."""
    dx, dy, jacobian = target[0] - source[0], target[1] - source[1], np.eye(4)
    jacobian[:2, 2:] = (math.radians(dy), dx / scale), (-math.radians(dx), dy / scale)
    transported: Array = jacobian @ covariance @ jacobian.T
    return transported
