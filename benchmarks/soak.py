"""Four clients ask a real station over loopback while a fifth misbehaves. Every reply is checked against the truth.

    python benchmarks/soak.py --requests 100000

Each client has its own part, so a crossed reply shows. Each capture shows another scene, so a stale one shows.
"""

import argparse
import json
import logging
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from prometheus_client import ProcessCollector

import showonce
from showonce.calibration import Calibration, Lens, rigid
from showonce.cameras import Camera, Frame
from showonce.images import write_image
from showonce.robots.client import Client
from showonce.robots.server import Server
from showonce.station import Station

BRANDS = ("ur", "abb", "kuka", "fanuc")
SCENES = 36
SIZE = (320, 240)
HEIGHT_MM = 5
CALIBRATION = Calibration(
    Lens(*SIZE, 800, 800, 160, 120), "fixed", rigid.make_tool_down_pose(500, 0, 400, 0), (), 0.02, 0.0
)
HOME_POSITIONS = [(80, 60), (240, 60), (80, 180), (240, 180)]
OUTLINES = [
    [(-30, -8), (30, -8), (30, 8), (-16, 8), (-16, 26), (-30, 26)],
    [(-32, -10), (12, -10), (32, 0), (12, 10), (-32, 10), (-20, 0)],
    [(-26, -24), (-14, -6), (14, -6), (30, -14), (30, 18), (14, 6), (-14, 6), (-26, 24)],
    [(-30, 12), (-8, -14), (22, -14), (10, 2), (30, 20)],
]
STATION = """
[camera]
source = "frame.png"
[gripper]
max_opening_mm = 50
finger_width_mm = 4
finger_thickness_mm = 2
[workspace]
x_mm = [300, 700]
y_mm = [-200, 200]
[journal]
budget_mb = 20
[links.tcp]
port = 0
[links.health]
port = 0
""" + "".join(f'[[parts]]\nfile = "{part}.part"\nheight_mm = {HEIGHT_MM}\n' for part in range(1, 5))


def get_part_centre(part, scene):
    return np.add(HOME_POSITIONS[part - 1], (3 * (scene % 6) - 8, 3 * (scene // 6) - 8))


def draw_scene(scene, parts=range(1, 5)):
    image = np.full(SIZE[::-1], 60, np.uint8)
    for part in parts:
        cv2.fillPoly(image, [np.array(OUTLINES[part - 1]) + get_part_centre(part, scene)], 200, cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), 0.8)


def compute_true_position(part, scene):
    return CALIBRATION.to_robot(get_part_centre(part, scene), HEIGHT_MM)[:2]


def write_station_files(directory):
    """A station whose camera is one image, of scene 0."""
    CALIBRATION.save(directory / "calibration.json")
    write_image(directory / "background.png", draw_scene(0, ()))
    write_image(directory / "frame.png", draw_scene(0))
    for part in range(1, 5):
        x, y = get_part_centre(part, 0).tolist()
        taught = showonce.teach(draw_scene(0), (x - 40, y - 34, 80, 68), grasps=[(x, y, 90, 56, 8)])
        taught.save(directory / f"{part}.part")
    (directory / "station.toml").write_text(STATION)
    return directory / "station.toml"


class CyclingCamera(Camera):
    def __init__(self):
        super().__init__("carousel")
        self.captures, self._scenes = 0, [draw_scene(scene) for scene in range(SCENES)]

    def _grab(self):
        self.captures += 1
        return Frame(self._scenes[self.captures % SCENES], time.time())


def run_robot_client(port, camera, part, requests, find_every, outcome_counts):
    """Counts into `outcome_counts`. The client itself raises on a reply that has another request's number."""
    positions = np.array([compute_true_position(part, scene) for scene in range(SCENES)])

    def find(client):
        before = camera.captures
        reply = client.find(part)
        fresh = [capture % SCENES for capture in range(before + 1, camera.captures + 1)]
        if not reply.ok or reply.part != part:
            return "crossed" if reply.ok else "wrong"
        errors_mm = np.linalg.norm(positions - reply.pose[:2, 3], axis=1)
        return "wrong" if errors_mm.min() > 0.1 else "right" if errors_mm.argmin() in fresh else "stale"

    def take_next(client):
        """A scene has one of each part, so any further pick is another client's or an old one."""
        return {"none": "right", "no_queue": "right", "ok": "stale"}.get(client.take_next_pick().label, "wrong")

    def ask_status(client):
        return "right" if client.get_status().ok else "wrong"

    for first in range(0, requests, 1000):
        with Client(port, BRANDS[part - 1]) as client:
            for number in range(first, min(first + 1000, requests)):
                step = number % find_every
                outcome_counts[(find if step == 0 else take_next if step % 2 else ask_status)(client)] += 1


def run_faulty_client(port, done):
    """Dies mid-line, or sends garbage or a line with no end."""
    rng, connection_count = np.random.default_rng(0), 0
    while not done.wait(0.2):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall((b"HELLO,1,1,ur\nFIND,2,", rng.bytes(100), b"9" * 5000)[connection_count % 3])
        connection_count += 1
    return connection_count


def measure_resident_mb():
    """None where there is no /proc."""
    sizes = [m.samples[0].value for m in ProcessCollector(registry=None).collect() if "resident" in m.name]
    return round(sizes[0] / 1e6, 1) if sizes else None


def run_soak(station_file, requests, find_every):
    camera, done, memory = CyclingCamera(), threading.Event(), []
    counts_by_part = {part: Counter(right=0, wrong=0, stale=0, crossed=0) for part in range(1, 5)}
    with Station.open(station_file, camera) as station, Server(station) as server, ThreadPoolExecutor(5) as pool:
        connection_count = pool.submit(run_faulty_client, server.port, done)
        robots = [
            pool.submit(run_robot_client, server.port, camera, p, requests // 4, find_every, counts_by_part[p])
            for p in counts_by_part
        ]
        while not all(future.done() for future in robots):
            if sum(counts.total() for counts in counts_by_part.values()) >= (len(memory) + 0.5) * requests / 10:
                memory.append(measure_resident_mb())
                print(f"{len(memory)}0%: {memory[-1]} MB", file=sys.stderr, flush=True)
            time.sleep(0.1)
        done.set()
        for future in robots:
            future.result()
        return {
            outcome: sum(counts[outcome] for counts in counts_by_part.values()) for outcome in counts_by_part[1]
        } | {
            "captures": camera.captures,
            "nuisance_connections": connection_count.result(),
            "resident_mb_each_tenth": memory,
        }


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--find-every", type=int, default=4, help="the requests between are NEXT and STATUS")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        report = run_soak(write_station_files(Path(temporary_directory)), options.requests, options.find_every)
    print(json.dumps(report | {"cpu_s": round(time.process_time())}))
    sys.exit(any(report[outcome] for outcome in ("wrong", "stale", "crossed")))
