"""The result type of each station request. Lengths are millimetres, and poses are 4x4 matrices."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Self

from showonce.geometry import Array
from showonce.station.reasons import Outcome, Reason

SAME_PICK_DISTANCE_MM = 10.0  # picks from two results that are closer than this are taken for the same part instance


class BackgroundState(StrEnum):
    STILL = "still"
    MOVED = "moved"
    UNCHECKED = "unchecked"


@dataclass(frozen=True, slots=True, eq=False)
class Pick:
    part: str
    part_number: int  # from 1, in the station file's order
    robot_from_tool: Array
    opening_mm: float
    error_mm: float  # the error bar, from the match, the calibration and the part's height
    error_deg: float
    score: float
    outline: Array = field(repr=False)  # (n, 2), in frame pixels
    fingers: Array = field(repr=False)  # (fingers, vertices, 2): the tool's footprints, in frame pixels

    def to_dict(self) -> dict[str, Any]:
        names = "part", "part_number", "opening_mm", "error_mm", "error_deg", "score"
        return {name: getattr(self, name) for name in names} | {
            "robot_from_tool": self.robot_from_tool.tolist(),
            "outline": self.outline.round(1).tolist(),
            "fingers": self.fingers.round(1).tolist(),
        }


@dataclass(frozen=True, slots=True, eq=False)
class Refusal:
    """A detected part that must not be picked."""

    part: str
    reason: Reason
    detail: str
    outline: Array = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        outline = self.outline.round(1).tolist()
        return {"part": self.part, "reason": self.reason.label, "detail": self.detail, "outline": outline}


@dataclass(frozen=True, slots=True, eq=False)
class Offset:
    """The move back to a base view: the goal is `robot_from_tool @ tool_from_goal`."""

    tool_from_goal: Array
    distance_mm: float
    angle_deg: float

    def to_dict(self) -> dict[str, Any]:
        return {
            "tool_from_goal": self.tool_from_goal.tolist(),
            "distance_mm": self.distance_mm,
            "angle_deg": self.angle_deg,
        }


@dataclass(frozen=True, eq=False)
class Result:
    """The fields that every request's result has. A subclass's own fields keep their defaults when it fails."""

    request: ClassVar[str]  # the request's name in the journal
    is_timed: ClassVar[bool] = False  # whether cycle_ms counts toward the cycle time statistics

    outcome: Outcome = Outcome.OK
    reason: Reason = Reason.NONE
    detail: str = ""
    subject: str | None = None  # the requested part or view
    robot_from_tool: Array | None = field(default=None, repr=False)  # the pose sent with the request
    number: int = 0  # the station's sequence number of the request, from 1
    background: BackgroundState = BackgroundState.UNCHECKED
    cycle_ms: float = 0.0  # from the end of the capture to this result
    frame_age_ms: float = 0.0  # from the frame's time to this result
    image: Array | None = field(default=None, repr=False)

    @classmethod
    def from_failure(cls, reason: Reason, detail: str) -> Self:
        return cls(reason.outcome, reason, detail)

    def list_refusal_reasons(self) -> list[Reason]:
        return [self.reason] if self.outcome is Outcome.REFUSED else []

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values, without the image. Version 1 of the journal has the same keys for every request."""
        return {
            "number": self.number,
            "request": self.request,
            "subject": self.subject,
            "detail": self.detail,
            "samples": 0,
            "error_mm": 0.0,
            "cycle_ms": self.cycle_ms,
            "frame_age_ms": self.frame_age_ms,
            "robot_from_tool": None if self.robot_from_tool is None else self.robot_from_tool.tolist(),
            "outcome": self.outcome.value,
            "reason": self.reason.label,
            "background": self.background.value,
            "picks": [],
            "refusals": [],
            "offset": None,
        }


@dataclass(frozen=True, eq=False)
class FindResult(Result):
    request = "find"
    is_timed = True

    picks: tuple[Pick, ...] = ()  # in picking order
    refusals: tuple[Refusal, ...] = ()
    observation_time: float | None = None  # Unix seconds at which the parts had these poses

    def list_refusal_reasons(self) -> list[Reason]:
        return [refusal.reason for refusal in self.refusals] or super().list_refusal_reasons()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "picks": [pick.to_dict() for pick in self.picks],
            "refusals": [refusal.to_dict() for refusal in self.refusals],
        }


@dataclass(frozen=True, eq=False)
class OffsetResult(Result):
    request = "offset"
    is_timed = True

    offset: Offset | None = None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"offset": self.offset and self.offset.to_dict()}


@dataclass(frozen=True, eq=False)
class AddSampleResult(Result):
    request = "add_sample"

    sample_count: int = 0

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"samples": self.sample_count}


@dataclass(frozen=True, eq=False)
class SolveCalibrationResult(Result):
    request = "solve_calibration"

    error_mm: float = 0.0  # on held-out samples

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"error_mm": self.error_mm}


class BeginCalibrationResult(Result):
    request = "begin_calibration"


class CaptureResult(Result):
    request = "capture"


class TeachBackgroundResult(Result):
    request = "teach_background"


class TeachGraspResult(Result):
    """`subject` is the part whose grasp was stored."""

    request = "teach_grasp"


class TeachViewResult(Result):
    request = "teach_view"
