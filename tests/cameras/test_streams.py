import math
import time

import cv2
import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from showonce.cameras import CameraError, open_camera
from showonce.cameras.address import Address
from showonce.cameras.pixel_formats import decode_pixels
from showonce.cameras.stream import StreamClock
from showonce.errors import InputError


class QueuedWebcam:
    """Stands in for OpenCV's capture: 50 frames a second, all kept until read, each showing when it was taken."""

    plugged = True

    def __init__(self, *_):
        self.started, self.count = time.time(), 0

    def isOpened(self):
        return self.plugged

    def grab(self):
        self.count += 1
        time.sleep(max(self.started + self.count / 50 - time.time(), 0))
        return self.plugged

    def get(self, name):
        sizes = {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480}
        return sizes.get(name, self.count * 20.0)

    def retrieve(self):
        return True, np.full((2, 2), self.started + self.count / 50)

    def set(self, *_):
        return True

    def release(self):
        pass


@pytest.fixture
def webcam(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", QueuedWebcam)


@pytest.mark.field_report(29)
def test_usb_frame_is_newer_than_request_even_after_pause(webcam):
    with open_camera("usb:0#size=640x480", timeout_s=30) as camera:
        for _ in range(2):
            time.sleep(0.3)
            request_time = time.time()
            assert camera.capture().image[0, 0] >= request_time


def test_unplugged_usb_camera_is_error_until_it_is_back(webcam, monkeypatch):
    with open_camera("USB:0#latency=0", timeout_s=30) as camera:
        monkeypatch.setattr(QueuedWebcam, "plugged", False)
        for message in ("lost", "cannot open"):
            with pytest.raises(CameraError, match=message):
                camera.capture()
        monkeypatch.setattr(QueuedWebcam, "plugged", True)
        assert camera.capture().name == "USB:0"


def test_unsupported_size_is_rejected(webcam):
    with pytest.raises(CameraError, match="nearest is 640x480"):
        open_camera("usb:0#size=1920x1080").capture()


def test_non_camera_path_is_rejected_by_real_driver(tmp_path):
    with pytest.raises((CameraError, InputError), match="usb:"):
        open_camera(f"usb:{tmp_path / 'video0'}").capture()


def test_stream_clock_detects_backlog():
    clock = StreamClock()
    backlog = [clock.estimate_arrival(stamp, 100.3 + stamp / 100) for stamp in (0.0, 0.1, 0.2, 0.3)]
    assert backlog == 4 * [-math.inf]
    assert clock.estimate_arrival(0.4, 100.4) == pytest.approx(100.4)
    assert clock.estimate_arrival(0.5, 103.0) == pytest.approx(100.5, abs=0.001)  # held up on the way
    assert clock.estimate_arrival(0.5, 104.0) == 104.0  # no stamps to go by


@pytest.mark.parametrize(
    "source, message",
    [
        ("usb:front", "usb:0"),
        ("usb:0#size=big", "1280x720"),
        ("usb:0#latency=0,3", "such as 0.3"),
        ("usb:0#latncy=1", "'latncy'; this camera takes size, latency"),
        ("rtsp://me:secret@127.0.0.1/a?password=secret#latency=-1", "rtsp://127.0.0.1/a: latency"),
        ("rtps://me:secret@127.0.0.1/a", "rtsp://..."),
    ],
)
def test_invalid_address_error_omits_password(source, message):
    with pytest.raises(InputError) as raised:
        open_camera(source)
    assert message in str(raised.value) and "secret" not in str(raised.value)


@seed(0)
@settings(deadline=None, database=None)
@given(st.text("ab#=&@:/?1.", max_size=12))
def test_password_is_passed_to_camera_and_redacted_from_name(password):
    url = f"rtsp://me:{password}@127.0.0.1/live"
    for source, options in ((url, {}), (f"{url}#latency=1", {"latency": "1"})):
        address = Address.parse(source, ["latency"])
        assert (address.name, address.source, address.options) == ("rtsp://127.0.0.1/live", url, options)


@pytest.mark.parametrize("name, cell", [("RG", "RGGB"), ("GR", "GRBG"), ("GB", "GBRG"), ("BG", "BGGR")])
def test_bayer_format_is_named_by_its_first_two_pixels(name, cell):
    mosaic = np.tile(np.array([{"B": 100, "G": 2000, "R": 4000}[c] for c in cell], np.uint16).reshape(2, 2), (4, 4))
    assert decode_pixels(mosaic.ravel(), f"Bayer{name}12p", 8, 8)[4, 4].tolist() == [100, 2000, 4000]


def test_row_padding_is_dropped_and_unknown_formats_are_reported():
    assert decode_pixels(np.arange(8, dtype=np.uint8), "Mono8", 3, 2).tolist() == [[0, 1, 2], [4, 5, 6]]
    with pytest.raises(CameraError, match="YUV422_8"):
        decode_pixels(np.zeros(12, np.uint8), "YUV422_8", 3, 2)
