"""Cameras that read image files, directories and videos."""

from __future__ import annotations

import time
from pathlib import Path

import cv2

from showonce.cameras.camera import Camera, CameraError, EndOfFrames, Frame
from showonce.errors import InputError
from showonce.images import list_images, read_image

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"})


class ImageFileCamera(Camera):
    """Reads one file anew on every capture, so another program may keep replacing it."""

    live = False

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path

    def _grab(self) -> Frame:
        return Frame(read_image(self._path), time.time(), self.name)


class DirectoryCamera(Camera):
    """A directory's images by name, each once."""

    live = False

    def __init__(self, directory: Path) -> None:
        super().__init__(str(directory))
        self.paths = list_images(directory)
        if not self.paths:
            raise InputError(f"{directory}: the directory holds no PNG, JPEG, BMP, TIFF, WebP or PNM image")
        self.length = len(self.paths)
        self._remaining = iter(self.paths)

    def _grab(self) -> Frame:
        path = next(self._remaining, None)
        if path is None:
            raise EndOfFrames(f"{self.name}: all {self.length} images have been used")
        return Frame(read_image(path), time.time(), str(path))


class VideoCamera(Camera):
    """A video file's frames, each once, named `file#0` onward."""

    live = False

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path

    def _connect(self) -> None:
        # An absolute path, since FFmpeg would take "12:30.mp4" for a protocol.
        self._video = cv2.VideoCapture(str(self._path.resolve()), cv2.CAP_FFMPEG)
        if not self._video.isOpened():
            raise InputError(f"{self.name}: not a readable video")
        self._video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.length = max(int(self._video.get(cv2.CAP_PROP_FRAME_COUNT)), 0) or None
        self._frame_count = 0

    def _grab(self) -> Frame:
        decoded, image = self._video.read()
        if not decoded and not self._frame_count:
            raise InputError(f"{self.name}: the video holds no readable frame")
        # Some containers only estimate their length.
        if not decoded and self._frame_count < 0.9 * (self.length or 0) - 2:
            declared_count, self.length = self.length, self._frame_count
            raise CameraError(
                f"{self.name}: the video is cut short: {self._frame_count} frames of {declared_count} can be read"
            )
        if not decoded:
            raise EndOfFrames(f"{self.name}: the video ended after {self._frame_count} frames")
        self._frame_count += 1
        return Frame(image, time.time(), f"{self.name}#{self._frame_count - 1}")

    def _disconnect(self) -> None:
        self._video.release()
