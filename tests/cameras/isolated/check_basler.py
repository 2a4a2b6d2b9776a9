"""Run by test_real_sources.py."""

import os
import socket
import time

import numpy as np
import pytest

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through test_real_sources.py"
os.environ["PYLON_CAMEMU"] = "2"

from pypylon import pylon  # noqa: E402

from showonce.cameras import CameraError, open_camera  # noqa: E402
from showonce.images import write_image  # noqa: E402

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 96, 128), np.uint8)


def configure_emulator(directory, images, pixel_format="Mono8"):
    """The string for an emulator that shows these images in turn, set up as a user would, by a settings file."""
    (directory / "shown").mkdir()
    for index, image in enumerate(images):
        write_image(directory / "shown" / f"{index}.png", image)
    factory = pylon.TlFactory.GetInstance()
    device = pylon.InstantCamera(factory.CreateDevice(factory.EnumerateDevices()[1]))
    device.Open()
    device.TestImageSelector.Value, device.ImageFileMode.Value = "Off", "On"
    device.ImageFilename.Value, device.PixelFormat.Value = str(directory / "shown"), pixel_format
    device.Height.Value, device.Width.Value = images[0].shape[:2]
    pylon.FeaturePersistence.Save(str(directory / "cell.pfs"), device.GetNodeMap())
    device.DestroyDevice()
    return f"basler:0815-0001#settings={directory / 'cell.pfs'}"


def test_each_capture_is_one_new_exposure_bit_for_bit(tmp_path):
    with open_camera(configure_emulator(tmp_path, IMAGES)) as camera:
        frames = []
        for _ in IMAGES:
            time.sleep(0.1)
            assert camera.device.NumReadyBuffers.Value == 0  # a camera that ran freely would have queued frames
            request_time = time.time()
            frames.append(camera.capture())
            assert request_time <= frames[-1].time <= time.time()
    assert np.array_equal([frame.image for frame in frames], IMAGES)


@pytest.mark.parametrize("pixel_format", ["BGR8Packed", "RGB8Packed", "BayerRG8", "BayerGB12"])
def test_colour_is_converted_to_bgr(tmp_path, pixel_format):
    with open_camera(
        configure_emulator(tmp_path, [np.full((96, 128, 3), (200, 120, 40), np.uint8)], pixel_format)
    ) as camera:
        assert camera.capture().image[48, 64].tolist() == pytest.approx([200, 120, 40], abs=1)


def test_deep_grey_keeps_its_depth(tmp_path):
    with open_camera(configure_emulator(tmp_path, IMAGES, "Mono12")) as camera:
        image = camera.capture().image
    assert image.dtype == np.uint16 and np.array_equal(image >> 8, IMAGES[0])


@pytest.mark.parametrize("fault", ["ForceFailedBuffer", "FirePnPCallback"])
def test_failed_grab_or_removal_is_error_and_then_reconnection(tmp_path, fault):
    with open_camera(configure_emulator(tmp_path, IMAGES), timeout_s=20) as camera:
        camera.capture()
        getattr(camera.device, fault).Execute()
        deadline = time.monotonic() + 20
        while fault == "FirePnPCallback" and not camera.device.IsCameraDeviceRemoved() and time.monotonic() < deadline:
            time.sleep(0.01)
        with pytest.raises(CameraError, match="basler:0815-0001"):
            camera.capture()
        assert np.array_equal(camera.capture().image, IMAGES[0])


def test_lost_trigger_times_out(tmp_path, monkeypatch):
    with open_camera(configure_emulator(tmp_path, IMAGES), timeout_s=0.3) as camera:
        with monkeypatch.context() as patch, pytest.raises(CameraError, match="timed out"):
            patch.setattr(pylon.InstantCamera, "ExecuteSoftwareTrigger", lambda _: None)
            camera.capture()
        camera.timeout_s = 20
        assert np.array_equal(camera.capture().image, IMAGES[0])


@pytest.mark.parametrize("source", ["basler:", "basler:4711"])
def test_camera_is_never_guessed(source):
    with pytest.raises(CameraError, match="found 0815-0000, 0815-0001"):
        open_camera(source).capture()
