"""A board as a PDF at true size."""

from __future__ import annotations

import io
import math
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from showonce.calibration.board import Board
from showonce.errors import InputError
from showonce.geometry import Array

PAPERS_MM = {"a4": (297.0, 210.0), "letter": (279.4, 215.9), "a3": (420.0, 297.0), "a2": (594.0, 420.0)}
_MARGIN_MM = 15.0  # for the printer's edge and the captions
_MM_PER_INCH = 25.4
_SQUARE_PX = 120  # the usual markers' cells are then whole pixels


def render_board_pdf(board: Board, paper: str | None = None) -> bytes:
    """Render `board` on `paper`, by default the smallest that fits, as vectors that no printer resamples."""
    width, height = (board.columns + 1) * board.square_mm, (board.rows + 1) * board.square_mm
    page = _select_page_size(width + 2 * _MARGIN_MM, height + 2 * _MARGIN_MM, paper)
    figure = Figure(figsize=(page[0] / _MM_PER_INCH, page[1] / _MM_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    left, top = (width - page[0]) / 2, (height - page[1]) / 2
    axes.set(xlim=(left, left + page[0]), ylim=(top + page[1], top))
    margin = slice(_SQUARE_PX // 2, -_SQUARE_PX // 2)
    black = board.render(_SQUARE_PX / board.square_mm)[margin, margin] < 128
    outlines = Path.make_compound_path_from_polys(_extract_rectangles(black) * board.square_mm / _SQUARE_PX)
    axes.add_artist(PathPatch(outlines, facecolor="black", linewidth=0))

    last_id = len(board.points) - 1
    for corner_id in (0, board.columns - 1, last_id - board.columns + 1, last_id):
        x, y, _ = board.points[corner_id] + board.square_mm
        text, y = (
            (f"corner {corner_id} \u2193", -3.0)
            if corner_id < board.columns
            else (f"corner {corner_id} \u2191", height + 5)
        )
        axes.text(x + 1, y, text, fontsize=7, ha="right")
    caption = f"{board}    Print at 100%: the pattern must measure {width:g} x {height:g} mm."
    axes.text(width / 2, height + 9, caption, fontsize=7, ha="center")
    figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None, "Title": str(board)})
    return pdf.getvalue()


def _select_page_size(width: float, height: float, paper: str | None) -> tuple[float, float]:
    if paper is not None and paper.lower() not in PAPERS_MM:
        raise InputError(f"unknown paper {paper!r}; choose from {', '.join(PAPERS_MM)}")
    for long, short in [PAPERS_MM[paper.lower()]] if paper else PAPERS_MM.values():
        if max(width, height) <= long and min(width, height) <= short:
            return (long, short) if width >= height else (short, long)
    if paper:
        raise InputError(f"with its margins the board is {width:g} x {height:g} mm and does not fit on {paper}")
    return math.ceil(width), math.ceil(height)


def _extract_rectangles(black: Array) -> Array:
    """Return (n, 4, 2) corners: one rectangle for each black run in each band of identical rows."""
    edges = np.r_[0, np.flatnonzero((black[1:] != black[:-1]).any(1)) + 1, len(black)]
    return np.array(
        [
            [(left, top), (right, top), (right, bottom), (left, bottom)]
            for top, bottom in pairwise(edges)
            for left, right in np.flatnonzero(np.diff(np.r_[False, black[top], False])).reshape(-1, 2)
        ],
        float,
    )
