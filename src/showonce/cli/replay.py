"""`showonce replay`."""

from __future__ import annotations

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from showonce.cli.output import CsvOption, JsonOption, RecordPrinter, escape_unprintable
from showonce.errors import InputError


def command(
    station: Annotated[Path, typer.Argument(help="The station file with the settings to try.")],
    journal: Annotated[Path | None, typer.Argument(help="The journal's directory. Default: the station's.")] = None,
    tolerance_mm: Annotated[float, typer.Option(min=0, help="A smaller translation is not reported.")] = 0.01,
    tolerance_deg: Annotated[float, typer.Option(min=0, help="A smaller rotation is not reported.")] = 0.01,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Run a journal again under changed settings and list what differs. Exits with 1 if anything does."""
    from showonce.station import load_config
    from showonce.station.journal.replay import replay_journal

    printer = RecordPrinter({"entry": "7d", "time": "<25", "difference": "<80"}, as_json, as_csv)
    counts = Counter[str]()
    for each in replay_journal(load_config(station), journal, tolerance_mm=tolerance_mm, tolerance_deg=tolerance_deg):
        counts["skipped" if each.problem else "different" if each.differences else "same"] += 1
        if each.problem:
            print(escape_unprintable(f"skipped: {each.problem}"), file=sys.stderr)
        for difference in each.differences:
            time = each.entry and each.entry.time.isoformat(timespec="seconds")
            printer.print({"entry": each.number, "time": time, "difference": difference})
    if not counts["same"] + counts["different"]:
        raise InputError("the journal holds no find or offset request with a frame")
    print(f"{counts['same']} the same, {counts['different']} different, {counts['skipped']} skipped", file=sys.stderr)
    raise typer.Exit(1 if counts["different"] else 0)
