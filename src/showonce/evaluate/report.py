"""The results of an evaluation as files: a table, JSON and plots."""

from __future__ import annotations

import csv
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from showonce.evaluate.metrics import OVERLAP_THRESHOLDS, TrialResult, summarise_results
from showonce.storage import escape_csv_cell, open_atomic, write_atomically

Summary = Mapping[str, Any]
FORMAT_VERSION = 1


def summaries_of(outcomes: Iterable[TrialResult], mm_per_px: float | None = None) -> list[dict[str, Any]]:
    """A summary for each group and method, in the order in which they first appear."""
    by_row = defaultdict(list)
    for outcome in outcomes:
        by_row[outcome.group, outcome.method].append(outcome)
    return [summarise_results(row, mm_per_px) for row in by_row.values()]


def write_report(
    output_directory: Path, summaries: Sequence[Summary], outcomes: Sequence[TrialResult], settings: Mapping[str, Any]
) -> None:
    """Write table.csv, results.json with every trial, success.png and aspect.png."""
    output_directory.mkdir(parents=True, exist_ok=True)
    columns = [name for name, value in summaries[0].items() if not isinstance(value, list)]
    rows = [[escape_csv_cell(summary[name]) for name in columns] for summary in summaries]
    csv.writer(table := io.StringIO()).writerows([columns, *rows])
    write_atomically(output_directory / "table.csv", table.getvalue().encode("utf-8-sig"))
    results = {
        "format": "showonce.evaluation",
        "version": FORMAT_VERSION,
        "settings": settings,
        "summaries": summaries,
        "trials": [asdict(outcome) for outcome in outcomes],
    }
    write_atomically(output_directory / "results.json", json.dumps(results, indent=1, allow_nan=False).encode())
    _write_plot(output_directory / "success.png", summaries, _plot_success_curves)
    _write_plot(output_directory / "aspect.png", summaries, _plot_aspect_bars)


def _write_plot(path: Path, summaries: Sequence[Summary], draw: Callable[[Axes, Sequence[Summary]], None]) -> None:
    groups = list(dict.fromkeys(summary["group"] for summary in summaries))
    figure = Figure(figsize=(4.8 * len(groups), 3.8), layout="constrained")
    for index, group in enumerate(groups, 1):
        panel = figure.add_subplot(1, len(groups), index, ylim=(0, 102), ylabel="success, %")
        panel.set_title(group, parse_math=False)
        if rows := [summary for summary in summaries if summary["group"] == group and summary["parts"]]:
            draw(panel, rows)
            panel.legend(loc="lower left", fontsize="small")
    with open_atomic(path) as file:
        figure.savefig(file, format="png", dpi=110)


def _plot_success_curves(panel: Axes, rows: Sequence[Summary]) -> None:
    for row in rows:
        panel.plot(
            OVERLAP_THRESHOLDS, 100 * np.array(row["success_curve"]), label=f"{row['method']} (AUC {row['auc']:.3f})"
        )
    panel.set(xlabel="Jaccard index exceeded", xlim=(0, 1))
    panel.grid(alpha=0.3)


def _plot_aspect_bars(panel: Axes, rows: Sequence[Summary]) -> None:
    width = 0.8 / len(rows)
    for index, row in enumerate(rows):
        heights = [band["success_25"] or 0 for band in row["by_aspect"]]
        panel.bar(np.arange(len(heights)) - 0.4 + (index + 0.5) * width, heights, width, label=row["method"])
    names = [f"{band['aspect']}\n({band['parts']})" for band in rows[0]["by_aspect"]]
    panel.set_xticks(range(len(names)), names)
    panel.set_xlabel("aspect ratio of the taught region (parts)")
