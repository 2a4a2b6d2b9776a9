"""Loss and accuracy against the number of pairs, on training scenes and on unseen ones."""

from __future__ import annotations

import math
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from showonce.storage import open_atomic
from showonce.train.checkpoint import History

_COLUMNS = 3


def plot_curves(history: History, path: Path) -> None:
    """One panel for each figure of the task, as a PNG."""
    names = list(dict.fromkeys(k.removeprefix("unseen ") for row in history for k in row if k.startswith("unseen ")))
    columns, rows = min(len(names), _COLUMNS), math.ceil(len(names) / _COLUMNS)
    figure = Figure(figsize=(3.6 * columns, 2.8 * rows), layout="constrained")
    pairs = [row["pairs"] for row in history]
    for n, name in enumerate(names, 1):
        panel = figure.add_subplot(rows, columns, n, title=name, xlabel="pairs trained on")
        for scenes in ("training", "unseen"):
            values = [row.get(f"{scenes} {name}", math.nan) for row in history]
            panel.plot(pairs, values, marker=".", label=f"{scenes} scenes")
        panel.xaxis.set_major_formatter(EngFormatter())
        panel.grid(alpha=0.3)
    figure.axes[0].legend()
    with open_atomic(path) as file:
        figure.savefig(file, format="png", dpi=90)
