"""Run by test_real_sources.py: H.264 from FFmpeg through MediaMTX, each frame showing the time at which it was made."""

import itertools
import json
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import cv2
import numpy as np
import pytest

from showonce.cameras import CameraError, open_camera

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through test_real_sources.py"
URL, FPS, BITS, STARTED = "rtsp://viewer:secret@127.0.0.1:8554/table", 20, 20, time.time()


def encode_timestamp():
    milliseconds = int(1e3 * (time.time() - STARTED)) + 1
    return np.kron(255 * (milliseconds >> np.arange(BITS) & 1), np.ones((32, 8))).astype(np.uint8)


def decode_timestamp(image):
    return STARTED + (image[16, 4::8, 1] > 128) @ 2 ** np.arange(BITS) / 1e3


@contextmanager
def run_process(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_output(process, message):
    assert any(message in line for line in process.stdout), f"the server ended before saying {message!r}"


@contextmanager
def serve_stream(directory):
    user = {"user": "viewer", "pass": "secret", "permissions": [{"action": "publish"}, {"action": "read"}]}
    settings = {"rtspAddress": "127.0.0.1:8554", "rtspTransports": ["tcp"], "authInternalUsers": [user]}
    (directory / "server.yml").write_text(json.dumps(settings | {"paths": {"table": {}}}))
    raw = f"-v error -f rawvideo -pix_fmt gray -s {8 * BITS}x32 -r {FPS} -probesize 32 -i -"
    h264 = "-c:v libx264 -preset ultrafast -tune zerolatency -pix_fmt yuv420p -g 10 -f rtsp -rtsp_transport tcp"
    with run_process("mediamtx", "server.yml", cwd=directory, stdout=subprocess.PIPE, text=True) as server:
        wait_for_output(server, "[RTSP]")
        with run_process("ffmpeg", *raw.split(), *h264.split(), URL, stdin=subprocess.PIPE, bufsize=0) as encoder:

            def feed_encoder():
                first = time.time()
                with suppress(OSError, ValueError):
                    for number in itertools.count():
                        time.sleep(max(first + number / FPS - time.time(), 0))
                        encoder.stdin.write(encode_timestamp().tobytes())

            threading.Thread(target=feed_encoder, daemon=True).start()
            wait_for_output(server, "is publishing")
            yield server


def assert_fresh(camera):
    request_time = time.time()
    frame = camera.capture()
    assert decode_timestamp(frame.image) >= request_time and request_time - 0.01 <= frame.time <= time.time()


def test_frames_are_fresh_after_pause_delay_and_disconnection(tmp_path):
    camera = open_camera(URL, timeout_s=20)
    with serve_stream(tmp_path) as server:
        plain = cv2.VideoCapture(URL, cv2.CAP_FFMPEG)
        assert_fresh(camera)
        time.sleep(1.5)
        assert decode_timestamp(plain.read()[1]) < time.time() - 1  # the fault that is guarded against
        plain.release()
        assert_fresh(camera)

        server.send_signal(signal.SIGSTOP)  # the frames of these seconds arrive in a burst, well after the request
        time.sleep(1)
        threading.Timer(1, server.send_signal, [signal.SIGCONT]).start()
        assert_fresh(camera)

        with pytest.raises(CameraError, match="password") as raised:
            open_camera(URL.replace("secret", "guess"), timeout_s=20).capture()
        assert "guess" not in str(raised.value)
    for message in ("lost", "cannot open"):
        with pytest.raises(CameraError, match=message) as lost:
            camera.capture()
        assert "secret" not in str(lost.value)
    with serve_stream(tmp_path), camera:
        assert_fresh(camera)
