"""One small cell, timed through every interface. Its servers listen on free loopback ports, only during the run."""

from __future__ import annotations

import http.client
import itertools
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from showonce.bench.finding import Workload
from showonce.bench.timing import BenchOptions, BenchRow, make_skipped_row, time_call
from showonce.calibration import Calibration, Lens, rigid
from showonce.cameras import Camera, Frame
from showonce.demo import PlacedPart, render_scene
from showonce.errors import ShowOnceError
from showonce.find.part import teach
from showonce.geometry import Array, Pose
from showonce.images import encode_image, to_grey, write_image
from showonce.robots.client import Client
from showonce.robots.messages import Command
from showonce.robots.server import Server
from showonce.station import Station
from showonce.station.journal.replay import replay_journal

_HOST = "127.0.0.1"
_TIMEOUT_S = 60.0
_STATION_TOML = """
[camera]
source = "frame.png"
[[parts]]
file = "bracket.part"
height_mm = 3
[gripper]
max_opening_mm = 80
finger_width_mm = 8
finger_thickness_mm = 3
tolerance_mm = 2
[workspace]
x_mm = [0, 1000]
y_mm = [-500, 500]
[links.tcp]
port = 0
"""


class _InstantCamera(Camera):
    """The same frame at once, so that only the station is timed."""

    def __init__(self, image: Array) -> None:
        super().__init__("bench")
        self._image = image

    def _grab(self) -> Frame:
        return Frame(self._image, time.time())


def bench_interfaces(options: BenchOptions, directory: Path) -> Iterator[BenchRow]:
    workload = Workload(options.default_size, options.seed)
    frame = workload.frame
    _write_station_files(workload, directory)
    with Station.open(directory / "station.toml", _InstantCamera(frame)) as station, Server(station) as server:
        yield time_call("station request", "Python", frame, station.find, lambda result: result.outcome.value)
        with Client(server.port) as client:
            yield time_call("station request", "TCP", frame, client.find, lambda reply: reply.label)
        if "modbus" in server.ports:
            yield _bench_modbus(server.ports["modbus"], frame)
        else:
            yield make_skipped_row("station request", "Modbus", "install the plc extra")

    def run_replay() -> list[bool]:
        return [entry.result is not None and not entry.differences for entry in replay_journal(station.config)]

    yield time_call(
        "replay the journal", "Python", frame, run_replay, lambda same: f"{sum(same)} of {len(same)} the same"
    )
    yield from (
        _bench_http(directory, frame)
        if find_spec("uvicorn")
        else [make_skipped_row("find", "HTTP", "install the studio extra")]
    )
    for arguments in (["--help"], ["find", "bracket.part", "frame.png"], ["locate", "frame.png", "frame.png"]):
        run = partial(
            subprocess.run, [sys.executable, "-m", "showonce", *arguments], cwd=directory, capture_output=True
        )
        yield time_call(arguments[0], "command line", frame, run, lambda completed: f"exit {completed.returncode}")


def _write_station_files(workload: Workload, directory: Path) -> None:
    width, height = workload.size
    lens = Lens(width, height, 2.0 * width, 2.0 * width, width / 2, height / 2)
    Calibration(lens, "fixed", rigid.make_tool_down_pose(500, 0, 800, 0), (), 0.02, 0.0).save(
        directory / "calibration.json"
    )
    teach_image = render_scene(
        [PlacedPart("bracket", Pose(width / 2, height / 2, 0, workload.scale))], workload.size, seed=1
    )
    region_width, region_height = 290 * workload.scale + 8, 160 * workload.scale + 8
    teach(
        to_grey(teach_image), ((width - region_width) / 2, (height - region_height) / 2, region_width, region_height)
    ).save(directory / "bracket.part")
    write_image(directory / "background.png", to_grey(render_scene([], workload.size, workload.seed)))
    write_image(directory / "frame.png", workload.frame)
    (directory / "station.toml").write_text(
        _STATION_TOML + ("[links.modbus]\nport = 0\n" if find_spec("pymodbus") else "")
    )


def _bench_modbus(port: int, frame: Array) -> BenchRow:
    from pymodbus.client import ModbusTcpClient

    from showonce.robots.links.modbus import REPLY_REGISTERS, REQUEST_REGISTERS

    request_ids, client = itertools.count(1), ModbusTcpClient(_HOST, port=port)

    def send_request() -> int:
        client.write_registers(REQUEST_REGISTERS.start, [request_id := next(request_ids), Command.FIND, 0])
        deadline = time.monotonic() + _TIMEOUT_S
        while (reply := client.read_holding_registers(REPLY_REGISTERS.start, count=2).registers)[0] != request_id:
            if time.monotonic() > deadline:
                raise ShowOnceError("the station did not answer over Modbus")
            time.sleep(0.001)  # a fast PLC's cycle
        return int(reply[1])

    with client:
        return time_call("station request", "Modbus", frame, send_request, lambda status: f"status {status}")


def _bench_http(directory: Path, frame: Array) -> Iterator[BenchRow]:
    from showonce.studio.access import AccessPolicy
    from showonce.studio.server import StudioServer

    server = StudioServer(directory, AccessPolicy(), port=0)
    (server_thread := threading.Thread(target=server.serve_until_stopped)).start()
    body = encode_image(frame, ".bmp")

    def post_frame(path: str) -> str:
        connection.request("POST", f"/api/{path}", body, {"Content-Type": "image/bmp"})
        reply = connection.getresponse()
        return f"{reply.status}, {json.load(reply).get('decode_ms', 0):.1f} ms of it decoding a BMP"

    try:
        with closing(http.client.HTTPConnection(_HOST, server.port, timeout=_TIMEOUT_S)) as connection:
            yield time_call("find", "HTTP", frame, partial(post_frame, "find?part=bracket.part"), str)
            yield time_call("measure", "HTTP", frame, partial(post_frame, "motion?reference=frame.png"), str)
    finally:
        server.should_exit = True
        server_thread.join()
