"""Images by name, so that the page never has to send one back.

A name is a file (`frames/a.png`), a video's frame (`clip.mp4#12`), the image inside one version of a part
(`bracket.part#VERSION`) or a base view (`home.reference`), or a recent live frame (`live#7`).
"""

from __future__ import annotations

import itertools
import secrets
import threading
from pathlib import Path
from zipfile import is_zipfile

from showonce.calibration.session import list_images_naturally
from showonce.cameras import Camera, EndOfFrames
from showonce.cameras.recorded import VIDEO_SUFFIXES, VideoCamera
from showonce.errors import InputError
from showonce.find.part import Part
from showonce.find.part_definition import PartDefinition
from showonce.geometry import Array
from showonce.images import decode_image
from showonce.motion.reference import read_reference
from showonce.studio.errors import ConflictError, NotFoundError
from showonce.studio.lru_cache import LruCache
from showonce.studio.project import Project, get_file_version

CAMERA, SIMULATED_CAMERA = "camera:live", "camera:simulated"
PART_SUFFIX, REFERENCE_SUFFIX = ".part", ".reference"
MAX_FRAME_COUNT = 200_000
_LIVE_PREFIX = "live"


class ImageStore:
    def __init__(self, project: Project) -> None:
        self.cameras: dict[str, Camera] = {}
        self._project = project
        self._decoded_images = LruCache[Array](400_000_000, lambda image: image.nbytes)
        self._live_images = LruCache[Array](200_000_000, lambda image: image.nbytes)
        self._definitions = LruCache[PartDefinition](400_000_000, lambda definition: definition.image.nbytes)
        self._live_numbers = itertools.count(secrets.randbelow(10**9))  # a page may outlive a run of the studio
        self._video = _VideoReader()

    def list_frame_names(self, source: str) -> list[str]:
        """Return the name of every frame of a directory or a video."""
        path = self._project.resolve_path(source)
        if path.is_dir():
            return [
                self._project.get_name(each) for each in list_images_naturally(path) if self._project.is_listed(each)
            ]
        if path.suffix.lower() not in VIDEO_SUFFIXES:
            raise InputError(f"{source}: not a directory of images or a video")
        with VideoCamera(self._project.resolve_file(source)) as video:
            return [f"{source}#{index}" for index in range(min(video.length or 1, MAX_FRAME_COUNT))]

    def get_camera(self, source: str) -> Camera:
        if camera := self.cameras.get(source):
            return camera
        raise NotFoundError("that camera is not connected; start the studio with --camera usb:0, or the simulated cell")

    def store_live_image(self, image: Array) -> str:
        name = f"{_LIVE_PREFIX}#{next(self._live_numbers)}"
        self._live_images.put(name, image)
        return name

    def read_image(self, name: str) -> Array:
        file, _, fragment = name.rpartition("#")
        if file == _LIVE_PREFIX and fragment.isdecimal():
            if (image := self._live_images.get(name)) is None:
                raise NotFoundError("that live frame is no longer cached; capture another")
            return image
        if definition := self.load_definition(name):
            return definition.image
        if Path(file).suffix.lower() in VIDEO_SUFFIXES and fragment.isdecimal() and len(fragment) < 10:
            video = self._project.resolve_file(file)
            return self._decoded_images.get_or_create(
                (name, get_file_version(video)), lambda: self._video.read_frame(video, int(fragment))
            )
        path = self._project.resolve_file(name)
        return self._decoded_images.get_or_create((name, get_file_version(path)), lambda: _decode_file(path, name))

    def store_definition(self, file: str, version: str, definition: PartDefinition) -> str:
        self._definitions.put(name := f"{file}#{version}", definition)
        return name

    def load_definition(self, name: str) -> PartDefinition | None:
        """Return None unless `name` is a part's image. It is cached, so an edit survives another tab's save."""
        file, _, version = name.rpartition("#")
        if Path(file).suffix.lower() != PART_SUFFIX:
            return None

        def load_part_definition() -> PartDefinition:
            if get_file_version(path := self._project.resolve_file(file)) != version:
                raise ConflictError(f"{file} has changed since you opened it; open it again")
            return Part.load(path).definition

        return self._definitions.get_or_create(name, load_part_definition)

    def close(self) -> None:
        self._video.close()
        for camera in self.cameras.values():
            camera.close()


def _decode_file(path: Path, name: str) -> Array:
    image: Array = read_reference(path)["base"] if is_zipfile(path) else decode_image(path, name)
    return image


class _VideoReader:
    """Reads one video sequentially. An earlier index restarts it, since seeking can return the wrong frame."""

    def __init__(self) -> None:
        self._camera: VideoCamera | None = None
        self._opened: tuple[Path, str | None] | None = None
        self._next_index = 0
        self._lock = threading.RLock()

    def read_frame(self, path: Path, index: int) -> Array:
        with self._lock:
            if self._camera is None or self._opened != (path, get_file_version(path)) or index < self._next_index:
                self.close()
                self._camera, self._opened, self._next_index = VideoCamera(path), (path, get_file_version(path)), 0
            try:
                while self._next_index <= index:
                    image = self._camera.capture().image
                    self._next_index += 1
            except EndOfFrames as error:
                raise NotFoundError(f"{path.name} ends after {self._next_index} frames") from error
            return image

    def close(self) -> None:
        with self._lock:
            if self._camera is not None:
                self._camera.close()
            self._camera = None
