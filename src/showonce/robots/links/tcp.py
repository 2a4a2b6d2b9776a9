"""The TCP link: the robot connects, sends a line of the ASCII protocol and reads one."""

from __future__ import annotations

import logging
import socket
import socketserver
import threading
import time
from typing import Annotated, ClassVar

from pydantic import Field

from showonce.calibration.pose_formats import PoseFormat
from showonce.robots.ascii_protocol import LineSplitter, format_reply, parse_request
from showonce.robots.links.base import LinkConfig, LinkHost, Port, Seconds
from showonce.robots.listener import Listener
from showonce.robots.messages import BadRequestError, Reply, StatusCode

log = logging.getLogger(__name__)
_POLL_INTERVAL_S = 0.25  # how often a silent connection checks stall_s
_ALWAYS_LOGGED_ERROR_COUNT = 8  # per connection; later errors are logged at powers of two only


class TcpConfig(LinkConfig):
    port: Port = 3000
    max_connections: Annotated[int, Field(ge=1, le=500)] = 64
    stall_s: Seconds = 10.0  # the timeout for completing a line, and for accepting a reply


class TcpLink(Listener):
    config_type: ClassVar[type[LinkConfig]] = TcpConfig

    def __init__(self, host: LinkHost, config: TcpConfig) -> None:
        self.dispatcher, self.stall_s, self.closing = host.dispatcher, config.stall_s, threading.Event()
        busy_reply = format_reply(Reply(0, StatusCode.TOO_MANY_CONNECTIONS), None)
        address = str(host.config.listen), config.port
        super().__init__(address, _ConnectionHandler, host.config.is_allowed, config.max_connections, busy_reply)

    def close(self) -> None:
        self.closing.set()
        super().close()


class _ConnectionHandler(socketserver.BaseRequestHandler):
    server: TcpLink
    request: socket.socket
    _brand: PoseFormat | None = None
    _error_count = 0

    def handle(self) -> None:
        peer = self.client_address[0]
        log.info("%s connected", peer)
        splitter, line_start_time = LineSplitter(), 0.0
        while not self.server.closing.is_set():
            self.request.settimeout(_POLL_INTERVAL_S)
            try:
                data = self.request.recv(4096)
            except TimeoutError:
                data = None
            if data == b"":
                return  # a partial line is never executed: FIND,7,1 may be the start of FIND,7,12
            is_new_line = not splitter.partial_line.strip()
            for line in splitter.feed_bytes(data or b""):
                # A web page can post to a port on this computer; its body must not be parsed as commands.
                if self.server.closing.is_set() or line.lower().startswith(b"host:"):
                    return
                self.request.settimeout(self.server.stall_s)
                self.request.sendall(self._handle_line(line))
                is_new_line = True
            if is_new_line:
                line_start_time = time.monotonic()
            elif time.monotonic() - line_start_time > self.server.stall_s:
                log.warning("%s did not end the line %r; end each with a line feed", peer, splitter.partial_line)
                return

    def _handle_line(self, line: bytes) -> bytes:
        try:
            request, self._brand = parse_request(line, self._brand)
            reply = self.server.dispatcher.handle_request(request, self)
        except BadRequestError as error:
            reply = error.to_reply()
            self._error_count += 1
            if self._error_count <= _ALWAYS_LOGGED_ERROR_COUNT or self._error_count.bit_count() == 1:
                log.warning("%s sent %r: %s", self.client_address[0], line, error)
        self.server.dispatcher.count_reply("tcp", reply)
        return format_reply(reply, self._brand)
