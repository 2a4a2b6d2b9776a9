"""The HTTP server."""

from __future__ import annotations

import socket
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlencode

import uvicorn

from showonce.errors import ShowOnceError
from showonce.studio.access import AccessPolicy
from showonce.studio.app import create_app

MAX_CONNECTIONS = 200


class StudioServer(uvicorn.Server):
    """Listens from construction, and responds once `serve_until_stopped` is called. Port 0 is any free one."""

    def __init__(self, directory: Path, access: AccessPolicy, port: int, camera: str | None = None) -> None:
        app = create_app(directory, access, camera)
        family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
        try:
            self._socket = socket.create_server((access.host, port), family=family)
        except OSError as error:
            raise ShowOnceError(
                f"cannot listen on {access.host}:{port}: {error.strerror or error}; choose another with --port"
            ) from error
        # Otherwise a reply's body waits 40 ms for its header to be acknowledged.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, self.port = self._socket.getsockname()[:2]
        if ip_address(address).is_unspecified:
            address = "::1" if family == socket.AF_INET6 else "127.0.0.1"
        self.url = f"http://[{address}]:{self.port}/" if ":" in address else f"http://{address}:{self.port}/"
        self.login_url = f"{self.url}?{urlencode({'token': access.token})}" if access.token else self.url
        super().__init__(
            uvicorn.Config(
                app,
                # httptools is quicker, but takes a header of any length, and that comes before the token is checked.
                http="h11" if access.token else "auto",
                ws="none",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                limit_concurrency=MAX_CONNECTIONS,
                timeout_keep_alive=60,
                timeout_graceful_shutdown=5,
            )
        )

    def serve_until_stopped(self) -> None:
        self.run([self._socket])
