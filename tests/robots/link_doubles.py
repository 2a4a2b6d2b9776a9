"""Test doubles for both ends of a link: a station with scripted results, and a raw socket client."""

import socket
import threading
import time

from showonce.calibration import rigid
from showonce.station import BackgroundState, FindResult, Offset, OffsetResult, Pick, Reason, Result, StationStatus
from showonce.station.counters import RequestCounts
from showonce.station.pick_queue import PickQueue
from showonce.station.results import AddSampleResult, SolveCalibrationResult

TIMEOUT_S = 30
FIRST_POSE, SECOND_POSE = rigid.make_tool_down_pose(400, -50, 30, 30), rigid.make_tool_down_pose(512.25, 80.5, 12, -135)
OFFSET_POSE = rigid.from_vector([0, 0, 0.01, 1.5, -2, 0.25])


def create_pick(pose, part=1):
    return Pick(f"part {part}", part, pose, 32.5, 0.1, 0.1, 0.9, None, None)


class ScriptedStation:
    def __init__(self):
        self.calls, self.reason, self.is_warm = [], Reason.NONE, False
        self.pick_queue = PickQueue()
        self.find_result = FindResult(picks=(create_pick(FIRST_POSE), create_pick(SECOND_POSE, 2)))
        self.can_reply = threading.Event()
        self.can_reply.set()

    def warm_up(self):
        self.is_warm = True

    def get_status(self):
        problems = {"camera": "the cable is unplugged"} if self.reason else {}
        counts = RequestCounts(7, {"ok": 7}, {"covered": 2}, {}, (2.0, 4.0, 3.0))
        return StationStatus(self.reason, problems, BackgroundState.STILL, counts, 0)

    def find(self, part, pose):
        self.calls.append(("find", part, pose))
        assert self.can_reply.wait(TIMEOUT_S)
        return self.find_result

    def __getattr__(self, name):
        results = {
            "offset": OffsetResult(offset=Offset(OFFSET_POSE, 2.5, 0.6)),
            "add_sample": AddSampleResult(sample_count=3),
            "solve_calibration": SolveCalibrationResult(error_mm=0.125),
        }

        def record_call(*arguments):
            self.calls.append((name, *arguments))
            return results.get(name, Result())

        return record_call


class RawClient:
    """A robot that shares no code with the server."""

    def __init__(self, port, brand="fanuc", source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_S, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.lines = self.socket.makefile("rb")
        if brand:
            assert self.send_line(f"HELLO,1,1,{brand}")[:2] == [1, 1]

    def read_reply(self):
        """The reply's numbers, or None once the server has closed the connection."""
        try:
            line = self.lines.readline()
        except ConnectionError:
            return None
        return [float(field) for field in line.strip(b"()\n").split(b",")] if line else None

    def send_line(self, line):
        self.socket.sendall(line.encode() + b"\n")
        return self.read_reply()

    def close(self):
        self.lines.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value
