"""The robot's side of the ASCII protocol, for scripts, tests and robots that are driven from Python."""

from __future__ import annotations

import socket
from typing import Self, TypeVar

from showonce.calibration.pose_formats import PoseFormat
from showonce.errors import ShowOnceError
from showonce.geometry import Array
from showonce.robots.ascii_protocol import MAX_LINE_BYTES, MAX_REQUEST_ID, format_request, parse_reply
from showonce.robots.messages import (
    CalibrationReply,
    Command,
    OffsetReply,
    PickReply,
    Reply,
    Request,
    SampleReply,
    VersionReply,
)

_ReplyT = TypeVar("_ReplyT", bound=Reply)


class Client:
    """Poses are 4x4 matrices in millimetres; `brand` selects only their format on the wire."""

    def __init__(self, port: int, brand: str = "ur", *, host: str = "127.0.0.1", timeout_s: float = 60.0) -> None:
        self._brand, self._request_id, self._address = PoseFormat(brand), 0, f"{host}:{port}"
        try:
            self._socket = socket.create_connection((host, port), timeout_s)
        except OSError as error:
            raise ShowOnceError(f"cannot connect to a station at {self._address}: {error.strerror or error}") from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb")
        if not (reply := self._send_request(Command.HELLO, VersionReply)).ok:
            self.close()
            raise ShowOnceError(f"the station at {self._address} rejected HELLO: {reply.label}")

    def find(self, part: int = 0, robot_from_tool: Array | None = None) -> PickReply:
        """Part 0 is any part. A wrist camera needs `robot_from_tool`."""
        return self._send_request(Command.FIND, PickReply, part, robot_from_tool)

    def take_next_pick(self) -> PickReply:
        return self._send_request(Command.NEXT, PickReply)

    def measure_offset(self, view: int = 1) -> OffsetReply:
        """The reply's pose is a move in the tool's frame: the goal is `robot_from_tool @ reply.pose`."""
        return self._send_request(Command.OFFSET, OffsetReply, view)

    def get_status(self) -> VersionReply:
        return self._send_request(Command.STATUS, VersionReply)

    def teach_view(self, view: int = 1) -> Reply:
        return self._send_request(Command.VIEW, Reply, view)

    def teach_grasp(self, robot_from_tool: Array) -> Reply:
        return self._send_request(Command.GRASP, Reply, pose=robot_from_tool)

    def teach_background(self) -> Reply:
        return self._send_request(Command.BACKGROUND, Reply)

    def begin_calibration(self) -> Reply:
        return self._send_request(Command.BEGIN, Reply)

    def add_sample(self, robot_from_tool: Array) -> SampleReply:
        return self._send_request(Command.SAMPLE, SampleReply, pose=robot_from_tool)

    def solve_calibration(self) -> CalibrationReply:
        return self._send_request(Command.SOLVE, CalibrationReply)

    def _send_request(
        self, command: Command, reply_type: type[_ReplyT], subject: int = 0, pose: Array | None = None
    ) -> _ReplyT:
        """Any failure closes the connection, so that a late reply cannot be paired with the next request."""
        self._request_id = self._request_id % MAX_REQUEST_ID + 1
        try:
            self._socket.sendall(format_request(Request(command, self._request_id, subject, pose), self._brand))
            if not (line := self._reader.readline(MAX_LINE_BYTES)):
                raise ShowOnceError("it closed the connection; is this computer listed in [links] robots?")
            reply = parse_reply(line, self._brand, reply_type)
            if reply.id != self._request_id:
                raise ShowOnceError(f"request {self._request_id} got a reply with id {reply.id}: {reply.label}")
        except (OSError, ShowOnceError) as error:
            self.close()
            raise ShowOnceError(f"the station at {self._address}: {error}") from error
        return reply

    def close(self) -> None:
        self._reader.close()
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
