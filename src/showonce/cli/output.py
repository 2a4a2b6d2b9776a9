"""Results on standard output: a table for people, JSON lines or CSV for programs."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from showonce.errors import InputError

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV.")]


class RecordPrinter:
    """Prints records as they come. `columns` maps each table column to its format, such as "9.3f" or "<20"."""

    def __init__(self, columns: Mapping[str, str], as_json: bool, as_csv: bool) -> None:
        if as_json and as_csv:
            raise InputError("choose one of --json and --csv")
        self._columns, self._as_json, self._as_csv = columns, as_json, as_csv
        self._started = False

    def print(self, record: Mapping[str, Any]) -> None:
        """JSON gets the whole record; the table and CSV get its columns, blank where it has none."""
        if self._as_json:
            print(json.dumps(record), flush=True)
            return
        if not self._started:
            self._started = True
            self._print_row({name: name for name in self._columns})
        self._print_row(record)

    def _print_row(self, record: Mapping[str, Any]) -> None:
        if self._as_csv:
            from showonce.storage import escape_csv_cell

            csv.writer(sys.stdout, lineterminator="\n").writerow(escape_csv_cell(record.get(c)) for c in self._columns)
        else:
            print("  ".join(_format_cell(record.get(name), spec) for name, spec in self._columns.items()).rstrip())
        sys.stdout.flush()


def _format_cell(value: Any, spec: str) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return format(value, spec)
    text = {None: "", True: "yes", False: "no"}.get(value, value)
    width = spec.split(".")[0].rstrip("dfg")
    return format(escape_unprintable(str(text)), width if width.startswith("<") else f">{width}")


def escape_unprintable(text: str) -> str:
    """Escape control characters, such as those in a file name, which a terminal would interpret."""
    return text if text.isprintable() else ascii(text)[1:-1]


def parse_numbers_option(option: str, text: str, fields: str) -> list[float]:
    """Parse an option such as `--region 10,20,300,200`: one number per comma-separated name in `fields`."""
    from showonce.geometry import parse_finite_numbers

    return parse_finite_numbers(option, text.strip("()[] ").replace(",", " ").split(), fields)
