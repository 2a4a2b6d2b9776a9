"""The links in front of a real station."""

import runpy
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from link_doubles import TIMEOUT_S, RawClient

from showonce.robots.client import Client


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    script = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "soak.py")))
    script.station_file = script.write_station_files(tmp_path_factory.mktemp("cell"))
    return script


def test_short_soak_has_no_wrong_stale_or_crossed_reply(cell):
    report = cell.run_soak(cell.station_file, 800, find_every=3)
    assert [report[verdict] for verdict in ("right", "wrong", "stale", "crossed")] == [800, 0, 0, 0]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to deliver")
def test_serve_answers_and_stops_cleanly_on_sigterm(cell):
    command = [sys.executable, "-m", "showonce", "serve", cell.station_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])
            with Client(port, "yaskawa") as robot, RawClient(port) as stalled:
                assert robot.find(3).pose[:2, 3] == pytest.approx(cell.compute_true_position(3, 0), abs=0.05)
                assert robot.find(9).label == "unknown_name"
                stalled.socket.sendall(b"FIND,")
                server.send_signal(signal.SIGTERM)
                output, errors = server.communicate(timeout=TIMEOUT_S)
        finally:
            server.kill()
    assert (server.returncode, output.splitlines()[-1]) == (0, "stopped")
    assert "Traceback" not in errors
