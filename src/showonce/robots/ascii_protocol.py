"""The ASCII protocol: splitting a byte stream into lines, and lines to and from messages."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import TypeVar

from showonce.calibration.pose_formats import BRANDS, PoseFormat
from showonce.errors import InputError
from showonce.geometry import Array
from showonce.robots.codec import POSE_FIELD_COUNT, FlatReply, flatten_reply, has_pose, unflatten_reply
from showonce.robots.messages import PROTOCOL_VERSION, BadRequestError, Command, Reply, Request, StatusCode

MAX_LINE_BYTES = 256
MAX_REPLY_BYTES = 80  # the length of a RAPID string, here including the line feed
MAX_REQUEST_ID = 9999
_LINE_END = re.compile(rb"[\r\n\0]")
_BRACKETS = re.compile(r"P?\[|[\]()]")  # so that a robot can send a pose as its language prints it
_SEPARATOR = re.compile(r"\s*,\s*|\s+")
_INTEGER = re.compile(r"\+?(\d{1,4})(\.0*)?")
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(E[+-]?\d+)?")
# Decimals of (position, orientation): first the controllers' resolution, then a fallback that always fits.
_BRAND_DECIMALS: dict[PoseFormat | None, tuple[tuple[int, int], ...]] = {
    PoseFormat.ABB: ((3, 6), (2, 5)),
    PoseFormat.UR: ((6, 6), (5, 5)),
}
_EULER_DECIMALS = ((3, 4), (2, 3))
_ReplyT = TypeVar("_ReplyT", bound=Reply)


class LineSplitter:
    """Yields complete lines however the stream is fragmented. It never buffers more than one line."""

    def __init__(self) -> None:
        self.partial_line = b""

    def feed_bytes(self, data: bytes) -> Iterator[bytes]:
        """A line over MAX_LINE_BYTES is truncated to one byte over that limit. Blank lines are skipped."""
        *lines, self.partial_line = (line[: MAX_LINE_BYTES + 1] for line in _LINE_END.split(self.partial_line + data))
        return (line for line in lines if line.strip() or len(line) > MAX_LINE_BYTES)


def parse_request(line: bytes, brand: PoseFormat | None) -> tuple[Request, PoseFormat]:
    """Return the request and the connection's brand after it, which HELLO sets."""
    name, *fields = _SEPARATOR.split(_BRACKETS.sub(" ", line.decode("ascii", "replace").upper()).strip())
    request_id = _parse_integer(fields[0]) if fields else None
    if len(line) > MAX_LINE_BYTES:
        detail = f"a line must not exceed {MAX_LINE_BYTES} characters"
        raise BadRequestError(StatusCode.LINE_TOO_LONG, detail, request_id or 0)
    if name not in Command.__members__ or request_id is None:
        detail = f"a line must start with a command and an id up to {MAX_REQUEST_ID}"
        raise BadRequestError(StatusCode.UNREADABLE, detail, request_id or 0)
    command, arguments = Command[name], fields[1:]
    if command is Command.HELLO:
        return Request(command, request_id), _parse_hello(arguments, request_id)
    if brand is None:
        detail = f"the first line must have the form HELLO,1,{PROTOCOL_VERSION},ur"
        raise BadRequestError(StatusCode.NO_HELLO, detail, request_id)
    subject = _parse_integer(arguments.pop(0)) if arguments and command.takes_subject else 0
    if subject is None:
        raise BadRequestError(StatusCode.UNREADABLE, f"{name} takes an integer after the id", request_id)
    if command.needs_pose or (arguments and command.has_optional_pose):
        return Request(command, request_id, subject, _parse_pose(arguments, brand, request_id)), brand
    if arguments:
        raise BadRequestError(StatusCode.UNREADABLE, f"too many fields for {name}", request_id)
    return Request(command, request_id, subject), brand


def _parse_pose(arguments: list[str], brand: PoseFormat, request_id: int) -> Array:
    if not all(map(_DECIMAL.fullmatch, arguments)):
        raise BadRequestError(StatusCode.BAD_POSE, "a pose's fields must be decimal numbers", request_id)
    try:
        return brand.decode(arguments)
    except InputError as error:
        raise BadRequestError(StatusCode.BAD_POSE, str(error), request_id) from error


def _parse_hello(arguments: list[str], request_id: int) -> PoseFormat:
    if arguments and _parse_integer(arguments[0]) != PROTOCOL_VERSION:
        raise BadRequestError(StatusCode.WRONG_VERSION, f"this server supports version {PROTOCOL_VERSION}", request_id)
    if len(arguments) != 2 or arguments[1].lower() not in map(str, BRANDS):
        detail = f"HELLO takes the version and one of {', '.join(map(str, BRANDS))}"
        raise BadRequestError(StatusCode.UNREADABLE, detail, request_id)
    return PoseFormat(arguments[1].lower())


def _parse_integer(text: str) -> int | None:
    match = _INTEGER.fullmatch(text)
    return int(match[1]) if match else None


def format_reply(reply: Reply, brand: PoseFormat | None) -> bytes:
    """Return eleven plain decimals in round brackets. A reply that does not fit becomes OUT_OF_RANGE."""
    flat, pose = flatten_reply(reply), [0.0] * POSE_FIELD_COUNT
    if brand and flat.pose is not None:
        is_finite = math.isfinite(flat.pose.sum())
        pose[: len(brand.fields)] = brand.encode(flat.pose) if is_finite else [math.nan] * len(brand.fields)
    if all(map(math.isfinite, (*pose, flat.value))):
        value_decimals = (3, 2 if flat.value < 10 else 1 if flat.value < 100 else 0)
        pose_decimals = _BRAND_DECIMALS.get(brand, _EULER_DECIMALS)
        for (position, orientation), value in zip(pose_decimals, value_decimals, strict=True):
            numbers = map(_format_decimal, (*pose, flat.value), [position] * 3 + [orientation] * 4 + [value])
            line = f"({flat.id},{flat.status},{flat.part},{','.join(numbers)})\n"
            if len(line) <= MAX_REPLY_BYTES:
                return line.encode()
    return format_reply(Reply(reply.id, StatusCode.OUT_OF_RANGE), None)


def _format_decimal(number: float, decimals: int) -> str:
    text = f"{number:z.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def format_request(request: Request, brand: PoseFormat) -> bytes:
    arguments: list[object] = [request.subject] if request.command.takes_subject else []
    if request.command is Command.HELLO:
        arguments = [PROTOCOL_VERSION, brand]
    elif request.pose is not None:
        arguments += [_format_decimal(number, 8) for number in brand.encode(request.pose)]
    return f"{','.join(map(str, [request.command.name, request.id, *arguments]))}\n".encode()


def parse_reply(line: bytes, brand: PoseFormat, reply_type: type[_ReplyT]) -> _ReplyT:
    fields = line.decode("ascii", "replace").strip().removeprefix("(").removesuffix(")").split(",")
    is_numeric = all(map(_DECIMAL.fullmatch, fields)) and "".join(fields[:3]).isdigit()
    if len(fields) != POSE_FIELD_COUNT + 4 or not is_numeric:
        raise InputError(f"not a showonce reply: {line[:MAX_REPLY_BYTES]!r}")
    request_id, status, part = map(int, fields[:3])
    pose = brand.decode(fields[3 : 3 + len(brand.fields)]) if has_pose(reply_type) and status == StatusCode.OK else None
    return unflatten_reply(FlatReply(request_id, status, part, pose, float(fields[-1])), reply_type)
