"""Calibration files: versioned, human-readable JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from showonce.errors import InputError
from showonce.storage import FilePath, map_read_errors, read_limited_bytes, write_atomically

VERSION = 1


def make_header(kind: str) -> dict[str, Any]:
    return {"format": f"showonce.{kind}", "version": VERSION}


def check_header(content: dict[str, Any], *kinds: str) -> dict[str, Any]:
    if content["format"] not in [f"showonce.{kind}" for kind in kinds]:
        raise InputError(f"it is a {content['format']} file, not a {kinds[0]}")
    if content["version"] not in range(1, VERSION + 1):
        raise InputError(f"format version {content['version']} needs a newer showonce; upgrade to open it")
    return content


def save_document(path: FilePath, kind: str, content: Mapping[str, Any]) -> None:
    text = json.dumps({**make_header(kind), **content}, indent=2, allow_nan=False)
    rows_on_one_line = re.sub(r"\[\n[-+.,\de\s]+\]", lambda row: json.dumps(json.loads(row[0])), text)
    write_atomically(path, f"{rows_on_one_line}\n".encode())


def _parse_integer(digits: str) -> float:
    """Parse a JSON integer. One that overflows a float becomes infinity, which validation rejects."""
    return int(digits) if len(digits) < 20 else float(digits)


@contextmanager
def open_document(path: FilePath, *kinds: str) -> Iterator[dict[str, Any]]:
    """Yield the content of a file of one of `kinds`. Errors raised in the block get `path` as a prefix."""
    with map_read_errors(path, kinds[0]):
        yield check_header(json.loads(read_limited_bytes(path), parse_int=_parse_integer), *kinds)
