"""How a request ends, and the reason codes that robots receive."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, StrEnum
from typing import NamedTuple

from showonce.errors import ShowOnceError


class Outcome(StrEnum):
    OK = "ok"
    NONE = "none"  # the search ran and found no part
    REFUSED = "refused"  # something was detected, but acting on it is unsafe
    FAULT = "fault"  # the request could not be executed


class Reason(IntEnum):
    """Robots receive these numbers, so they never change: 10 to 49 are refusals, 50 and up are faults."""

    NONE = 0
    COVERED = 10
    CUT = 11
    OUTSIDE_CALIBRATION = 12
    OUTSIDE_WORKSPACE = 13
    UNCERTAIN = 14
    AMBIGUOUS = 15
    FINGERS_BLOCKED = 16
    WRIST_LIMIT = 17
    CAMERA_MOVED = 18
    NO_DEPTH = 19
    BOARD_NOT_SEEN = 20
    CALIBRATION_REFUSED = 21
    TOO_WIDE = 22
    GRASP_REFUSED = 23
    VIEW_NOT_SEEN = 24
    TILTED = 25
    NO_QUEUE = 49
    CAMERA = 50
    NOT_CALIBRATED = 51
    UNKNOWN_NAME = 52
    NOT_LOADED = 53
    DEADLINE = 54
    DISK = 55
    BAD_REQUEST = 56
    INTERNAL = 59

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def outcome(self) -> Outcome:
        return Outcome.FAULT if self >= Reason.CAMERA else Outcome.REFUSED


class FilterFailure(NamedTuple):
    """Why one part or one grasp is refused. `detail` names the setting that decides."""

    reason: Reason
    detail: str


class StationError(ShowOnceError):
    """An error that ends a whole request, with the reason code for the robot."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@contextmanager
def map_errors_to(reason: Reason) -> Iterator[None]:
    """Convert a ShowOnceError raised in the block to a StationError with `reason`, unless it is one already."""
    try:
        yield
    except StationError:
        raise
    except ShowOnceError as error:
        raise StationError(reason, str(error)) from error
