"""The journal's files: `request-<number>.json`, with its frame and depth under the same stem."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from showonce.calibration.documents import open_document
from showonce.cameras import Frame
from showonce.errors import InputError
from showonce.images import read_image
from showonce.storage import map_read_errors

SUFFIXES = (".json", ".png", ".tiff", ".npy")
_FILE_NAME = re.compile(r"request-(\d{10})\.(json|png|tiff|npy)")


@dataclass(frozen=True)
class JournalEntry:
    number: int
    time: datetime
    result: dict[str, Any]  # as `Result.to_dict` returns it
    image_path: Path | None
    depth_path: Path | None

    def load_frame(self) -> Frame:
        if self.image_path is None:
            raise InputError(f"journal entry {self.number} has no frame")
        depth_mm = None
        if self.depth_path is not None:
            with map_read_errors(self.depth_path, "depth"):
                depth_mm = np.load(self.depth_path, allow_pickle=False)
        return Frame(read_image(self.image_path), self.time.timestamp(), self.image_path.name, depth_mm)


def get_entry_path(directory: Path, number: int, suffix: str) -> Path:
    return directory / f"request-{number:010d}{suffix}"


def iterate_entry_files(directory: Path) -> Iterator[tuple[int, Path]]:
    """Yield (entry number, path) in no particular order."""
    return ((int(name[1]), path) for path in directory.iterdir() if (name := _FILE_NAME.fullmatch(path.name)))


def list_entry_numbers(directory: Path) -> list[int]:
    """Return the numbers of the complete entries, oldest first."""
    with map_read_errors(directory, "journal"):
        return sorted(number for number, path in iterate_entry_files(directory) if path.suffix == ".json")


def read_entry(directory: Path, number: int) -> JournalEntry:
    with open_document(get_entry_path(directory, number, ".json"), "journal") as content:
        paths = {suffix: get_entry_path(directory, number, suffix) for suffix in SUFFIXES if suffix in content["files"]}
        time, image_path = datetime.fromisoformat(content["time"]), paths.get(".png") or paths.get(".tiff")
        return JournalEntry(number, time, content["result"], image_path, paths.get(".npy"))
