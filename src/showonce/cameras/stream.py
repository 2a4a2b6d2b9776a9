"""USB cameras and RTSP streams, through OpenCV.

These run freely and queue their frames, so a plain read after a pause gives an image from before the pause. A thread
takes every frame as it comes, and a capture waits for one that is known to be newer than the request.
"""

from __future__ import annotations

import math
import queue
import threading
import time
from abc import abstractmethod

import cv2

from showonce.cameras.address import Address
from showonce.cameras.camera import Camera, CameraError, Frame
from showonce.errors import InputError

_CLOCK_DRIFT = 1e-3  # more than any camera's clock loses against ours


class StreamClock:
    """Estimates from a stream's timestamps when a frame would have arrived without queueing delay."""

    def __init__(self) -> None:
        self._stamp_s = self._offset_s = math.inf

    def estimate_arrival(self, stamp_s: float, arrived_s: float) -> float:
        """Return that time, or -inf while a backlog drains, since the frames' age is then unknown."""
        step, offset = stamp_s - self._stamp_s, arrived_s - stamp_s
        self._stamp_s = stamp_s
        if step <= 0:  # the first frame, a restarted clock, or a driver that gives no stamps
            self._offset_s = offset
            return arrived_s if step == 0 else -math.inf
        catching_up = offset < self._offset_s - step / 4
        self._offset_s = min(self._offset_s + _CLOCK_DRIFT * step, offset)
        return -math.inf if catching_up else stamp_s + self._offset_s


class _Reader(threading.Thread):
    """Owns the capture, which OpenCV lets only one thread use."""

    def __init__(self, video: cv2.VideoCapture, name: str, latency_s: float) -> None:
        super().__init__(name=f"showonce {name}", daemon=True)
        self._video, self._camera_name, self._latency_s = video, name, latency_s
        self.min_exposure_time = math.inf  # on the monotonic clock
        self.frames: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()  # None: the stream has ended
        self.closing = False

    def run(self) -> None:
        clock = StreamClock()
        try:
            while not self.closing and self._video.grab():
                exposure_time = (
                    clock.estimate_arrival(self._video.get(cv2.CAP_PROP_POS_MSEC) / 1e3, time.monotonic())
                    - self._latency_s
                )
                if exposure_time >= self.min_exposure_time:
                    decoded, image = self._video.retrieve()
                    if decoded:
                        self.min_exposure_time = math.inf
                        self.frames.put(
                            Frame(image, time.time() - (time.monotonic() - exposure_time), self._camera_name)
                        )
        finally:
            self.frames.put(None)
            self._video.release()


class _StreamCamera(Camera):
    def __init__(self, address: Address, timeout_s: float, latency_s: float) -> None:
        super().__init__(address.name, timeout_s)
        self._address, self._latency_s = address, address.parse_latency_s(latency_s)
        self._reader: _Reader | None = None

    @abstractmethod
    def _open(self) -> cv2.VideoCapture:
        """Return the opened capture, or raise CameraError."""

    def _connect(self) -> None:
        self._reader = _Reader(self._open(), self.name, self._latency_s)
        self._reader.start()

    def _grab(self) -> Frame:
        assert self._reader
        self._reader.min_exposure_time = time.monotonic()
        try:
            frame = self._reader.frames.get(timeout=self.timeout_s + self._latency_s)
        except queue.Empty:
            causes = "it has stalled, or comes faster than this computer can decode"
            raise CameraError(f"{self.name}: no fresh frame within {self.timeout_s:g} s; {causes}") from None
        if frame is None:
            raise CameraError(f"{self.name}: the camera was lost")
        return frame

    def _disconnect(self) -> None:
        if reader := self._reader:
            self._reader, reader.closing = None, True
            reader.join(self.timeout_s)


class UsbCamera(_StreamCamera):
    """`usb:0`, or on Linux `usb:/dev/v4l/by-id/...`, with the options `size` and `latency`."""

    def __init__(self, source: str, timeout_s: float) -> None:
        super().__init__(Address.parse(source, ("size", "latency")), timeout_s, latency_s=0.2)
        self._size, target = self._address.parse_size(), self._address.target or "0"
        if not (target.startswith("/") or (target.isdecimal() and int(target) < 100)):
            raise InputError(f"{self.name}: write usb:0 for the first camera, or usb:/dev/video0")
        self._device = int(target) if target.isdecimal() else target

    def _open(self) -> cv2.VideoCapture:
        video = cv2.VideoCapture(self._device, cv2.CAP_V4L2 if isinstance(self._device, str) else cv2.CAP_ANY)
        if not video.isOpened():
            raise CameraError(f"{self.name}: cannot open the camera; check its cable, and that no other program has it")
        if self._size:
            video.set(cv2.CAP_PROP_FRAME_WIDTH, self._size[0])
            video.set(cv2.CAP_PROP_FRAME_HEIGHT, self._size[1])
            actual_size = round(video.get(cv2.CAP_PROP_FRAME_WIDTH)), round(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
            if actual_size != self._size:
                video.release()
                raise CameraError(
                    f"{self.name}: the camera lacks that size; its nearest is {actual_size[0]}x{actual_size[1]}"
                )
        return video


class RtspCamera(_StreamCamera):
    """`rtsp://user:password@host/path`, with the option `latency`."""

    def __init__(self, source: str, timeout_s: float) -> None:
        super().__init__(Address.parse(source, ("latency",)), timeout_s, latency_s=0.5)

    def _open(self) -> cv2.VideoCapture:
        timeout_ms = math.ceil(1e3 * self.timeout_s)
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, timeout_ms, cv2.CAP_PROP_READ_TIMEOUT_MSEC, timeout_ms]
        # Each decoding thread beyond the first holds a frame back.
        video = cv2.VideoCapture(self._address.source, cv2.CAP_FFMPEG, [*limits, cv2.CAP_PROP_N_THREADS, 2])
        if not video.isOpened():
            raise CameraError(f"{self.name}: cannot open the stream; check the address, user name and password")
        return video
