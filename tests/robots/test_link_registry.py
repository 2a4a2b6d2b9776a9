"""A new link is one module and one registry entry: this file is the module."""

from importlib.resources import files
from pathlib import Path

import pytest
from link_doubles import FIRST_POSE

from showonce import InputError
from showonce.robots.links.base import LinkConfig
from showonce.robots.messages import Command, Request
from showonce.robots.server import Server
from showonce.station.config import parse_config
from showonce.station.link_config import LINK_TYPES

TEMPLATE = files("showonce.station").joinpath("template.toml").read_text().replace("port = 3000", "port = 0")


class InProcessConfig(LinkConfig):
    part_number: int


class InProcessLink:
    config_type = InProcessConfig
    port = None

    def __init__(self, host, config):
        self._dispatcher, self._config = host.dispatcher, config
        self.problem, self.is_closed = "", False

    def send_command(self, command):
        return self._dispatcher.handle_request(Request(command, 1, self._config.part_number), self)

    def close(self):
        self.is_closed = True


@pytest.fixture(autouse=True)
def register_link(monkeypatch):
    monkeypatch.setitem(LINK_TYPES, "in_process", f"{__name__}:InProcessLink")


def test_registered_link_is_configured_started_monitored_and_closed(station):
    config = parse_config(TEMPLATE + "[links.in_process]\npart_number = 2\n", Path())
    with Server(station, config.links) as server:
        link = server.links["in_process"]
        assert link.send_command(Command.FIND).pose is FIRST_POSE and station.calls == [("find", 2, None)]
        assert link.send_command(Command.NEXT).part == 2
        assert list(server.ports) == ["tcp"] and server.get_health()["ready"]
        link.problem = "no peer"
        health = server.get_health()
        assert not health["ready"] and health["problems"] == {"in_process": "no peer"}
    assert link.is_closed


def test_registered_link_validates_its_own_keys():
    with pytest.raises(InputError, match=r"'links.in_process.part_numbr' \(did you mean part_number"):
        parse_config(TEMPLATE + "[links.in_process]\npart_numbr = 2\n", Path())


def test_link_without_a_table_is_not_started(station):
    with Server(station, parse_config(TEMPLATE, Path()).links) as server:
        assert list(server.links) == ["tcp"]
