"""Image input and output. In memory an image is an array in OpenCV's layout: grey, BGR or BGRA."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.output_paths import OutputKind, check_output_path
from showonce.storage import open_atomic, write_atomically

ImageLike = str | os.PathLike[str] | Image.Image | Array
MAX_PIXELS = 160_000_000
SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"})
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM")
_DRAWING_SUFFIXES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_DRAWING_TAG = "drawn by showonce"
_TO_GREY = {3: cv2.COLOR_BGR2GRAY, 4: cv2.COLOR_BGRA2GRAY}


def read_image(source: ImageLike) -> Array:
    """Return a validated array of uint8, uint16 or float32, shaped (h, w), (h, w, 3) or (h, w, 4).

    An array that already qualifies is returned without a copy.
    """
    if isinstance(source, np.ndarray):
        return _validate_array(source)
    if isinstance(source, Image.Image):
        return _validate_array(_convert_from_pillow(source))
    if isinstance(source, str | os.PathLike):
        return decode_image(Path(source), os.fspath(source))
    hint = "; cv2.imread gives None for a file that it cannot read" if source is None else ""
    raise InputError(f"an image must be a path, a Pillow image or an array, not {type(source).__name__}{hint}")


def decode_image(file: Path | IO[bytes], name: str) -> Array:
    """Decode an image file and apply its EXIF orientation. Errors refer to the file as `name`."""
    try:
        # Pillow warns about sizes that MAX_PIXELS allows.
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_FORMATS) as pillow_image:
            return _validate_array(_convert_from_pillow(pillow_image))
    except Image.DecompressionBombError as error:
        raise InputError(f"{name}: more than {MAX_PIXELS // 10**6} megapixels; crop or shrink it") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{name}: not a readable PNG, JPEG, BMP, TIFF, WebP or PNM image") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{name}: cannot read the image: {getattr(error, 'strerror', None) or error}") from error


def _convert_from_pillow(pillow_image: Image.Image) -> Array:
    _check_size(*pillow_image.size)
    upright = (
        pillow_image
        if pillow_image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        else ImageOps.exif_transpose(pillow_image)
    )
    if upright.mode.startswith(("I", "F")):
        return np.asarray(upright)
    if upright.has_transparency_data:
        return cv2.cvtColor(_get_pixels(upright, "RGBA"), cv2.COLOR_RGBA2BGRA)
    if upright.mode in ("1", "L"):
        return _get_pixels(upright, "L")
    return cv2.cvtColor(_get_pixels(upright, "RGB"), cv2.COLOR_RGB2BGR)


def _get_pixels(pillow_image: Image.Image, mode: str) -> Array:
    # Converting always copies.
    return np.asarray(pillow_image if pillow_image.mode == mode else pillow_image.convert(mode))


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(f"an image must have from 1 pixel to {MAX_PIXELS // 10**6} megapixels, not {width}x{height}")


def _validate_array(image: Array) -> Array:
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    if not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] in _TO_GREY)) or image.dtype.kind not in "buif":
        raise InputError(
            f"an image array must be numbers shaped (h, w), (h, w, 3) or (h, w, 4), not {image.dtype} {image.shape}"
        )
    _check_size(image.shape[1], image.shape[0])
    if image.dtype in (np.uint8, np.uint16):
        return image
    image = image.astype(np.float32, copy=False)
    if not (np.isfinite(image.min()) and np.isfinite(image.max())):
        raise InputError("the image holds NaN or infinity; replace those pixels first, for example with nan_to_num")
    return image


def _rescale_intensity(image: Array, dtype: type[np.unsignedinteger]) -> Array:
    """Map the image's own range to `dtype`: deep images rarely fill theirs (12 bits in 16, floats to 1)."""
    low, high = min(float(image.min()), 0.0), float(image.max())
    # A small highlight or a hot pixel must not compress the range of the rest.
    if high > 16 * float(image[::16, ::16].max()):
        high = min(high, 4 * float(cv2.medianBlur(image, 3).max())) or high
    gain = np.iinfo(dtype).max / (high - low) if high > low else 0.0
    depth = cv2.CV_8U if dtype is np.uint8 else cv2.CV_16U
    return cv2.addWeighted(image, gain, image, 0, -low * gain, dtype=depth)


def to_grey(image: Array) -> Array:
    """Return a contiguous grey image at full depth: uint8 from uint8, otherwise uint16 over its full range."""
    grey = image if image.ndim == 2 else cv2.cvtColor(image, _TO_GREY[image.shape[2]])
    return np.ascontiguousarray(grey if grey.dtype == np.uint8 else _rescale_intensity(grey, np.uint16))


def to_bgr8(image: Array) -> Array:
    """Return three 8-bit channels. The result may be the caller's own array: copy it before drawing."""
    colour = image if image.ndim == 2 else image[..., :3]
    colour = colour if colour.dtype == np.uint8 else _rescale_intensity(colour, np.uint8)
    return cv2.cvtColor(colour, cv2.COLOR_GRAY2BGR) if colour.ndim == 2 else np.ascontiguousarray(colour)


def encode_image(image: Array, suffix: str = ".png") -> bytes:
    if suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot save an image as {suffix!r}; end its name in .png or .jpg")
    return cv2.imencode(suffix, image)[1].tobytes()


def write_image(path: str | os.PathLike[str], image: Array) -> None:
    write_atomically(path, encode_image(image, Path(path).suffix))


def check_drawing_path(path: str | os.PathLike[str]) -> None:
    """Allow a drawing to replace only an earlier drawing: `--draw *.png` must not overwrite a photograph."""
    check_output_path(Path(path), kind=OutputKind("drawing", _DRAWING_SUFFIXES, _is_drawing))


def _is_drawing(path: Path) -> bool:
    with path.open("rb") as file:
        return _DRAWING_TAG.encode() in file.read(1024)


def write_drawing(path: str | os.PathLike[str], drawing: Array) -> None:
    """Save an 8-bit BGR image of results, marked as such in its header."""
    check_drawing_path(path)
    (text := PngImagePlugin.PngInfo()).add_text("Comment", _DRAWING_TAG)
    with open_atomic(path) as file:
        pillow_image, file_format = (
            Image.fromarray(cv2.cvtColor(drawing, cv2.COLOR_BGR2RGB)),
            _DRAWING_SUFFIXES[Path(path).suffix.lower()],
        )
        pillow_image.save(file, file_format, pnginfo=text, compress_level=1, comment=_DRAWING_TAG, quality=92)


def list_images(directory: Path) -> list[Path]:
    """List a directory's images by name, without hidden files such as macOS's `._` companions."""
    return sorted(p for p in directory.iterdir() if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))
