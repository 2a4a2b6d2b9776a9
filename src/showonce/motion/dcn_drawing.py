"""A figure of the comparison network's feature maps and per-head saliency for one pair."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.nets.dcn_coding import normalise_contrast
from showonce.nets.dcn_inside import HEADS, compute_feature_maps, compute_saliency

DEFAULT_LAYERS = ("base1", "inquiry1", "correlation", "votes", "trunk4")
_MAPS_PER_ROW = 16
_WIDTH_IN = 13.0
_VIEWS_HEIGHT_IN = 6.6


def draw_comparison(
    base: Array, inquiry: Array, layers: Sequence[str] = DEFAULT_LAYERS, weights: bytes | None = None
) -> Array:
    """Draw a BGR image from `DcnEstimator.get_decisive_views`. The layer "all" selects every layer."""
    inputs = normalise_contrast(base), normalise_contrast(inquiry)
    maps = compute_feature_maps(*inputs, weights)
    if unknown := [name for name in layers if name not in (*maps, "all")]:
        raise InputError(f"the network has no layer {unknown[0]!r}; choose from all, {', '.join(maps)}")
    chosen = {name: channels for name, channels in maps.items() if name in layers or "all" in layers}
    heights_in = [0.4 + math.ceil(len(c) / _MAPS_PER_ROW) * _WIDTH_IN / _MAPS_PER_ROW for c in chosen.values()]
    figure = Figure(figsize=(_WIDTH_IN, _VIEWS_HEIGHT_IN + sum(heights_in)), dpi=100, layout="constrained")
    grid = figure.add_gridspec(1 + len(chosen), 1, height_ratios=[_VIEWS_HEIGHT_IN, *heights_in])
    _draw_saliency(figure.add_subfigure(grid[0]), (base, inquiry), compute_saliency(*inputs, weights))
    for row, (name, channels) in enumerate(chosen.items(), 1):
        title = "{}: {} maps of {}x{}".format(name, *channels.shape)
        _configure_axes(figure.add_subfigure(grid[row]).add_subplot(), title).imshow(
            _make_mosaic(channels), interpolation="nearest"
        )
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    return cv2.cvtColor(np.asarray(canvas.buffer_rgba()), cv2.COLOR_RGBA2BGR)  # type: ignore[no-untyped-call]


def _draw_saliency(figure: SubFigure, views: Sequence[Array], saliencies: Array) -> None:
    panels = figure.subplots(2, 1 + len(HEADS), squeeze=False)
    for n, (name, view) in enumerate(zip(("base frame", "inquiry"), views, strict=True)):
        _configure_axes(panels[n, 0], name).imshow(view[..., ::-1].astype(np.uint8))
        for panel, head, heat in zip(panels[n, 1:], HEADS, saliencies, strict=True):
            _configure_axes(panel, f"saliency for {head}").imshow(view.mean(axis=2), cmap="gray")
            panel.imshow(heat[n], cmap="inferno", alpha=0.6, vmin=0, vmax=max(heat.max(), 1e-6))


def _configure_axes(axes: Axes, title: str) -> Axes:
    axes.set_title(title)
    axes.set_axis_off()
    return axes


def _make_mosaic(channels: Array) -> Array:
    """Tile the maps, each normalised to its own range, with NaN (transparent) between them."""
    low, span = channels.min(axis=(1, 2), keepdims=True), np.ptp(channels, axis=(1, 2), keepdims=True)
    repeats = 32 // channels.shape[1]
    tiles = ((channels - low) / np.maximum(span, 1e-6)).repeat(repeats, axis=1).repeat(repeats, axis=2)
    tiles = np.pad(tiles, ((0, -len(tiles) % _MAPS_PER_ROW), (1, 1), (1, 1)), constant_values=np.nan)
    return np.block([list(row) for row in tiles.reshape(-1, _MAPS_PER_ROW, *tiles.shape[1:])])
