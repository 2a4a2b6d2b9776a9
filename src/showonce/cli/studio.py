"""`showonce studio`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from showonce.errors import require_extra

SAMPLE_DIRECTORY = Path("showonce-sample")


def command(
    folder: Annotated[
        Path | None, typer.Argument(help=f"The project directory. Default: a sample project in ./{SAMPLE_DIRECTORY}.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8420,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    camera: Annotated[
        str | None, typer.Option(help="usb:0, rtsp://..., basler: and so on. The one in station.toml unless given.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[str | None, typer.Option(envvar="SHOWONCE_TOKEN", help="16 or more characters.")] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A further name by which this computer is reached.")
    ] = None,
) -> None:
    """Teach, test, calibrate and watch a cell in the browser, and serve the HTTP API."""
    import signal
    import threading
    import webbrowser
    from contextlib import suppress

    with require_extra("studio"):
        from showonce.studio.access import AccessPolicy
        from showonce.studio.server import StudioServer

    access = AccessPolicy(host, token, tuple(allow_host or ()))
    if folder is None:
        from showonce.studio.sample import ensure_sample_project

        ensure_sample_project(folder := SAMPLE_DIRECTORY)
    server = StudioServer(folder, access, port, camera)
    # uvicorn stops cleanly on either signal, and then raises it again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        print(f"The studio for {folder.resolve()} is at {server.login_url} (Ctrl+C stops it)", flush=True)
        if not no_browser:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=(server.login_url,), daemon=True).start()
        server.serve_until_stopped()
