"""Requests and typed replies, the same on every link."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.station import Outcome, Reason

PROTOCOL_VERSION = 1


class Command(IntEnum):
    """TCP sends the name; Modbus and Yaskawa send the number."""

    FIND = 1
    NEXT = 2
    OFFSET = 3
    STATUS = 4
    VIEW = 5
    GRASP = 6
    BACKGROUND = 7
    BEGIN = 8
    SAMPLE = 9
    SOLVE = 10
    HELLO = 11

    @property
    def takes_subject(self) -> bool:
        return self in (Command.FIND, Command.OFFSET, Command.VIEW)

    @property
    def needs_pose(self) -> bool:
        return self in (Command.GRASP, Command.SAMPLE)

    @property
    def has_optional_pose(self) -> bool:
        """Only a wrist camera needs it."""
        return self is Command.FIND


class StatusCode(IntEnum):
    """A reply's status is one of these or a station's `Reason`. 0 is never sent, since unset variables hold it."""

    OK = 1
    NONE = 2
    UNREADABLE = 60
    LINE_TOO_LONG = 61
    NO_HELLO = 62
    WRONG_VERSION = 63
    BAD_POSE = 64
    OUT_OF_RANGE = 65
    TOO_MANY_CONNECTIONS = 66
    READ_BACK_DIFFERS = 67


_STATUS_LABELS: dict[int, str] = {int(member): member.name.lower() for member in (*Reason, *StatusCode)}


@dataclass(frozen=True, eq=False)
class Request:
    command: Command
    id: int
    subject: int = 0  # the part or view, from 1; 0 is any part, or the first view
    pose: Array | None = None


@dataclass(frozen=True, eq=False)
class Reply:
    """A reply without a payload. A subclass's own fields keep their defaults unless the status is OK."""

    id: int
    status: int

    @property
    def ok(self) -> bool:
        return self.status == StatusCode.OK

    @property
    def outcome(self) -> Outcome:
        if self.status in (StatusCode.OK, StatusCode.NONE):
            return Outcome.OK if self.ok else Outcome.NONE
        return Outcome.REFUSED if Reason.COVERED <= self.status < Reason.CAMERA else Outcome.FAULT

    @property
    def label(self) -> str:
        return _STATUS_LABELS.get(self.status, str(self.status))


@dataclass(frozen=True, eq=False)
class VersionReply(Reply):
    version: int = PROTOCOL_VERSION  # sent with every status


@dataclass(frozen=True, eq=False)
class PickReply(Reply):
    part: int = 0
    pose: Array | None = None  # robot from tool
    opening_mm: float = 0.0


@dataclass(frozen=True, eq=False)
class OffsetReply(Reply):
    view: int = 0
    pose: Array | None = None  # tool from goal
    distance_mm: float = 0.0


@dataclass(frozen=True, eq=False)
class SampleReply(Reply):
    sample_count: int = 0


@dataclass(frozen=True, eq=False)
class CalibrationReply(Reply):
    error_mm: float = 0.0  # on held-out samples


class BadRequestError(InputError):
    """A request that a link rejects. `request_id` is 0 if it could not be parsed."""

    def __init__(self, code: StatusCode, detail: str, request_id: int = 0) -> None:
        super().__init__(detail)
        self.code, self.request_id = code, request_id

    def to_reply(self) -> Reply:
        return Reply(self.request_id, self.code)


def parse_command_number(number: int, request_id: int) -> Command:
    if number not in list(Command):
        raise BadRequestError(StatusCode.UNREADABLE, f"there is no command {number}", request_id)
    return Command(number)
