"""From frame in hand to reply received over TCP, at 1280x960 with every check and the journal on.

The simulated cell renders the frames first, so that rendering and physics take no part in the timing. Run it on an idle
machine: python benchmarks/station_cycle.py
"""

import argparse
import itertools
import time

import cv2
import numpy as np

from showonce.cameras import Camera, Frame
from showonce.robots.client import Client
from showonce.robots.server import Server
from showonce.sim import PART_TYPES, Simulation
from showonce.station import Station


class ReplayCamera(Camera):
    image = None

    def _grab(self):
        frame = Frame(self.image.copy(), time.time())
        self.capture_times = time.perf_counter(), time.process_time()
        return frame


class TimedStation(Station):
    def find(self, *arguments):
        result = super().find(*arguments)
        self.finished_cpu = time.process_time()
        return result


def measure_cycle_times(settings, tables, requests, any_part):
    camera, times = ReplayCamera("recording"), []
    camera.image = tables[0][1]
    with TimedStation(settings, camera) as station, Server(station) as server, Client(server.port) as robot:
        for part, camera.image in itertools.islice(itertools.cycle(tables), requests):
            reply = robot.find(0 if any_part else part)
            times.append(
                (time.perf_counter() - camera.capture_times[0], station.finished_cpu - camera.capture_times[1])
            )
            assert reply.ok and station.last_result.background == "still"
            station.journal.flush()  # as it would while the robot moves
    return 1000 * np.percentile(times, [50, 99], axis=0).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=50)
    parser.add_argument("--requests", type=int, default=200)
    arguments = parser.parse_args()
    with Simulation(seed=1) as simulation:
        simulation.calibrate()
        simulation.teach()
        colour = []
        for _ in range(arguments.tables):
            requested = simulation.scatter(int(simulation.random.integers(1, 5)), clear_count=1)[0]
            colour.append((list(PART_TYPES).index(requested.part_type) + 1, simulation.overhead.camera.capture().image))
        grey = [(part, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)) for part, image in colour]
        print(f"{'ms':<26}{'median':>8}{'99%':>8}{'CPU median':>12}{'CPU 99%':>9}")
        for name, tables, any_part in (
            ("grey, one part asked", grey, False),
            ("colour, one part asked", colour, False),
            ("grey, any of six parts", grey, True),
        ):
            wall, cpu = measure_cycle_times(simulation.station.config, tables, arguments.requests, any_part)
            print(f"{name:<26}{wall[0]:8.1f}{wall[1]:8.1f}{cpu[0]:12.1f}{cpu[1]:9.1f}", flush=True)


if __name__ == "__main__":
    main()
