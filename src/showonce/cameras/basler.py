"""Basler cameras through pypylon. Each capture is one software trigger."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from showonce.cameras.address import Address
from showonce.cameras.camera import Camera, CameraError, Frame
from showonce.errors import InputError, require_extra
from showonce.geometry import Array

with require_extra("basler"):
    from pypylon import genicam, pylon


class BaslerCamera(Camera):
    """`basler:SERIAL`, or `basler:` for the only one. The option `settings` names a .pfs file from pylon Viewer."""

    def __init__(self, source: str, timeout_s: float) -> None:
        self._address = Address.parse(source, ("settings",))
        super().__init__(self._address.name, timeout_s)
        self._settings = self._address.options.get("settings")
        if self._settings is not None and not Path(self._settings).is_file():
            raise InputError(f"{self._settings}: no such settings file")
        self.device: Any = None  # the SDK's InstantCamera while connected, for exposure and the like

    @contextmanager
    def _map_sdk_errors(self) -> Iterator[None]:
        try:
            yield
        except genicam.GenericException as error:
            raise CameraError(f"{self.name}: {str(error).partition(' : ')[0]}") from error

    def _connect(self) -> None:
        with self._map_sdk_errors():
            factory = pylon.TlFactory.GetInstance()
            attached = factory.EnumerateDevices()
            index = self._address.select_device(self._address.target, [info.GetSerialNumber() for info in attached])
            self.device = pylon.InstantCamera(factory.CreateDevice(attached[index]))
            self.device.Open()
            if self._settings:
                pylon.FeaturePersistence.Load(self._settings, self.device.GetNodeMap(), True)
            pylon.SoftwareTriggerConfiguration.ApplyConfiguration(self.device.GetNodeMap())
            self.device.StartGrabbing(pylon.GrabStrategy_OneByOne)

    def _grab(self) -> Frame:
        # Any failure closes the camera, so a late frame can never answer the next trigger.
        timeout_ms = math.ceil(1e3 * self.timeout_s)
        with self._map_sdk_errors():
            if self.device.IsCameraDeviceRemoved():
                raise CameraError(f"{self.name}: the camera was lost")
            if self.device.CanWaitForFrameTriggerReady():
                self.device.WaitForFrameTriggerReady(timeout_ms, pylon.TimeoutHandling_ThrowException)
            trigger_time = time.time()
            self.device.ExecuteSoftwareTrigger()
            with self.device.RetrieveResult(timeout_ms, pylon.TimeoutHandling_ThrowException) as result:
                if not (result.IsValid() and result.GrabSucceeded()):
                    cause = result.GetErrorDescription() if result.IsValid() else "the camera was lost"
                    raise CameraError(f"{self.name}: the frame did not arrive whole: {cause}")
                return Frame(_convert_grab_result(result), trigger_time, self.name)

    def _disconnect(self) -> None:
        device, self.device = self.device, None
        if device is not None:
            with self._map_sdk_errors():
                device.DestroyDevice()


def _convert_grab_result(result: Any) -> Array:
    """Convert to an array. Grey keeps its bit depth; colour and Bayer become 8-bit BGR."""
    converter, kind = pylon.ImageFormatConverter(), result.GetPixelType()
    grey = pylon.PixelType_Mono16 if pylon.BitDepth(kind) > 8 else pylon.PixelType_Mono8
    converter.OutputPixelFormat = grey if pylon.IsMonoImage(kind) else pylon.PixelType_BGR8packed
    converter.OutputBitAlignment.Value = pylon.OutputBitAlignment_MsbAligned
    image: Array = converter.Convert(result).GetArray()
    return image
