"""`showonce serve`: run a station for robots and PLCs."""

from __future__ import annotations

import logging
import signal
import time
from pathlib import Path
from typing import Annotated

import typer

log = logging.getLogger(__name__)


def command(
    station_file: Annotated[Path, typer.Argument(help="The station's TOML file.")],
    verbose: Annotated[bool, typer.Option("--verbose", help="Log connections too, not only problems.")] = False,
) -> None:
    """Answer robots and PLCs until Ctrl-C or SIGTERM."""
    from showonce.robots.server import Server
    from showonce.station import Station

    logging.getLogger("showonce").setLevel(logging.INFO if verbose else logging.WARNING)
    with Station.open(station_file) as station, Server(station) as server:
        # A handler that took a lock could deadlock with the code that it interrupts, so it only appends.
        signals: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: signals.append(received))
        for source, problem in station.get_status().problems.items():
            log.warning("%s: %s", source, problem)
        for link, port in server.ports.items():
            print(f"{link} listening on {server.config.listen}:{port}", flush=True)
        while not signals:
            time.sleep(0.1)
    print("stopped", flush=True)
