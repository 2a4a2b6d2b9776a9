"""One interface to files, videos and cameras, chosen by a string."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path

from showonce.cameras.address import redact_url
from showonce.cameras.camera import DEFAULT_TIMEOUT_S, Camera, CameraError, EndOfFrames, Frame, Intrinsics
from showonce.cameras.recorded import VIDEO_SUFFIXES, DirectoryCamera, ImageFileCamera, VideoCamera
from showonce.errors import InputError

__all__ = ["Camera", "CameraError", "EndOfFrames", "Frame", "Intrinsics", "is_device", "open_camera"]

# By the word before the colon: the module, imported on first use because it may need an SDK, and its class.
_DEVICES = {
    "usb": ("stream", "UsbCamera"),
    "rtsp": ("stream", "RtspCamera"),
    "rtsps": ("stream", "RtspCamera"),
    "basler": ("basler", "BaslerCamera"),
    "genicam": ("genicam", "GenicamCamera"),
    "realsense": ("realsense", "RealsenseCamera"),
}


def is_device(source: str) -> bool:
    """Return whether `source` names a camera, not a file or directory."""
    kind, colon, _ = source.partition(":")
    return bool(colon) and kind.lower() in _DEVICES


def open_camera(source: str | os.PathLike[str] | Camera, *, timeout_s: float = DEFAULT_TIMEOUT_S) -> Camera:
    """Return the camera for a path, or for `usb:0`, `rtsp://...`, `basler:`, `genicam:FILE.cti` or `realsense:`.

    It connects on entering a `with` block, or at the first capture. A Camera is returned unchanged.
    """
    if isinstance(source, Camera):
        return source
    if isinstance(source, str) and is_device(source):
        module, name = _DEVICES[source.partition(":")[0].lower()]
        camera: Camera = getattr(import_module(f"showonce.cameras.{module}"), name)(source, timeout_s)
        return camera
    if not isinstance(source, str | os.PathLike) or not os.fspath(source):
        raise InputError(f"a camera is named by a path or by a string such as 'usb:0', not {source!r}")
    path = Path(source)
    if path.is_dir():
        return DirectoryCamera(path)
    if not path.exists():
        is_file_name = path.suffix and ":" not in str(source)[2:]
        cameras = "" if is_file_name else "; cameras are usb:0, rtsp://..., basler:, genicam:FILE.cti and realsense:"
        raise InputError(f"{redact_url(str(source))}: no such file or directory{cameras}")
    return VideoCamera(path) if path.suffix.lower() in VIDEO_SUFFIXES else ImageFileCamera(path)
