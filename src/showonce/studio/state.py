"""The state that one studio keeps between requests."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any
from zipfile import is_zipfile

from fastapi import Depends, Request

from showonce.calibration import Report
from showonce.calibration.board import BoardView
from showonce.cameras import is_device, open_camera
from showonce.errors import ShowOnceError
from showonce.find.finder import Finder
from showonce.find.part import Part
from showonce.motion.reference import Reference
from showonce.studio.errors import ConflictError, NotFoundError
from showonce.studio.image_store import CAMERA, ImageStore
from showonce.studio.lru_cache import LruCache
from showonce.studio.project import Project, get_file_version
from showonce.studio.station_monitors import StationMonitor, load_project_config

STATION_FILE = "station.toml"
log = logging.getLogger(__name__)


class StudioState:
    """`camera` is a source such as `usb:0`; with none, it is the one in the project's station file.

    A request can never name a device, a driver or a network address: only whoever starts the studio can.
    """

    def __init__(self, directory: Path, camera: str | None = None) -> None:
        self.project = Project(directory)
        self.images = ImageStore(self.project)
        self.camera_source = camera or self._read_station_camera_source()
        if self.camera_source:
            self.images.cameras[CAMERA] = open_camera(self.camera_source)
        self.board_views = LruCache[BoardView](2000)
        self.reports = LruCache[Report](16)
        self._parts, self._finders, self._references = LruCache[Part](128), LruCache[Finder](16), LruCache[Reference](4)
        self._monitor: StationMonitor | None = None
        self._monitor_lock = threading.Lock()

    def _read_station_camera_source(self) -> str | None:
        if not (self.project.directory / STATION_FILE).exists():
            return None
        try:
            source = load_project_config(self.project, STATION_FILE).camera.source
        except ShowOnceError as error:
            log.warning("no camera: %s", error)
            return None
        return source if is_device(source) else None

    def load_part(self, name: str) -> tuple[Part, str]:
        """Return the part and its version, which is read first so that a concurrent save causes a conflict."""
        path = self.project.resolve_file(name)
        version = get_file_version(path) or ""
        return self._parts.get_or_create((name, version), lambda: Part.load(path)), version

    def get_finder(self, names: Sequence[str], **settings: Any) -> Finder:
        parts, versions = zip(*map(self.load_part, names), strict=True)
        return self._finders.get_or_create((*names, *versions, *settings.items()), lambda: Finder(parts, **settings))

    def load_reference(self, name: str) -> Reference:
        """Load a saved base view, or create one from any image."""
        path = self.project.resolve_file(name)
        load = Reference.load if is_zipfile(path) else Reference
        return self._references.get_or_create((name, get_file_version(path)), lambda: load(path))

    @property
    def monitor(self) -> StationMonitor | None:
        return self._monitor

    def require_monitor(self) -> StationMonitor:
        if (monitor := self._monitor) is None:
            raise NotFoundError("no station is being watched; start one first")
        return monitor

    def start_monitor(self, start: Callable[[], StationMonitor]) -> None:
        with self._monitor_lock:
            if self._monitor:  # a robot may depend on it, and this request may come from a stale tab
                raise ConflictError(f"{self._monitor.file} is being watched; stop that first")
            self._monitor = start()

    def stop_monitor(self) -> None:
        with self._monitor_lock:
            previous, self._monitor = self._monitor, None
            if previous:
                previous.close()

    def close(self) -> None:
        self.stop_monitor()
        self.images.close()


async def _get_studio_state(request: Request) -> StudioState:
    studio: StudioState = request.app.state.studio
    return studio


Studio = Annotated[StudioState, Depends(_get_studio_state)]
