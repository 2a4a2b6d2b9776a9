"""Run by test_real_sources.py."""

import socket
import time

import numpy as np
import pyrealsense2 as rs
import pytest

from showonce.cameras import CameraError, EndOfFrames, open_camera

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through test_real_sources.py"
WIDTH, HEIGHT, FOCAL_PX, BASELINE_M, UNITS_M = 64, 48, 100.0, 0.02, 0.00025


class SoftwareCamera:
    """Sees a wall at 500 mm with a block at 400 mm; the depth sensor sits 20 mm beside the colour one."""

    def __init__(self, colour_format):
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.serial_number, "123")
        self.sensors = [self.device.add_sensor(name) for name in ("Depth", "Color")]
        self.sensors[0].add_read_only_option(rs.option.depth_units, UNITS_M)
        self.profiles = []
        for uid, (kind, pixel_format, bpp) in enumerate(
            [(rs.stream.depth, rs.format.z16, 2), (rs.stream.color, colour_format, 3)]
        ):
            lens, stream = rs.intrinsics(), rs.video_stream()
            lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = WIDTH, HEIGHT, FOCAL_PX, FOCAL_PX, 31, 23
            stream.type, stream.uid, stream.fmt, stream.bpp, stream.fps = kind, uid, pixel_format, bpp, 30
            stream.width, stream.height, stream.intrinsics = WIDTH, HEIGHT, lens
            self.profiles.append(self.sensors[uid].add_video_stream(stream, True))
        extrinsics = rs.extrinsics()
        extrinsics.rotation, extrinsics.translation = np.eye(3).ravel().tolist(), [BASELINE_M, 0, 0]
        self.profiles[0].register_extrinsics_to(self.profiles[1], extrinsics)
        self.device.create_matcher(rs.matchers.default)
        self.depth = np.full((HEIGHT, WIDTH), round(0.5 / UNITS_M), np.uint16)
        self.depth[16:32, 20:36], self.depth[:8] = round(0.4 / UNITS_M), 0

    def send(self, number, colour, streams):
        for index in streams:
            pixels = self.depth if index == 0 else np.full((HEIGHT, WIDTH, 3), colour, np.uint8)
            frame = rs.software_video_frame()
            frame.pixels, frame.stride, frame.bpp = pixels, pixels.strides[0], pixels.strides[1]
            frame.timestamp, frame.domain, frame.frame_number = (
                number * 1e3 / 30,
                rs.timestamp_domain.hardware_clock,
                number,
            )
            frame.profile, frame.depth_units = self.profiles[index].as_video_stream_profile(), UNITS_M
            self.sensors[index].on_video_frame(frame)


def write_recording(path, colour_format, frames, depth_only_frames=0):
    """Frame n has n in its third channel."""
    source = SoftwareCamera(colour_format)
    recorder = rs.recorder(str(path), source.device)
    for sensor, profile in zip(source.sensors, source.profiles, strict=True):
        sensor.open(profile)
        sensor.start(lambda frame: None)
    for number in range(1, frames + depth_only_frames + 1):
        source.send(number, (200, 100, number), (0, 1) if number <= frames else (0,))
        time.sleep(1 / 30)
    for sensor in source.sensors:
        sensor.stop()
        sensor.close()
    del recorder
    return path


def test_recording_gives_bgr_with_aligned_depth_in_millimetres_and_then_ends(tmp_path):
    path = write_recording(tmp_path / "table.db3", rs.format.rgb8, 8)
    frames = []
    with open_camera(f"realsense:{path}") as camera, pytest.raises(EndOfFrames):
        assert not camera.device.as_playback().is_real_time()
        for _ in range(100):
            frames.append(camera.capture())
    # The SDK pairs streams only once both run.
    assert {int(frame.image[0, 0, 0]) for frame in frames} >= set(range(4, 9))
    frame = frames[-1]
    assert frame.image[0, 0].tolist() == [8, 100, 200] and frame.intrinsics == (FOCAL_PX, FOCAL_PX, 31, 23)
    assert frame.depth_mm.dtype == np.float32 and np.isnan(frame.depth_mm[:6]).all()
    assert frame.depth_mm[40, 32] == pytest.approx(500)
    block = np.flatnonzero(np.abs(frame.depth_mm[24] - 400) < 0.01)
    assert block.mean() == pytest.approx(27.5 + FOCAL_PX * BASELINE_M / 0.4, abs=0.6)


def test_live_camera_gives_fresh_frames_reports_stall_and_reconnects(tmp_path, monkeypatch):
    """To the SDK, a recording that is loaded into a context is an attached camera, which runs in real time."""
    path, real_context, attached = write_recording(tmp_path / "live.db3", rs.format.bgr8, 90, 90), rs.context, []

    def make_context_with_camera():
        attached.append((context := real_context()).load_device(str(path)))
        return context

    monkeypatch.setattr(rs, "context", make_context_with_camera)
    with open_camera("realsense:123", timeout_s=1.5) as camera:
        first = int(camera.capture().image[0, 0, 2])
        time.sleep(0.6)
        assert camera.live and camera.capture().image[0, 0, 2] >= first + 4  # a queued frame would be the very next
        shown = []
        with pytest.raises(CameraError, match="realsense:123"):  # half way through, the colour stream stops
            for _ in range(100):
                shown.append(int(camera.capture().image[0, 0, 2]))
        assert len(set(shown)) == len(shown)
        assert camera.capture().image[0, 0, 2] < 90 and len(attached) == 2


def test_missing_camera_is_reported():
    with pytest.raises(CameraError, match="no camera was found"):
        open_camera("realsense:").capture()
