"""Plots of a calibration report: residuals over the image, and the error of each sample."""

from __future__ import annotations

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from showonce.calibration.report import Report

_MAX_LABEL_COUNT, _MAX_ARROW_COUNT = 45, 1500
_INLIER_COLOUR, _OUTLIER_COLOUR = "#2166ac", "#d6302b"


def plot_report(report: Report) -> bytes:
    """Return the plots as PNG bytes."""
    figure = Figure(figsize=(13, 5), dpi=100, layout="constrained")
    view, bars = figure.subplots(1, 2)
    _plot_residuals(view, report)
    _plot_samples(bars, report)
    figure.savefig(png := io.BytesIO(), format="png")
    return png.getvalue()


def _plot_residuals(axes: Axes, report: Report) -> None:
    width, height = report.lens.size
    axes.add_patch(Polygon(report.covered, facecolor="#e8f1e4", edgecolor="#5a9648"))
    inliers = [check for check in report.checks if not check.problem]
    pixels, residuals = np.concatenate([c.pixels for c in inliers]), np.concatenate([c.misses_px for c in inliers])
    gain = float(f"{0.025 * width / max(np.linalg.norm(residuals, axis=1).mean(), 1e-3):.1g}")
    shown = np.random.default_rng(0).permutation(len(pixels))[:_MAX_ARROW_COUNT]
    arrows = (*pixels[shown].T, *(gain * residuals[shown]).T)
    axes.quiver(*arrows, angles="xy", scale_units="xy", scale=1, width=0.002, color=_INLIER_COLOUR)
    for check in report.checks:
        if check.problem:
            axes.plot(*check.pixels.T, "x", color=_OUTLIER_COLOUR, markersize=4)
    title = f"Covered region, and held-out residuals drawn {gain:g} times as long"
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal", xlabel="u (px)", ylabel="v (px)", title=title)


def _plot_samples(axes: Axes, report: Report) -> None:
    checks = report.checks
    y_limit = 1.5 * max(max(check.error or 0 for check in checks if not check.problem), 1e-6)
    heights = [y_limit if check.problem else check.error or 0 for check in checks]
    axes.bar(
        range(len(checks)), heights, color=[_OUTLIER_COLOUR if check.problem else _INLIER_COLOUR for check in checks]
    )
    axes.axhline(report.error, color="black", linestyle="--", linewidth=1)
    labelled = [i for i, check in enumerate(checks) if len(checks) <= _MAX_LABEL_COUNT or check.problem]
    # A file's name must not be typeset as mathematics.
    axes.set_xticks(
        labelled, [ascii(checks[i].name)[1:-1][-20:] for i in labelled], rotation=90, fontsize=8, parse_math=False
    )
    title = f"Held-out error: {report.error:.3g} {report.unit} RMS (red: left out)"
    axes.set(ylim=(0, y_limit), ylabel=report.unit, title=title)
