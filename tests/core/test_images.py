import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from showonce import InputError
from showonce.images import read_image, to_bgr8, to_grey, write_image

IMAGE = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)


def make_png_header(width, height):
    def encode_chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = encode_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + encode_chunk(b"IDAT", zlib.compress(b"\0" * 99)) + encode_chunk(b"IEND", b"")


def test_files_and_pillow_images_come_in_opencv_order(tmp_path):
    write_image(tmp_path / "Prüfung 部品.PNG", IMAGE)
    assert np.array_equal(read_image(tmp_path / "Prüfung 部品.PNG"), IMAGE)
    assert np.array_equal(read_image(Image.fromarray(IMAGE[..., ::-1].copy())), IMAGE)


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(IMAGE[..., 0]).copy()).save(tmp_path / "phone.png", exif=exif)
    assert np.array_equal(read_image(tmp_path / "phone.png"), IMAGE[..., 0])


@pytest.mark.parametrize("deep", [np.uint16(4), np.uint16(257), np.float32(1 / 255), np.float64(3), np.int32(9)])
def test_deep_images_use_their_own_range(deep):
    grey = np.arange(256, dtype=np.uint8).reshape(8, 32)
    assert np.array_equal(to_bgr8(read_image(grey * deep))[..., 1], grey)
    assert np.abs(to_grey(read_image(grey * deep)) / 257 - grey).max() < 0.01


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "cv2.imread gives None"),
        (np.zeros((3, 20, 30)), "shaped"),
        (np.zeros((0, 5)), "from 1 pixel"),
        (np.full((5, 5), np.nan), "NaN"),
        ("missing.png", "missing.png: cannot read"),
    ],
)
def test_unusable_images_are_reported(image, cause):
    with pytest.raises(InputError, match=cause):
        read_image(image)


def test_damaged_files_are_rejected(tmp_path):
    whole = cv2.imencode(".jpg", cv2.resize(IMAGE, (200, 200)))[1].tobytes()
    for name, content in {"cut.jpg": whole[: len(whole) // 2], "empty.png": b"", "text.png": b"hello"}.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=name):
            read_image(tmp_path / name)


@pytest.mark.parametrize("side", [13_000, 40_000])
def test_oversized_image_is_rejected_from_header(tmp_path, side):
    (tmp_path / "vast.png").write_bytes(make_png_header(side, side))
    with pytest.raises(InputError, match="160 megapixels"):
        read_image(tmp_path / "vast.png")


def test_every_format_sample_agrees_with_another_decoder_or_is_rejected_by_name(shared_data):
    read_count, rejected, differing = 0, [], []
    for path in sorted(p for p in (shared_data / "formats").rglob("*") if p.is_file() and p.suffix != ".md"):
        try:
            actual = read_image(path)
        except InputError as error:
            assert path.name in str(error)
            rejected.append(path.name)
            continue
        read_count += 1
        expected = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
        if expected is not None:
            a, b = (to_grey(image).astype(float) for image in (actual, read_image(expected)))
            visible = actual[..., 3] == 255 if actual.ndim == 3 and actual.shape[2] == 4 else np.ones(a.shape, bool)
            if a.shape != b.shape or (
                a[visible].size and b[visible].std() and np.corrcoef(a[visible], b[visible])[0, 1] < 0.97
            ):
                differing.append(path.name)
    assert not differing
    assert len(rejected) < 0.06 * read_count, rejected


def test_hot_pixel_does_not_compress_float_range():
    image = np.linspace(0, 1, 200 * 200, dtype=np.float32).reshape(200, 200)
    image[3, 3] = 1e4
    assert len(np.unique(to_grey(image))) > 250
