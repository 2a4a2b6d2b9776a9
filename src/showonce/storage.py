"""Crash-safe files: atomic writes, and versioned archives of settings and arrays with no pickle."""

from __future__ import annotations

import io
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from showonce.errors import InputError, ShowOnceError
from showonce.geometry import Array

FilePath = str | os.PathLike[str]
MAX_TEXT_BYTES = 4_000_000
MAX_UNPACKED_BYTES = 800_000_000
_MAX_MANIFEST_BYTES = 4_000_000
_MANIFEST = "manifest.json"


@contextmanager
def open_atomic(path: FilePath) -> Iterator[IO[bytes]]:
    """Yield a temporary file that replaces `path` after the block has finished and the data is synced to disk."""
    target = Path(path).resolve()
    temporary_path = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        with temporary_path.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except ShowOnceError:
        raise
    except OSError as error:
        raise ShowOnceError(f"{path}: cannot save: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_atomically(path: FilePath, data: bytes) -> None:
    with open_atomic(path) as file:
        file.write(data)


def read_limited_bytes(path: FilePath, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """Read a whole file. Raise InputError, without reading the rest, if it is larger than `max_bytes`."""
    with Path(path).open("rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise InputError(f"larger than {max_bytes // 10**6} MB, the limit for this kind of file")
    return data


def save_archive(
    path: FilePath, kind: str, version: int, settings: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write a zip of `manifest.json` and one `.npy` per array. The same content gives the same bytes."""
    manifest = {"format": f"showonce.{kind}", "version": version, **settings}
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:

        def add_member(name: str, data: bytes) -> None:
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 1)

        if sum(array.nbytes for array in arrays.values()) > MAX_UNPACKED_BYTES - _MAX_MANIFEST_BYTES:
            raise InputError(f"{path}: a {kind} file holds at most {MAX_UNPACKED_BYTES // 10**6} MB; crop the image")
        add_member(_MANIFEST, json.dumps(manifest, indent=1, allow_nan=False).encode())
        for name, array in arrays.items():
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            add_member(f"{name}.npy", buffer.getvalue())


def load_archive(path: FilePath, kind: str, max_version: int) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the manifest and arrays that `save_archive` wrote, in any version up to `max_version`."""
    with map_read_errors(path, kind), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB")
        with archive.open(_MANIFEST) as file:
            manifest = json.loads(file.read(_MAX_MANIFEST_BYTES))
        if manifest["format"] != f"showonce.{kind}":
            raise InputError(f"it is a {manifest['format']} file, not a {kind}")
        if manifest["version"] > max_version:
            raise InputError(f"format version {manifest['version']} needs a newer showonce; upgrade to open it")
        arrays = {}
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:  # read whole first, so that its checksum has been checked
                    content = io.BytesIO(file.read(member.file_size))
                arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(content, allow_pickle=False)
        return manifest, arrays


@contextmanager
def map_read_errors(path: FilePath, kind: str) -> Iterator[None]:
    """Convert errors from reading or parsing a file of `kind` to an InputError that names `path`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except ShowOnceError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot read the {kind} file: {error.strerror or error}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        ArithmeticError,
        EOFError,
        LookupError,
        MemoryError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path}: not a showonce {kind} file, or damaged ({error})") from error


def escape_csv_cell(value: Any) -> Any:
    """Prefix text that starts like a formula with an apostrophe, so that a spreadsheet does not evaluate it."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
