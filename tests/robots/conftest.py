from contextlib import ExitStack

import pytest
from link_doubles import ScriptedStation

from showonce.robots.server import Server
from showonce.station.link_config import LinksConfig


@pytest.fixture
def station():
    return ScriptedStation()


@pytest.fixture
def start_server(station):
    """start_server(modbus={...}) starts a server for the scripted station, on free ports of the loopback address."""
    with ExitStack() as servers:

        def start(tcp=(), **links):
            return servers.enter_context(Server(station, LinksConfig(tcp={"port": 0, **dict(tcp)}, **links)))

        yield start
