"""RealSense cameras and their recordings: colour, with depth aligned to it."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from showonce.cameras.address import Address
from showonce.cameras.camera import Camera, CameraError, EndOfFrames, Frame, Intrinsics
from showonce.cameras.pixel_formats import decode_pixels
from showonce.errors import InputError, require_extra

with require_extra("realsense"):
    import pyrealsense2 as rs

_PIXEL_FORMATS = {"bgr8": "BGR8", "rgb8": "RGB8", "bgra8": "BGRa8", "rgba8": "RGBa8", "y8": "Mono8"}
_RECORDING_SUFFIXES = (".db3", ".bag")


class RealsenseCamera(Camera):
    """`realsense:SERIAL`, `realsense:` for the only one, or `realsense:FILE.db3`; options `size` and `latency`."""

    def __init__(self, source: str, timeout_s: float) -> None:
        self._address = Address.parse(source, ("size", "latency"))
        super().__init__(self._address.name, timeout_s)
        self._size, self._latency_s = self._address.parse_size() or (0, 0), self._address.parse_latency_s(0.2)
        self.live = not self._address.target.lower().endswith(_RECORDING_SUFFIXES)
        if not (self.live or Path(self._address.target).is_file()):
            raise InputError(f"{self._address.target}: no such recording")
        self.device: Any = None  # the SDK's device while connected, for exposure and the like

    @contextmanager
    def _map_sdk_errors(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise CameraError(f"{self.name}: {error}") from error

    def _connect(self) -> None:
        with self._map_sdk_errors():
            context, config = rs.context(), rs.config()
            if self.live:
                serials = [device.get_info(rs.camera_info.serial_number) for device in context.query_devices()]
                config.enable_device(serials[self._address.select_device(self._address.target, serials)])
            else:
                config.enable_device_from_file(self._address.target, repeat_playback=False)
            config.enable_stream(rs.stream.color, *self._size, rs.format.bgr8 if self.live else rs.format.any, 0)
            config.enable_stream(rs.stream.depth)
            self._pipeline, self._to_colour = rs.pipeline(context), rs.align(rs.stream.color)
            if not self.live:  # before the start, or the first frames are played and dropped
                config.resolve(self._pipeline).get_device().as_playback().set_real_time(False)
            self.device = self._pipeline.start(config).get_device()
            self._frame_count = 0

    def _grab(self) -> Frame:
        with self._map_sdk_errors():
            request_time = time.monotonic()
            frames = self._wait_for_frames()
            if not self.live:
                self._frame_count += 1
                return self._build_frame(frames, time.time(), f"{self.name}#{self._frame_count - 1}")
            # The first set may have waited in the queue, and the SDK repeats a stalled stream's last frame.
            previous_numbers, is_fresh = _get_frame_numbers(frames), False
            while not is_fresh:
                if time.monotonic() > request_time + self._latency_s + self.timeout_s:
                    raise CameraError(f"{self.name}: colour or depth has stalled")
                is_latency_over = time.monotonic() >= request_time + self._latency_s
                frames = self._wait_for_frames()
                is_fresh = is_latency_over and all(map(int.__ne__, previous_numbers, _get_frame_numbers(frames)))
                previous_numbers = previous_numbers if is_latency_over else _get_frame_numbers(frames)
            return self._build_frame(frames, time.time() - (time.monotonic() - request_time), self.name)

    def _wait_for_frames(self) -> Any:
        deadline = time.monotonic() + self.timeout_s
        while (remaining_s := deadline - time.monotonic()) > 0:
            arrived, frames = self._pipeline.try_wait_for_frames(math.ceil(1e3 * min(remaining_s, 0.25)))
            if arrived:
                return frames
            if not self.live and self.device.as_playback().current_status() == rs.playback_status.stopped:
                raise EndOfFrames(f"{self.name}: the recording ended after {self._frame_count} frames")
        raise CameraError(f"{self.name}: no frame within {self.timeout_s:g} s; check the cable")

    def _build_frame(self, frames: Any, exposure_time: float, name: str) -> Frame:
        aligned = self._to_colour.process(frames)
        colour, depth = aligned.get_color_frame(), aligned.get_depth_frame()
        profile = colour.profile.as_video_stream_profile()
        pixel_format = _PIXEL_FORMATS.get(profile.format().name, profile.format().name)
        image = decode_pixels(np.asarray(colour.get_data()), pixel_format, profile.width(), profile.height())
        raw_depth, lens = np.asarray(depth.get_data()), profile.get_intrinsics()
        depth_mm = np.where(raw_depth > 0, raw_depth * np.float32(1e3 * depth.get_units()), np.float32(np.nan))
        return Frame(image, exposure_time, name, depth_mm, Intrinsics(lens.fx, lens.fy, lens.ppx, lens.ppy))

    def _disconnect(self) -> None:
        device, self.device = self.device, None
        if device is not None:
            with self._map_sdk_errors():
                self._pipeline.stop()


def _get_frame_numbers(frames: Any) -> tuple[int, int]:
    return frames.get_color_frame().frame_number, frames.get_depth_frame().frame_number
