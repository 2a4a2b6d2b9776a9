"""The Ethernet Server (host control): ASCII requests over TCP port 80."""

from __future__ import annotations

import re
import socket

from showonce.calibration.pose_formats import PoseFormat
from showonce.errors import InputError
from showonce.robots.ascii_protocol import MAX_LINE_BYTES, LineSplitter
from showonce.robots.links.yaskawa.controller import (
    Controller,
    ControllerError,
    CoordinateFrame,
    Position,
    create_frame_error,
)

PORT = 80
_INTEGER, _POSITION_VARIABLE, _CARTESIAN = 1, 4, 1
_FRAMES: tuple[CoordinateFrame, ...] = ("base", "robot")
_INTEGER_PATTERN = re.compile(r"\s*[+-]?\d{1,5}\s*")


class EthernetServerController(Controller):
    def __init__(self, address: str, port: int = PORT, timeout_s: float = 1.0) -> None:
        self._splitter, self._lines = LineSplitter(), iter(list[bytes]())
        try:
            self._socket = socket.create_connection((address, port), timeout_s)
        except OSError as error:
            raise ControllerError(f"cannot reach the controller: {error.strerror or error}") from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._exchange_line("CONNECT Robot_access Keep-Alive:-1\r\n", "OK:")

    def read_integer(self, number: int) -> int:
        return parse_integer(self._send_request("SAVEV", f"{_INTEGER},{number}"))

    def write_integer(self, number: int, value: int) -> None:
        self._send_request("LOADV", f"{_INTEGER},{number},{value}", "0000")

    def read_position(self, number: int) -> Position:
        return parse_variable(self._send_request("SAVEV", f"{_POSITION_VARIABLE},{number}"), f"P{number:03}")

    def write_position(self, number: int, position: Position) -> None:
        values = PoseFormat.YASKAWA.encode(position.pose)
        pose = [f"{value:z.3f}" for value in values[:3]] + [f"{value:z.4f}" for value in values[3:]]
        header = (_POSITION_VARIABLE, number, _CARTESIAN, _FRAMES.index(position.frame))
        self._send_request("LOADV", ",".join(map(str, (*header, *pose, position.configuration, position.tool))), "0000")

    def read_current_position(self, frame: CoordinateFrame) -> Position:
        return parse_position(self._send_request("RPOSC", f"{_FRAMES.index(frame)},0").split(","), frame)

    def close(self) -> None:
        self._socket.close()

    def _send_request(self, command: str, data: str, expected_prefix: str = "") -> str:
        self._exchange_line(f"HOSTCTRL_REQUEST {command} {len(data) + 1}\r\n", "OK:")
        return self._exchange_line(f"{data}\r", expected_prefix)

    def _exchange_line(self, text: str, expected_prefix: str) -> str:
        """Replies have no id, so any failure closes the connection: a late reply would be mispaired."""
        try:
            self._socket.sendall(text.encode())
            while (line := next(self._lines, None)) is None:
                data = self._socket.recv(MAX_LINE_BYTES)
                if not data or len(self._splitter.partial_line) > MAX_LINE_BYTES:
                    raise ConnectionError("it closed the connection, or is not a Yaskawa controller")
                self._lines = self._splitter.feed_bytes(data)
        except OSError as error:
            self.close()
            raise ControllerError(f"lost the connection to the controller: {error.strerror or error}") from error
        reply = line.decode("ascii", "replace").strip()
        if not reply.startswith(expected_prefix) or reply.startswith(("NG", "ERROR")):
            self.close()
            raise ControllerError(f"the controller answered {text.strip()!r} with {reply!r}")
        return reply


def parse_integer(text: str) -> int:
    if not _INTEGER_PATTERN.fullmatch(text) or not -(2**15) <= int(text.strip()) < 2**15:
        raise ControllerError(f"expected an integer from the controller, not {text!r}")
    return int(text.strip())


def parse_variable(reply: str, source_name: str) -> Position:
    fields = reply.split(",")
    if len(fields) < 2:
        raise ControllerError(f"{source_name} has the invalid value {reply!r}")
    if parse_integer(fields[0]) != _CARTESIAN or (frame := parse_integer(fields[1])) not in range(len(_FRAMES)):
        raise create_frame_error(source_name)
    return parse_position(fields[2:], _FRAMES[frame])


def parse_position(fields: list[str], frame: CoordinateFrame) -> Position:
    """Six numbers, the configuration and the tool. External axes may follow; a seven-axis arm's elbow may not."""
    if len(fields) < 8:
        raise ControllerError(f"expected a position from the controller, not {','.join(fields)!r}")
    try:
        return Position(
            PoseFormat.YASKAWA.decode(fields[:6]), frame, parse_integer(fields[6]), parse_integer(fields[7])
        )
    except InputError as error:
        raise ControllerError(str(error)) from error
