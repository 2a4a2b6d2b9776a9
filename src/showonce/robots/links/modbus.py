"""The Modbus TCP link: a PLC writes a request into holding registers and polls until the reply has its id."""

from __future__ import annotations

import asyncio
import logging
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar, Literal

from showonce.calibration.pose_formats import PoseFormat
from showonce.errors import InputError, require_extra
from showonce.robots.codec import POSE_FIELD_COUNT, flatten_reply
from showonce.robots.links.base import LinkConfig, LinkHost, Port
from showonce.robots.messages import (
    PROTOCOL_VERSION,
    BadRequestError,
    Reply,
    Request,
    StatusCode,
    parse_command_number,
)

log = logging.getLogger(__name__)
REQUEST_REGISTERS = slice(0, 4 + 2 * POSE_FIELD_COUNT)  # id, command, subject, 1 if FIND has a pose; pose
REPLY_REGISTERS = slice(100, 108 + 2 * POSE_FIELD_COUNT)  # id, status, part, version; pose, value, WORD_ORDER_MARK
WORD_ORDER_MARK = 1234.5  # reads as 8.6e9 in the wrong word order
_NO_REPLY = Reply(0, 0)


class ModbusConfig(LinkConfig):
    port: Port = 5020
    pose_format: Literal["yaskawa", "fanuc", "kuka", "abb", "ur"] = "fanuc"
    word_order: Literal["high-first", "low-first"] = "high-first"


class ModbusLink:
    """Only the event loop's thread accesses the registers, so a PLC never reads a partial reply."""

    config_type: ClassVar[type[LinkConfig]] = ModbusConfig
    problem = ""  # once it listens, it has no connection of its own to lose

    def __init__(self, host: LinkHost, config: ModbusConfig) -> None:
        self._host, self._pose_format = host, PoseFormat(config.pose_format)
        self._byte_order = ">" if config.word_order == "high-first" else "<"
        self._reply_words = self._encode_reply(_NO_REPLY)
        self._client = object()
        self._pending_task: asyncio.Task[None] | None = None
        self._executor = ThreadPoolExecutor(1, "modbus request")
        self._loop = asyncio.new_event_loop()
        try:
            self.port = self._loop.run_until_complete(self._start_server(config.port))
        except BaseException:
            self._loop.close()
            raise
        self._thread = threading.Thread(target=self._loop.run_forever, name="modbus", daemon=True)
        self._thread.start()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._server.stop_listening(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._executor.shutdown()
        self._loop.close()

    async def _start_server(self, port: int) -> int:
        with require_extra("plc"):  # imported here, so that a station file with this link opens without pymodbus
            from showonce.robots.links.modbus_server import RegisterServer
        address = str(self._host.config.listen), port
        self._server = RegisterServer(
            address, REQUEST_REGISTERS, REPLY_REGISTERS, self._accept_peer, self._handle_access
        )
        return await self._server.start_listening()

    def _accept_peer(self, address: str) -> bool:
        if not self._host.config.is_allowed(address):
            log.warning("Modbus rejected %s: not listed in [links]", address)
            return False
        self._client = object()  # a new connection does not own the pick queue
        return True

    def _handle_access(self, address: int, written: list[int], registers: list[int]) -> None:
        # PLCs rewrite their outputs every scan, so only a change of id is a request.
        if written and address == REQUEST_REGISTERS.start and written[0] != registers[address]:
            self._reply_words = self._encode_reply(_NO_REPLY)
            if self._pending_task and self._pending_task.cancel():
                self._client = object()  # the cancelled request may never run, so it cannot discard the picks itself
            if written[0]:
                words = [*written, *registers[len(written) : REQUEST_REGISTERS.stop]]
                self._pending_task = asyncio.create_task(self._handle_request(words))
        registers[REPLY_REGISTERS] = self._reply_words

    async def _handle_request(self, words: list[int]) -> None:
        dispatcher = self._host.dispatcher
        try:
            request = self._decode_request(words)
            reply = await self._loop.run_in_executor(self._executor, dispatcher.handle_request, request, self._client)
        except BadRequestError as error:
            log.warning("Modbus request %d: %s", error.request_id, error)
            reply = error.to_reply()
        dispatcher.count_reply("modbus", reply)
        self._reply_words = self._encode_reply(reply)

    def _decode_request(self, words: list[int]) -> Request:
        request_id, command_number, subject, has_pose, *pose_words = words
        command = parse_command_number(command_number, request_id)
        if not (command.needs_pose or (has_pose and command.has_optional_pose)):
            return Request(command, request_id, subject)
        data = struct.pack(f"{self._byte_order}{len(pose_words)}H", *pose_words)
        floats = struct.unpack_from(f"{self._byte_order}{len(self._pose_format.fields)}f", data)
        try:
            pose = self._pose_format.decode(list(floats))
        except InputError as error:
            raise BadRequestError(StatusCode.BAD_POSE, f"{error}; check word_order", request_id) from error
        return Request(command, request_id, subject, pose)

    def _encode_reply(self, reply: Reply) -> list[int]:
        flat = flatten_reply(reply)
        pose = [] if flat.pose is None else self._pose_format.encode(flat.pose)
        floats = [*pose, *[0.0] * (POSE_FIELD_COUNT - len(pose)), flat.value, WORD_ORDER_MARK]
        data = struct.pack(f"{self._byte_order}{len(floats)}f", *floats)
        words = struct.unpack(f"{self._byte_order}{2 * len(floats)}H", data)
        return [flat.id, flat.status, flat.part, PROTOCOL_VERSION, *words]
