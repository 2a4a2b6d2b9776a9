"""The project directory, outside which the studio reads and writes nothing."""

from __future__ import annotations

import filecmp
import hashlib
import itertools
import os
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath

from showonce.errors import InputError
from showonce.studio.errors import ConflictError, NotFoundError, OutsideProjectError

MAX_DIRECTORY_COUNT = 500
_MAX_DEPTH = 4
_MAX_STEM_BYTES = 200
_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*#\ud800-\udfff]')
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def make_file_stem(name: str) -> str:
    """Convert `name` to a file stem that is valid on every operating system."""
    stem = _NOT_IN_FILE_NAMES.sub("_", name).encode()[:_MAX_STEM_BYTES].decode(errors="ignore").strip(". ")
    return f"_{stem}" if not stem or _WINDOWS_DEVICES.match(stem) else stem


def get_file_version(path: Path) -> str | None:
    """Return a token that changes whenever any program saves the file, or None if it does not exist."""
    try:
        stat = path.stat()
    except FileNotFoundError:
        return None
    return hashlib.sha256(f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}".encode()).hexdigest()[:16]


class Project:
    """A file's name is its path relative to `directory`, with forward slashes."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        if not self.directory.is_dir():
            raise InputError(f"{directory}: not a directory; create it first, or omit it to open the sample project")
        self._save_lock = threading.Lock()

    def contains_path(self, path: Path) -> bool:
        """Return whether `path` is inside the project after resolving symbolic links."""
        return Path(os.path.realpath(path)).is_relative_to(self.directory)

    def resolve_path(self, name: str) -> Path:
        if re.search(r"[\x00\ud800-\udfff]", name):
            raise InputError(f"{name!r} cannot be a file's name")
        windows_path = PureWindowsPath(name)  # it parses both systems' separators and roots
        path = self.directory / name
        if windows_path.anchor or ".." in windows_path.parts or not self.contains_path(path):
            raise OutsideProjectError(f"{name}: outside the project directory; copy it in, and name it from there")
        return path

    def resolve_file(self, name: str) -> Path:
        path = self.resolve_path(name)
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
            raise NotFoundError(f"{name}: no such file in the project directory")
        return path

    def get_name(self, path: Path) -> str:
        return path.relative_to(self.directory).as_posix()

    def is_listed(self, path: Path) -> bool:
        """Return whether to list `path`, whose parent is listed. A name that is not UTF-8 cannot be sent."""
        has_valid_name = not path.name.startswith(".") and not re.search(r"[\ud800-\udfff]", path.name)
        return has_valid_name and (not path.is_symlink() or self.contains_path(path))

    def walk_directories(self) -> Iterator[tuple[Path, list[Path]]]:
        """Yield each directory with its files, breadth first."""
        directories = [self.directory]
        for directory in itertools.islice(directories, MAX_DIRECTORY_COUNT):
            try:
                entries = sorted(path for path in directory.iterdir() if self.is_listed(path))
            except OSError:
                continue
            subdirectories = {path for path in entries if path.is_dir()}
            if len(directory.relative_to(self.directory).parts) < _MAX_DEPTH:
                directories += sorted(path for path in subdirectories if not path.is_symlink())
            yield directory, [path for path in entries if path not in subdirectories]

    def save_file(self, name: str, replaces: str | None, write: Callable[[Path], None]) -> str:
        """Write a file if it is new, or still at the version `replaces`. Return its new version."""
        path = self.resolve_path(name)
        with self._save_lock:
            if (current := get_file_version(path)) not in (None, replaces):
                cause = "was changed elsewhere since you opened it" if replaces else "already exists"
                raise ConflictError(f"{name} {cause}", current)
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path)
            return get_file_version(path) or ""

    def move_in(self, source_path: Path, name: str) -> str:
        """Move `source_path` to `name`, with a numeric suffix if a file with other content has that name."""
        requested_path = path = self.resolve_path(name)
        with self._save_lock:
            for number in itertools.count(2):
                if not os.path.lexists(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    source_path.replace(path)
                    break
                if self.contains_path(path) and filecmp.cmp(source_path, path, shallow=False):
                    break
                path = requested_path.with_stem(f"{requested_path.stem}-{number}")
        return self.get_name(path)
