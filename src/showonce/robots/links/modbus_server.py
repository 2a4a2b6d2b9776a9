"""The only module that imports pymodbus: a server of holding registers that can reject a peer.

pymodbus has no public hook that sees a new connection's address: `trace_connect` receives only a boolean. So this
module subclasses its private ServerRequestHandler and reads its `transport` attributes. That provides the `[links]
robots` allow list, TCP keepalive, a notification per connection, and the port chosen for `port = 0`. It is also why
pymodbus is pinned to one minor release. tests/robots/test_modbus_link.py covers each of the four.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from showonce.robots.listener import ListenError, enable_keepalive

_REGISTER_FUNCTION_CODES = (3, 4, 6, 16, 23)
AccessHandler = Callable[[int, list[int], list[int]], None]


class RegisterServer(ModbusTcpServer):
    """Construct it on a running event loop, which then calls both handlers.

    `accept_peer(address)` decides on each new connection. `handle_access(address, written, registers)` runs before each
    read or write, with the values about to be written, and may change `registers`.
    """

    def __init__(
        self,
        address: tuple[str, int],
        writable: slice,
        read_only: slice,
        accept_peer: Callable[[str], bool],
        handle_access: AccessHandler,
    ) -> None:
        self._address, self._accept_peer = address, accept_peer

        async def run_action(
            function_code: int, _start: int, index: int, _count: int, registers: list[int], written: Any
        ) -> ExcCodes | None:
            if function_code not in _REGISTER_FUNCTION_CODES:
                return ExcCodes.ILLEGAL_FUNCTION
            handle_access(index, written or [], registers)
            return None

        blocks = [
            SimData(block.start, block.stop - block.start, datatype=DataType.REGISTERS, readonly=block is read_only)
            for block in (writable, read_only)
        ]
        super().__init__(SimDevice(0, blocks, action=run_action), address=address)

    async def start_listening(self) -> int:
        """Return the port."""
        try:
            await self.serve_forever(background=True)
        except RuntimeError as error:
            raise ListenError(self._address, "the port is in use, or the address is not this computer's") from error
        transport: Any = self.transport
        return int(transport.sockets[0].getsockname()[1])

    async def stop_listening(self) -> None:
        """Close every connection, and cancel all other tasks of the event loop."""
        await self.shutdown()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def callback_new_connection(self) -> ServerRequestHandler:
        return _ConnectionHandler(self, self._accept_peer)


class _ConnectionHandler(ServerRequestHandler):
    def __init__(self, server: RegisterServer, accept_peer: Callable[[str], bool]) -> None:
        self._accept_peer = accept_peer
        super().__init__(server, None, None, None)

    def callback_connected(self) -> None:
        super().callback_connected()
        transport: Any = self.transport
        peer = transport.get_extra_info("peername")
        if peer and self._accept_peer(peer[0]):
            enable_keepalive(transport.get_extra_info("socket"))
        else:
            transport.abort()
