"""The High Speed Ethernet Server: binary requests over UDP."""

from __future__ import annotations

import socket
import struct
import time

from showonce.calibration.pose_formats import PoseFormat
from showonce.errors import InputError
from showonce.robots.links.yaskawa.controller import (
    Controller,
    ControllerError,
    CoordinateFrame,
    Position,
    create_frame_error,
)

PORT = 10040
_MAX_ATTEMPT_COUNT = 3  # safe, since every request here reads or sets a variable
_COMMON_HEADER = "<4sHHBBBBI8s"  # magic, header size, data size, 3, robot control, is reply, id, block, eight nines
_REQUEST = struct.Struct(_COMMON_HEADER + "HHBB2x")  # command, instance, attribute, service
_REPLY = struct.Struct(_COMMON_HEADER + "BBBxH2x")  # service, status, words of added status, added status
_POSITION = struct.Struct("<13i")  # type, configuration, tool, user frame, extended configuration, eight axes
_MIN_POSITION_BYTES = 44  # six axes
_CURRENT_POSITION, _INTEGER, _POSITION_VARIABLE = 0x75, 0x7B, 0x7F
_READ_ALL, _WRITE_ALL, _READ_ONE, _WRITE_ONE = 0x01, 0x02, 0x0E, 0x10
_FIRST_ROBOT_CARTESIAN = 101
_FRAMES: dict[int, CoordinateFrame] = {16: "base", 17: "robot"}
_AXIS_SCALES = (1000,) * 3 + (10_000,) * 3  # per millimetre and per degree
_ERROR_MESSAGES = {
    0x08: "unknown command",
    0x09: "bad element",
    0x28: "no such variable",
    0x2060: "alarm or error",
    0x2080: "wrong mode",
    0x2100: "command remote is off",
    0xB001: "the position variable is undefined; teach it on the pendant",
    0xB003: "wrong data size",
    0xB004: "out of range",
}


class HsesController(Controller):
    def __init__(self, address: str, port: int = PORT, timeout_s: float = 1.0) -> None:
        self._timeout_s, self._request_id = timeout_s, 0
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.connect((address, port))  # so that datagrams from anyone else are dropped
        except OSError as error:
            self.close()
            raise ControllerError(f"cannot reach the controller: {error.strerror or error}") from error

    def read_integer(self, number: int) -> int:
        data = self._send_request(_INTEGER, number, 1, _READ_ONE)
        if len(data) not in (2, 4):
            raise ControllerError(f"I{number:03} has {len(data)} bytes, not 2 or 4")
        return int.from_bytes(data[:2], "little", signed=True)

    def write_integer(self, number: int, value: int) -> None:
        self._send_request(_INTEGER, number, 1, _WRITE_ONE, struct.pack("<h", value))

    def read_position(self, number: int) -> Position:
        return parse_position(self._send_request(_POSITION_VARIABLE, number, 0, _READ_ALL), f"P{number:03}")

    def write_position(self, number: int, position: Position) -> None:
        position_type = next(code for code, frame in _FRAMES.items() if frame == position.frame)
        axes = [
            round(value * scale)
            for value, scale in zip(PoseFormat.YASKAWA.encode(position.pose), _AXIS_SCALES, strict=True)
        ]
        record = (position_type, position.configuration, position.tool, 0, position.extended_configuration, *axes, 0, 0)
        self._send_request(_POSITION_VARIABLE, number, 0, _WRITE_ALL, _POSITION.pack(*record))

    def read_current_position(self, frame: CoordinateFrame) -> Position:
        """In the frame that the controller chooses: this protocol cannot ask for one."""
        data = self._send_request(_CURRENT_POSITION, _FIRST_ROBOT_CARTESIAN, 0, _READ_ALL)
        return parse_position(data, "the current position")

    def close(self) -> None:
        self._socket.close()

    def _send_request(self, command: int, instance: int, attribute: int, service: int, data: bytes = b"") -> bytes:
        try:
            for _ in range(_MAX_ATTEMPT_COUNT):
                self._request_id = (self._request_id + 1) % 256
                common = (b"YERC", _REQUEST.size, len(data), 3, 1, 0, self._request_id, 0, b"9" * 8)
                self._socket.send(_REQUEST.pack(*common, command, instance, attribute, service) + data)
                if (reply := self._receive_reply()) is not None:
                    return reply
        except OSError as error:
            raise ControllerError(f"cannot reach the controller: {error.strerror or error}") from error
        raise ControllerError(f"no reply in {_MAX_ATTEMPT_COUNT} attempts; check the address, and that HSES is enabled")

    def _receive_reply(self) -> bytes | None:
        deadline = time.monotonic() + self._timeout_s
        while (remaining_s := deadline - time.monotonic()) > 0:
            self._socket.settimeout(remaining_s)
            try:
                reply = parse_reply(self._socket.recv(2048), self._request_id)
            except TimeoutError:
                break
            if reply is not None:
                return reply
        return None


def parse_reply(packet: bytes, request_id: int) -> bytes | None:
    """Return the data of the reply to `request_id`, or None for a late, damaged or foreign packet."""
    if len(packet) < _REPLY.size:
        return None
    magic, header_size, data_size, _, _, is_reply, reply_id, _, _, _, status, _, added_status = _REPLY.unpack_from(
        packet
    )
    if (magic, header_size, is_reply, reply_id, data_size) != (
        b"YERC",
        _REPLY.size,
        1,
        request_id,
        len(packet) - _REPLY.size,
    ):
        return None
    if status:
        message = _ERROR_MESSAGES.get(added_status) or _ERROR_MESSAGES.get(status, "see its manual")
        raise ControllerError(
            f"the controller returned status {status:02X}, added status {added_status:04X}: {message}"
        )
    return packet[_REPLY.size :]


def parse_position(data: bytes, source_name: str) -> Position:
    if len(data) < _MIN_POSITION_BYTES:
        raise ControllerError(f"{source_name} has {len(data)} bytes, under {_MIN_POSITION_BYTES}")
    position_type, configuration, tool, _, extended, *axes = _POSITION.unpack_from(data.ljust(_POSITION.size, b"\0"))
    if position_type not in _FRAMES:
        raise create_frame_error(source_name)
    try:
        pose = PoseFormat.YASKAWA.decode([value / scale for value, scale in zip(axes, _AXIS_SCALES, strict=False)])
    except InputError as error:
        raise ControllerError(f"{source_name}: {error}") from error
    return Position(pose, _FRAMES[position_type], configuration, tool, extended)
