"""Any GenICam camera, through harvesters and its maker's GenTL producer.

Acquisition starts for each capture and stops after it. That needs no trigger, which not every camera has, and leaves no
buffer that could hold an earlier frame.
"""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from showonce.cameras.address import Address
from showonce.cameras.camera import Camera, CameraError, Frame
from showonce.cameras.pixel_formats import decode_pixels
from showonce.errors import InputError, require_extra

with require_extra("genicam"):
    from genicam import genapi, gentl
    from harvesters.core import Harvester

# A process can open a producer only once, so its cameras share it.
_producers: dict[Path, Any] = {}
_reference_counts: dict[Path, int] = {}
_lock = threading.Lock()


class GenicamCamera(Camera):
    """`genicam:PRODUCER.cti`, with the option `serial` where there are several cameras."""

    def __init__(self, source: str, timeout_s: float) -> None:
        self._address = Address.parse(source, ("serial",))
        super().__init__(self._address.name, timeout_s)
        self._producer = Path(self._address.target).resolve()
        if not self._producer.is_file():
            raise InputError(f"{self.name}: name the .cti file of the maker's SDK; see GENICAM_GENTL64_PATH for where")
        self.device: Any = None  # harvesters' ImageAcquirer while connected, for exposure and the like

    @contextmanager
    def _map_sdk_errors(self) -> Iterator[None]:
        try:
            yield
        except (gentl.GenericException, genapi.GenericException, OSError) as error:
            raise CameraError(f"{self.name}: {error}") from error

    def _connect(self) -> None:
        with _lock, self._map_sdk_errors():
            _reference_counts[self._producer] = _reference_counts.get(self._producer, 0) + 1
            if self._producer not in _producers:
                _producers[self._producer] = harvester = Harvester()
                harvester.add_file(str(self._producer), check_existence=True, check_validity=True)
                harvester.update()  # this would disconnect the producer's other cameras, so it is done only here
            harvester = _producers[self._producer]
            serials = [str(info.serial_number) for info in harvester.device_info_list]
            index = self._address.select_device(self._address.options.get("serial", ""), serials)
            sigint_handler = signal.getsignal(signal.SIGINT)
            self.device = harvester.create(index)
            if sigint_handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, sigint_handler)  # harvesters installs its own SIGINT handler

    def _grab(self) -> Frame:
        with self._map_sdk_errors():
            started = time.time()
            self.device.start()
            buffer = self.device.try_fetch(timeout=self.timeout_s)
            if buffer is None:
                causes = "check the cable and the packet size, and that the camera's TriggerMode is Off"
                raise CameraError(f"{self.name}: no whole frame within {self.timeout_s:g} s; {causes}")
            with buffer:
                component = buffer.payload.components[0]
                image = decode_pixels(component.data, component.data_format, component.width, component.height)
            self.device.stop()
            return Frame(image, started, self.name)

    def _disconnect(self) -> None:
        device, self.device = self.device, None
        with _lock, self._map_sdk_errors():
            _reference_counts[self._producer] -= 1
            try:
                if device is not None:
                    device.destroy()
            finally:
                if not _reference_counts[self._producer] and self._producer in _producers:
                    _producers.pop(self._producer).reset()
