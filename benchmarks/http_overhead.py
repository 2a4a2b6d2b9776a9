"""What the HTTP API adds to decoding and finding: the client's round trip, less the two times that the reply gives.

With --cpu all three are the processor time of client and server together, which a busy machine does not distort.
"""

import http.client
import json
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from showonce import demo, teach
from showonce.images import encode_image, write_image
from showonce.studio.access import AccessPolicy
from showonce.studio.api import find, motion, request_body
from showonce.studio.server import StudioServer

clock = time.process_time if "--cpu" in sys.argv else time.perf_counter
find.time = motion.time = request_body.time = SimpleNamespace(perf_counter=clock)

FIND, MOTION = "/api/find?part=bracket.part", "/api/motion?reference=base.png"
CASES = [  # route, size, format, parts in the frame, requests
    (FIND, (320, 240), ".png", 1, 40),
    (FIND, (1280, 960), ".jpg", 1, 30),
    (FIND, (1280, 960), ".png", 1, 20),
    (FIND, (1280, 960), ".bmp", 1, 20),
    (FIND, (1280, 960), ".jpg", 12, 20),
    (FIND, (5472, 3648), ".jpg", 1, 5),
    (FIND, (5472, 3648), ".bmp", 1, 3),
    (MOTION, (1280, 960), ".jpg", 12, 15),
]


def render_frame(size, count):
    return demo.render_scene(demo.generate_cluttered_scene(["bracket"] * count, size), size)


def time_request_ms(connection, route, body):
    started = clock()
    connection.request("POST", route, body)
    data = connection.getresponse().read()
    total_ms = 1000 * (clock() - started)
    reply = json.loads(data)
    work = reply.get("find_ms") or reply["measure_ms"]
    return reply["decode_ms"], work, total_ms - reply["decode_ms"] - work


def measure_overhead(port):
    print("route   size       format     MB  parts  decode ms  work ms  added ms  (least)")
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for route, size, suffix, count, requests in CASES:
            body = encode_image(render_frame(size, count), suffix)
            times = np.array([time_request_ms(connection, route, body) for _ in range(requests + 1)][1:])
            decode, work, added = np.median(times, axis=0)
            print(
                f"{route[5:].partition('?')[0]:<7} {size[0]:>4}x{size[1]:<5} {suffix:<6} {len(body) / 1e6:6.2f} "
                f"{count:6d} {decode:10.1f} {work:8.1f} {added:9.1f} {times[:, 2].min():8.1f}"
            )


def main():
    with tempfile.TemporaryDirectory() as directory:
        teach(*demo.teach_picture("bracket")).save(Path(directory, "bracket.part"))
        write_image(Path(directory, "base.png"), render_frame((1280, 960), 12))
        server = StudioServer(Path(directory), AccessPolicy(), port=0)
        (server_thread := threading.Thread(target=server.serve_until_stopped)).start()
        try:
            measure_overhead(server.port)
        finally:
            server.should_exit = True
            server_thread.join()


if __name__ == "__main__":
    main()
