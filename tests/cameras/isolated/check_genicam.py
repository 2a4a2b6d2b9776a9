"""Run by test_real_sources.py. The producer simulates three cameras, each with a bouncing ball of its own colour."""

import signal
import socket
import time
from pathlib import Path

import genicam
import numpy as np
import pytest

from showonce.cameras import CameraError, open_camera

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through test_real_sources.py"
PRODUCER = f"genicam:{Path(genicam.__file__).parent / 'viky.cti'}"


def find_ball_channel(image):
    return int(image[image.min(axis=2) < 128].mean(axis=0).argmax())


def test_two_cameras_share_producer_and_give_bgr():
    sigint_handler = signal.getsignal(signal.SIGINT)
    with open_camera(f"{PRODUCER}#serial=0") as red:
        with open_camera(f"{PRODUCER}#serial=2") as blue:
            assert (find_ball_channel(red.capture().image), find_ball_channel(blue.capture().image)) == (2, 0)
        assert red.capture().image.shape == (400, 400, 3)
    assert signal.getsignal(signal.SIGINT) is sigint_handler


def test_frame_shows_what_changed_just_before_request():
    with open_camera(f"{PRODUCER}#serial=1") as camera:
        assert camera.capture().image.ndim == 3
        time.sleep(0.5)
        camera.device.remote_device.node_map.PixelFormat.value = "Mono8"
        request_time = time.time()
        frame = camera.capture()
    assert (frame.image.shape, frame.image.dtype) == ((400, 400), np.uint8) and frame.time >= request_time


def test_lost_camera_is_error_and_then_reconnection():
    with open_camera(f"{PRODUCER}#serial=0") as camera:
        camera.capture()
        camera.device.device.module.close()
        with pytest.raises(CameraError):
            camera.capture()
        assert find_ball_channel(camera.capture().image) == 2


def test_camera_is_never_guessed_and_bad_producer_is_reported(tmp_path):
    with pytest.raises(CameraError, match="found 0, 1, 2"):
        open_camera(PRODUCER).capture()
    (tmp_path / "bad.cti").write_text("not a library")
    with pytest.raises(CameraError, match=r"bad\.cti"):
        open_camera(f"genicam:{tmp_path / 'bad.cti'}").capture()
