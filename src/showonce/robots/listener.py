"""A TCP server with an allow list, a connection limit and one thread per connection."""

from __future__ import annotations

import logging
import os
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from showonce.errors import ShowOnceError

log = logging.getLogger(__name__)
# A robot that loses power never closes its socket. These probes release its connection within a minute.
_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


class ListenError(ShowOnceError):
    def __init__(self, address: tuple[str, int], cause: str) -> None:
        super().__init__(f"cannot listen on {address[0]}:{address[1]}: {cause}; check the address and port in [links]")


class Listener(socketserver.ThreadingTCPServer):
    """`busy_reply` is sent to an allowed client that exceeds `max_connections`."""

    allow_reuse_address = os.name != "nt"  # on Windows it would let two servers share the port
    request_queue_size = 128
    problem = ""  # once it listens, it has no connection of its own to lose

    def __init__(
        self,
        address: tuple[str, int],
        handler: Callable[..., socketserver.BaseRequestHandler],
        is_allowed: Callable[[str], bool],
        max_connections: int,
        busy_reply: bytes,
    ) -> None:
        self._is_allowed, self._max_connections, self._busy_reply = is_allowed, max_connections, busy_reply
        self._connections: set[socket.socket] = set()
        self.rejected_count = 0
        try:
            super().__init__(address, handler)
        except OSError as error:
            raise ListenError(address, error.strerror or str(error)) from error
        self.port: int = self.socket.getsockname()[1]
        threading.Thread(target=self.serve_forever, args=(0.05,), name=f"port {self.port}", daemon=True).start()

    @property
    def connection_count(self) -> int:
        return len(self._connections)

    def close(self) -> None:
        """Stop accepting, and wait until each request in progress has been answered."""
        self.shutdown()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        is_allowed = self._is_allowed(client_address[0])
        if is_allowed and len(self._connections) < self._max_connections:
            self._connections.add(request)
            return True
        self.rejected_count += 1
        if self.rejected_count.bit_count() == 1:  # at powers of two only, since a client may retry indefinitely
            cause = "too many connections" if is_allowed else "not listed in [links]"
            log.warning("port %d rejected %s: %s (%d so far)", self.port, client_address[0], cause, self.rejected_count)
        if is_allowed:
            with suppress(OSError):
                request.send(self._busy_reply)
        return False

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            enable_keepalive(request)
            super().finish_request(request, client_address)
        except OSError as error:
            log.info("%s disconnected: %s", client_address[0], error)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("the connection from %s failed", client_address[0])


def enable_keepalive(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE_OPTIONS.items():
        if hasattr(socket, option):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
