"""All of a station's links, started and stopped together."""

from __future__ import annotations

from contextlib import ExitStack, closing
from pkgutil import resolve_name
from typing import Any, Self

from showonce.robots.dispatcher import Dispatcher
from showonce.robots.links.base import Link
from showonce.robots.links.tcp import TcpConfig, TcpLink
from showonce.station import Station
from showonce.station.link_config import LINK_TYPES, LinksConfig


class Server:
    """Serves on its own threads, from construction until `close`. It does not close the station.

    `config` replaces the station file's `[links]`. The TCP link is always started.
    """

    def __init__(self, station: Station, config: LinksConfig | None = None) -> None:
        self.config = config or station.config.links
        self.dispatcher = Dispatcher(station)
        self.links: dict[str, Link] = {}
        link_configs = {"tcp": TcpConfig()} | self.config.link_configs
        station.warm_up()  # a robot's first request must not wait for compilation
        with ExitStack() as stack:
            for name, class_path in LINK_TYPES.items():
                if name in link_configs:
                    link_type: type[Link] = resolve_name(class_path)
                    self.links[name] = stack.enter_context(closing(link_type(self, link_configs[name])))
            self._stack = stack.pop_all()

    @property
    def _tcp_link(self) -> TcpLink:
        link = self.links["tcp"]
        assert isinstance(link, TcpLink)
        return link

    @property
    def port(self) -> int:
        """The ASCII protocol's port."""
        return self._tcp_link.port

    @property
    def ports(self) -> dict[str, int]:
        """The port of each link that listens, by name."""
        return {name: link.port for name, link in self.links.items() if link.port is not None}

    def get_health(self) -> dict[str, Any]:
        """Return the body of `/health`. A link may call this while later links are still starting."""
        status = self.dispatcher.station.get_status()
        link_problems = {name: problem for name, link in self.links.copy().items() if (problem := link.problem)}
        return {
            "ready": status.ready and not link_problems,
            "problems": status.problems | link_problems,
            "background": status.background.value,
            "requests": status.counts.requests,
            "connections": self._tcp_link.connection_count,
            "rejected_connections": self._tcp_link.rejected_count,
        }

    def close(self) -> None:
        """Requests in progress get their replies first."""
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
