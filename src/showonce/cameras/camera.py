"""The camera interface and the frame record."""

from __future__ import annotations

import logging
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from showonce.errors import InputError, ShowOnceError
from showonce.geometry import Array

DEFAULT_TIMEOUT_S = 5.0
MAX_WAIT_S = 3600.0
log = logging.getLogger(__name__)


class CameraError(ShowOnceError):
    """The camera returned no frame. The next capture reconnects."""


class EndOfFrames(CameraError):
    """A directory or a video has no more frames."""


class Intrinsics(NamedTuple):
    """A camera's own factory calibration, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float


@dataclass(frozen=True, eq=False)
class Frame:
    image: Array = field(repr=False)  # grey or BGR; owned by the caller
    time: float  # Unix seconds on this computer's clock: the earliest that the exposure can have begun
    name: str = ""
    depth_mm: Array | None = field(default=None, repr=False)  # float32 along the optical axis; NaN without a reading
    intrinsics: Intrinsics | None = None

    @property
    def age_s(self) -> float:
        return time.time() - self.time


class Camera(ABC):
    """A source of frames. Calls from several threads are serialised.

    A subclass implements `_grab`, and `_connect` and `_disconnect` if it holds a connection.
    """

    live = True  # False for recordings, which come to an end
    length: int | None = None  # a recording's number of frames, where it is known

    def __init__(self, name: str, timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        if not 0 < timeout_s <= MAX_WAIT_S:
            raise InputError(f"timeout_s must be above 0 and at most {MAX_WAIT_S:g} seconds, not {timeout_s!r}")
        self.name, self.timeout_s = name, timeout_s
        self._lock = threading.RLock()
        self._connected = False

    def connect(self) -> Self:
        """Connect now, so that a wrong address fails before the first capture."""
        with self._lock:
            if not self._connected:
                self._connected = True
                try:
                    self._connect()
                except BaseException:
                    self.close()
                    raise
        return self

    def capture(self, settle_s: float = 0.0) -> Frame:
        """Return a frame exposed at least `settle_s` after this call began.

        A disconnected camera raises CameraError, never returns a stale frame, and is reconnected by the next capture.
        """
        if not 0 <= settle_s <= MAX_WAIT_S:
            raise InputError(f"settle_s must be from 0 to {MAX_WAIT_S:g} seconds, not {settle_s!r}")
        with self._lock:
            self.connect()
            if settle_s and self.live:
                time.sleep(settle_s)
            try:
                return self._grab()
            except BaseException:  # Ctrl+C too: the pending frame must not be returned for a later request
                if self.live:
                    self.close()
                raise

    def close(self) -> None:
        with self._lock:
            if self._connected:
                self._connected = False
                try:
                    self._disconnect()
                except CameraError as error:  # expected if the device was removed
                    log.debug("%s", error)

    def __enter__(self) -> Self:
        return self.connect()

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    def _grab(self) -> Frame:
        """Expose and return one frame, or raise CameraError."""

    def _connect(self) -> None:  # noqa: B027
        """Open the device, or raise CameraError."""

    def _disconnect(self) -> None:  # noqa: B027
        """Release the device, also after a partly failed `_connect`."""
