"""Writing the journal on a background thread, within a disk budget.

Every file is written atomically, and an entry's JSON last, so a crash loses at most the entries not yet written.
"""

from __future__ import annotations

import io
import logging
import queue
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from showonce.calibration.documents import save_document
from showonce.cameras import Frame
from showonce.errors import ShowOnceError
from showonce.images import encode_image
from showonce.station.journal.entries import SUFFIXES, get_entry_path, iterate_entry_files
from showonce.station.results import Result
from showonce.storage import write_atomically


@dataclass(frozen=True)
class JournalParameters:
    max_pending_bytes: int = 200_000_000  # bounds memory on a slow disk: further frames are dropped, results are not
    max_pending_count: int = 2000  # bounds it on a stalled disk: further results are dropped too
    write_delay_s: float = 0.002  # a write that starts immediately competes with the reply for the processor
    block_bytes: int = 4096  # a file occupies whole blocks, which matters for small entries


PARAMETERS = JournalParameters()
log = logging.getLogger(__name__)


class _PendingEntry(NamedTuple):
    result: Result
    time: float
    frame: Frame | None


class JournalWriter:
    """`problem` says why the latest entry was not written completely, and is empty if it was."""

    def __init__(self, directory: Path, budget_bytes: float) -> None:
        self._directory, self._budget_bytes = directory, budget_bytes
        self.problem = ""
        self.dropped_count = 0
        self._pending: queue.Queue[_PendingEntry | None] = queue.Queue()
        self._pending_bytes = 0
        self._lock = threading.Lock()
        self._is_scanned = False
        self._oldest_number = self._next_number = 1
        self._used_bytes = 0
        self._thread = threading.Thread(target=self._write_pending_entries, name="showonce-journal", daemon=True)
        self._thread.start()

    def append_entry(self, result: Result, frame: Frame | None) -> None:
        """Queue an entry. This never blocks on the disk and never raises."""
        with self._lock:
            is_full = self._pending.qsize() >= PARAMETERS.max_pending_count
            if is_full or (frame is not None and self._pending_bytes > PARAMETERS.max_pending_bytes):
                self._record_drop("the disk is slower than the requests, so frames are being dropped")
                frame = None
            if not is_full:
                self._pending_bytes += _get_memory_bytes(frame)
                self._pending.put(_PendingEntry(replace(result, image=None), time.time(), frame))

    def flush(self) -> None:
        """Wait until every queued entry is written or dropped."""
        self._pending.join()

    def close(self) -> None:
        if self._thread.is_alive():
            self._pending.put(None)
            self._thread.join()

    def _record_drop(self, problem: str) -> None:
        if not self.problem:
            log.warning("journal: %s", problem)
        self.problem = problem
        self.dropped_count += 1

    def _write_pending_entries(self) -> None:
        while (entry := self._pending.get()) is not None:
            problem = ""
            if self._pending.empty():
                time.sleep(PARAMETERS.write_delay_s)
            try:
                self._write_entry(entry)
            except Exception as error:  # no error may stop picking or the next entry
                problem = str(error)
                self._is_scanned = self._is_scanned and self._directory.is_dir()
            with self._lock:
                self._pending_bytes -= _get_memory_bytes(entry.frame)
                if problem:
                    self._record_drop(problem)
                elif self._pending.empty():
                    self.problem = ""
            self._pending.task_done()
        self._pending.task_done()

    def _write_entry(self, entry: _PendingEntry) -> None:
        files = _encode_frame(entry.frame) if entry.frame else {}
        if not self._is_scanned:
            self._scan_directory()
        while get_entry_path(self._directory, self._next_number, ".json").exists():  # written by another process
            self._advance_number()
        number = self._next_number
        try:
            for suffix, data in files.items():
                write_atomically(get_entry_path(self._directory, number, suffix), data)
            timestamp = datetime.fromtimestamp(entry.time, UTC).isoformat(timespec="milliseconds")
            content = {"time": timestamp, "files": list(files), "result": entry.result.to_dict()}
            save_document(get_entry_path(self._directory, number, ".json"), "journal", content)
        except ShowOnceError:
            self._delete_entry(number)
            raise
        self._advance_number()
        while self._used_bytes > self._budget_bytes and self._oldest_number < number:
            self._used_bytes -= self._delete_entry(self._oldest_number)
            self._oldest_number += 1

    def _list_paths(self, number: int) -> list[Path]:
        return [get_entry_path(self._directory, number, suffix) for suffix in SUFFIXES]

    def _advance_number(self) -> None:
        self._used_bytes += sum(map(_get_disk_bytes, self._list_paths(self._next_number)))
        self._next_number += 1

    def _scan_directory(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        for partial_file in self._directory.glob(f".{'[0-9a-f]' * 16}.partial"):
            partial_file.unlink(missing_ok=True)
        files = list(iterate_entry_files(self._directory))
        self._used_bytes = sum(_get_disk_bytes(path) for _, path in files)
        self._oldest_number = min((number for number, _ in files), default=self._next_number)
        self._next_number = max((number + 1 for number, _ in files), default=self._next_number)
        self._is_scanned = True

    def _delete_entry(self, number: int) -> int:
        """Return the number of bytes freed."""
        freed_bytes = 0
        for path in self._list_paths(number):
            size = _get_disk_bytes(path)
            with suppress(OSError):  # on Windows, a viewer may have it open
                path.unlink()
                freed_bytes += size
        return freed_bytes


def _encode_frame(frame: Frame) -> dict[str, bytes]:
    """Return each file's content, by suffix."""
    suffix = ".png" if frame.image.dtype.kind == "u" else ".tiff"
    files = {suffix: encode_image(frame.image, suffix)}
    if frame.depth_mm is not None:
        np.save(buffer := io.BytesIO(), frame.depth_mm, allow_pickle=False)
        files[".npy"] = buffer.getvalue()
    return files


def _get_disk_bytes(path: Path) -> int:
    try:
        return -(-path.stat().st_size // PARAMETERS.block_bytes) * PARAMETERS.block_bytes
    except FileNotFoundError:
        return 0


def _get_memory_bytes(frame: Frame | None) -> int:
    return 0 if frame is None else frame.image.nbytes + (0 if frame.depth_mm is None else frame.depth_mm.nbytes)
