"""GenICam's pixel formats as grey or BGR arrays."""

from __future__ import annotations

import re

import cv2

from showonce.cameras.camera import CameraError
from showonce.geometry import Array

_FORMAT_PATTERN = re.compile(r"(?P<layout>Mono|Bayer(?:RG|GR|GB|BG)|RGBa?|BGRa?)\d+(?:p|Packed)?")
# By layout: channels, and the conversion. OpenCV's two-letter Bayer names mean other patterns than GenICam's.
_LAYOUTS = {
    "Mono": (1, None),
    "BayerRG": (1, cv2.COLOR_BayerRGGB2BGR),
    "BayerGR": (1, cv2.COLOR_BayerGRBG2BGR),
    "BayerGB": (1, cv2.COLOR_BayerGBRG2BGR),
    "BayerBG": (1, cv2.COLOR_BayerBGGR2BGR),
    "RGB": (3, cv2.COLOR_RGB2BGR),
    "RGBa": (4, cv2.COLOR_RGBA2BGR),
    "BGR": (3, None),
    "BGRa": (4, cv2.COLOR_BGRA2BGR),
}


def decode_pixels(values: Array, pixel_format: str, width: int, height: int) -> Array:
    """Return a grey or BGR copy of `values`: a frame's unpacked samples in row order, with any row padding."""
    match = _FORMAT_PATTERN.fullmatch(pixel_format)
    channels, conversion = _LAYOUTS[match["layout"]] if match else (0, None)
    if not match or values.size % height or values.size < width * height * channels:
        raise CameraError(f"cannot read the pixel format {pixel_format}; set the camera to Mono, Bayer, RGB or BGR")
    rows = values.reshape(height, -1)[:, : width * channels]
    image = rows if channels == 1 else rows.reshape(height, width, channels)
    return image.copy() if conversion is None else cv2.cvtColor(image, conversion)
