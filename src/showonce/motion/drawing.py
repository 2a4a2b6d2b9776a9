"""Drawings of camera movement: the two views overlaid, and the trajectory of a sequence."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from showonce.geometry import Array, Region
from showonce.images import ImageLike, read_image, to_bgr8
from showonce.motion.result import Motion
from showonce.output_paths import OutputKind, check_output_path
from showonce.storage import open_atomic

PLOT_KIND = OutputKind("plot", (".png", ".jpg", ".svg", ".pdf"))
_MARKER_COLOUR = (0, 200, 255)


def draw_overlay(base: ImageLike, image: ImageLike, motion: Motion) -> Array:
    """The base in magenta under the new image in green, as BGR: grey where they agree, fringed where they do not."""
    base_grey, new_grey = (cv2.cvtColor(to_bgr8(read_image(source)), cv2.COLOR_BGR2GRAY) for source in (base, image))
    base_from_new, size = motion.new_from_base.inverse(), base_grey.shape[::-1]
    warped = cv2.warpAffine(new_grey, base_from_new.matrix, size, borderMode=cv2.BORDER_REPLICATE)
    valid = cv2.warpAffine(np.ones_like(new_grey), base_from_new.matrix, size, flags=cv2.INTER_NEAREST)
    # The same brightness and contrast, so that a change of exposure does not tint everything.
    (mean, deviation), (new_mean, new_deviation) = (
        np.ravel(cv2.meanStdDev(grey, mask=valid)).tolist() for grey in (base_grey, warped)
    )
    gain = deviation / max(new_deviation, 1)
    warped = cv2.addWeighted(warped, gain, warped, 0, mean - gain * new_mean)
    overlay = np.where(valid[..., None], np.dstack([base_grey, warped, base_grey]), base_grey[..., None] // 2)
    outline = base_from_new.apply(Region.from_bounds(new_grey.shape, None).corners)
    centre, width = np.array(Region.from_bounds(base_grey.shape, None).centre), max(round(max(size) / 640), 1)
    cv2.polylines(overlay, [np.rint(outline).astype(np.int32)], True, _MARKER_COLOUR, width, cv2.LINE_AA)
    start, end = np.rint([centre, centre + np.array([motion.dx, motion.dy])]).astype(int).tolist()
    cv2.drawMarker(overlay, start, _MARKER_COLOUR, cv2.MARKER_CROSS, 12 * width, width)
    cv2.arrowedLine(overlay, start, end, _MARKER_COLOUR, width, cv2.LINE_AA)
    return overlay


def plot_trajectory(motions: Sequence[Motion | None], path: str | os.PathLike[str]) -> None:
    """Plot the trajectory, and depth and roll by frame. None is a rejected frame, and leaves a gap."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    check_output_path(Path(path), kind=PLOT_KIND)
    is_metric = any(motion and motion.camera for motion in motions)
    x, y, depth, roll = np.array([_get_plot_values(motion) for motion in motions]).reshape(-1, 4).T
    measured = np.isfinite(roll)
    roll[measured] = np.unwrap(roll[measured], period=360)
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    axes = figure.subplot_mosaic([["path", "depth"], ["path", "roll"]])
    unit, frames = "mm" if is_metric else "base px", np.arange(len(motions))
    axes["path"].plot(x, y, color="0.7", linewidth=1, zorder=0)
    figure.colorbar(axes["path"].scatter(x, y, c=frames, s=14), label="frame", ticks=MaxNLocator(integer=True))
    axes["path"].plot(0, 0, "k+", markersize=12)
    title = f"{measured.sum()} of {len(motions)} frames measured; + is the base"
    axes["path"].set(xlabel=f"x, right ({unit})", ylabel=f"y, down ({unit})", title=title)
    axes["path"].set_aspect("equal", adjustable="datalim")
    axes["path"].invert_yaxis()
    for name, values, label in (
        ("depth", depth, "z, closer (mm)" if is_metric else "scale"),
        ("roll", roll, "roll (deg)"),
    ):
        axes[name].plot(frames, values, ".-")
        axes[name].set(xlabel="frame", ylabel=label)
        axes[name].xaxis.set_major_locator(MaxNLocator(integer=True))
    with open_atomic(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=120)


def _get_plot_values(motion: Motion | None) -> tuple[float, float, float, float]:
    if motion is None:
        return np.nan, np.nan, np.nan, np.nan
    if motion.camera:
        return motion.camera.x_mm, motion.camera.y_mm, motion.camera.z_mm, motion.angle
    return motion.dx, motion.dy, motion.scale, motion.angle
