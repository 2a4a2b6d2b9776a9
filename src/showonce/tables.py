"""The table reader: delimited text as spreadsheets save it, with any usual separator, decimal commas and titles."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.storage import MAX_TEXT_BYTES, FilePath, map_read_errors, read_limited_bytes

MAX_ROWS = 5000
_ENCODING_MESSAGE = "not UTF-8 text; in the spreadsheet, choose Save As, CSV UTF-8"
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_MAY_BE_THOUSANDS = re.compile(r"[+-]?(1\d|[1-9])[.,]\d{3}")  # no work cell is 20 m wide, no image 20,000 px
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2})(?:[ '\u2019](\d{3}(?:[.,]\d+)?)|,(\d{3}\.\d+)|\.(\d{3},\d+))")
_UNIT = re.compile(r"(.+?)[\s_/]*(?:[(\[](.*)[)\]]|(?<=[\s_/])(mm|cm|m|in|inch|px|deg|rad))")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Heading(NamedTuple):
    key: str  # in lower case, letters and digits only
    unit: str


@dataclass(frozen=True)
class TableFormat:
    """The dialect and the limits of one kind of table file."""

    separators: str = "\t;,| "  # candidates, in order of preference
    max_bytes: int = MAX_TEXT_BYTES
    max_rows: int | None = MAX_ROWS
    verbatim: bool = False  # cells are file paths: require valid UTF-8, and neither normalise nor drop comments


_HAND_TYPED = TableFormat()


def read_rows(
    path: FilePath, is_expected_row: Callable[[list[str]], bool], table_format: TableFormat = _HAND_TYPED
) -> list[Row]:
    """Return the non-blank rows, split by the separator under which most rows satisfy `is_expected_row`."""
    data = read_limited_bytes(path, table_format.max_bytes)
    if table_format.verbatim:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(_ENCODING_MESSAGE) from error
    else:
        text = _normalise_text(data.decode("utf-8-sig", "replace"), is_expected_row)
    rows = max(
        (split_rows(text, separator) for separator in table_format.separators),
        key=lambda rows: sum(is_expected_row(row.cells) for row in rows),
    )
    if table_format.max_rows is not None and len(rows) > table_format.max_rows:
        raise InputError(f"more than {table_format.max_rows} rows")
    return rows


def _normalise_text(text: str, is_expected_row: Callable[[list[str]], bool]) -> str:
    """Replace typographic characters, and drop comments other than a header as NumPy writes it."""
    if "\0" in text:
        raise InputError(_ENCODING_MESSAGE)
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    return re.sub(r"(?m)^# ([^\r\n]*)", lambda line: line[1] if _is_header_line(line[1], is_expected_row) else "", text)


def _is_header_line(line: str, is_expected_row: Callable[[list[str]], bool]) -> bool:
    cells = re.split(r"[\s;,|]+", line)
    return is_expected_row(cells) and not any(map(is_number, cells))


def split_rows(text: str, separator: str) -> list[Row]:
    """Split `text` at `separator`. Return the non-blank rows with their cells stripped."""
    lines: Iterable[str] = io.StringIO(text, newline=None)
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from error
    return [row for row in rows if any(row.cells)]


def parse_heading(cell: str) -> Heading:
    """Split a column heading into key and unit: `Robot X [mm]` is ("robotx", "mm")."""
    with_unit = _UNIT.fullmatch(cell.lower()[:100])
    name, unit = (with_unit[1], with_unit[2] or with_unit[3] or "") if with_unit else (cell.lower(), "")
    return Heading(re.sub(r"[\W_]", "", name), unit.strip())


def is_number(cell: str) -> bool:
    return len(cell) < 50 and _NUMBER.fullmatch(_remove_grouping(cell)) is not None


def parse_columns(rows: Sequence[Row], columns: Sequence[int], names: Sequence[str]) -> list[list[float]]:
    """Parse `columns` of every row as numbers. Errors refer to the columns by `names`."""
    cells = [
        (row.line, _remove_grouping("".join(row.cells[column : column + 1]))) for row in rows for column in columns
    ]
    for name, (line, cell) in zip(cycle(names), cells):
        if not is_number(cell) or not math.isfinite(float(cell.replace(",", "."))):
            hint = "; write it like -1234.5, without a unit" if re.search(r"\d", cell) else ""
            raise InputError(f"line {line}: {name} must be a number, not {cell[:40]!r}{hint}")
    for mark in ".,":
        # One number that cannot be in thousands proves that the mark is a decimal separator.
        cells_with_mark = [(line, cell) for line, cell in cells if mark in cell]
        if cells_with_mark and all(_MAY_BE_THOUSANDS.fullmatch(cell) for _, cell in cells_with_mark):
            line, cell = cells_with_mark[0]
            raise InputError(
                f"line {line}: {cell} could be in thousands or have decimals; drop the thousands "
                "separator, or add a fourth decimal"
            )
    values = [float(cell.replace(",", ".")) for _, cell in cells]
    return [values[start : start + len(columns)] for start in range(0, len(values), len(columns))]


def _remove_grouping(cell: str) -> str:
    """Remove a thousands separator that is unambiguous, as in 1 400 and 1.400,25."""
    grouped = _GROUPED.fullmatch(cell)
    return "".join(grouped.groups("")) if grouped else cell


def read_number_rows(path: Path, fields: str) -> Array:
    """Read a headerless table with the comma-separated `fields` as columns. NaN is allowed.

    Commas, tabs and spaces all separate cells, because OTB mixes them in one file.
    """
    values, column_count = [], len(fields.split(","))
    with map_read_errors(path, "number list"):
        for line, cells in split_rows(path.read_text("utf-8-sig", "replace").replace(",", " "), " "):
            try:
                values.append(np.array(cells, float).reshape(column_count))
            except ValueError as error:
                raise InputError(f"line {line}: expected {fields}, not {' '.join(cells)!r:.60}") from error
    return np.reshape(values, (-1, column_count))
