"""Typed replies to and from the flat record that protocol version 1 sends on every link."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from showonce.geometry import Array
from showonce.robots.messages import CalibrationReply, OffsetReply, PickReply, Reply, SampleReply, VersionReply

POSE_FIELD_COUNT = 7  # a position and a quaternion; brands with fewer fields are padded with zeros
_ReplyT = TypeVar("_ReplyT", bound=Reply)


class FlatReply(NamedTuple):
    id: int
    status: int
    part: int = 0
    pose: Array | None = None
    value: float = 0.0


# For each reply type: the attribute that each of FlatReply's fields carries.
_LAYOUTS: dict[type[Reply], dict[str, str]] = {
    Reply: {},
    VersionReply: {"value": "version"},
    PickReply: {"part": "part", "pose": "pose", "value": "opening_mm"},
    OffsetReply: {"part": "view", "pose": "pose", "value": "distance_mm"},
    SampleReply: {"value": "sample_count"},
    CalibrationReply: {"value": "error_mm"},
}
_INTEGER_VALUE_TYPES = (VersionReply, SampleReply)


def has_pose(reply_type: type[Reply]) -> bool:
    return "pose" in _LAYOUTS[reply_type]


def flatten_reply(reply: Reply) -> FlatReply:
    fields = {field: getattr(reply, attribute) for field, attribute in _LAYOUTS[type(reply)].items()}
    return FlatReply(reply.id, int(reply.status), **fields)


def unflatten_reply(flat: FlatReply, reply_type: type[_ReplyT]) -> _ReplyT:
    """The record does not name its type, which follows from the request's command."""
    attributes = {attribute: getattr(flat, field) for field, attribute in _LAYOUTS[reply_type].items()}
    if reply_type in _INTEGER_VALUE_TYPES:
        attributes[_LAYOUTS[reply_type]["value"]] = round(flat.value)
    return reply_type(flat.id, flat.status, **attributes)
