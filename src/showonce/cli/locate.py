"""`showonce locate`: how the camera has moved from a base image."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from showonce.cli.output import CsvOption, JsonOption, RecordPrinter, parse_numbers_option
from showonce.cli.sources import FramesOption, JobsOption, SourceRunner
from showonce.errors import InputError, NoMatch
from showonce.output_paths import OutputKind, check_output_path

if TYPE_CHECKING:
    from showonce.cameras import Frame
    from showonce.motion.reference import Reference
    from showonce.motion.result import Motion

_PIXEL_COLUMNS = {"source": "<24", "dx": "10.3f", "dy": "10.3f", "angle": "9.4f", "scale": "9.6f"}
_METRIC_COLUMNS = {"x_mm": "9.3f", "y_mm": "9.3f", "z_mm": "9.3f"}
_QUALITY_COLUMNS = {"sigma_x": "8.4f", "sigma_y": "8.4f", "overlap": "7.2f", "score": "5.2f"}
_CSV_COLUMNS = {"sigma_angle": "", "sigma_scale": ""}


def command(
    base: Annotated[Path, typer.Argument(help="The base image, or a reference written by --save.")],
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCE...", help="Images, directories, videos, or a camera such as usb:0."),
    ] = None,
    method: Annotated[str | None, typer.Option(help="align (the default), or dcn for the network alone.")] = None,
    angle: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="Degrees to search. [default: -180,180]")
    ] = None,
    scale: Annotated[str | None, typer.Option(metavar="LOW,HIGH", help="Scales to search. [default: 0.7,1.4]")] = None,
    ignore: Annotated[Path | None, typer.Option(help="An image that is white where the view is to be ignored.")] = None,
    focal_px: Annotated[float | None, typer.Option(help="The focal length in pixels, for millimetres.")] = None,
    distance_mm: Annotated[float | None, typer.Option(help="From the lens to the scene in the base image.")] = None,
    weights: Annotated[Path | None, typer.Option(help="Your own network, for dcn.")] = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or tensorrt, for dcn.")] = None,
    save: Annotated[Path | None, typer.Option(help="Save the base and these settings as a reference.")] = None,
    draw: Annotated[Path | None, typer.Option(help="Save the two views overlaid: an image, or a directory.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Save a plot of the path: .png, .svg or .pdf.")] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    jobs: JobsOption = 1,
    frames: FramesOption = None,
) -> None:
    """Measure how the camera has moved from a base image. Exits 1 if any frame is refused."""
    from showonce.images import write_drawing
    from showonce.motion.drawing import PLOT_KIND, draw_overlay, plot_trajectory

    if not (sources or save):
        raise InputError("name a SOURCE to measure, or --save the base as a reference")
    if plot:
        check_output_path(plot, kind=PLOT_KIND)
    settings = {
        "method": method,
        "angle": angle and parse_numbers_option("--angle", angle, "lowest, highest"),
        "scale": scale and parse_numbers_option("--scale", scale, "lowest, highest"),
        "ignore": ignore,
        "weights": weights,
        "device": device,
        "threads": 1 if jobs > 1 else None,
    }
    reference = _build_reference(base, settings, focal_px, distance_mm)
    if save:
        _save_reference(reference, save)
    if not sources:
        return
    run = SourceRunner(sources, jobs, frames, other_inputs=[path for path in (base, ignore) if path])
    if plot:
        check_output_path(plot, run.input_paths)
    columns = _PIXEL_COLUMNS | (_METRIC_COLUMNS if reference.optics else {}) | _QUALITY_COLUMNS
    printer = RecordPrinter(
        columns | (_CSV_COLUMNS | ({"time": ""} if run.is_live else {}) if as_csv else {}) | {"refused": "<1"},
        as_json,
        as_csv,
    )

    def measure(frame: Frame) -> tuple[Motion | None, str]:
        try:
            return reference.measure(frame.image), ""
        except NoMatch as error:
            return None, str(error)

    trajectory: list[Motion | None] = []
    all_measured = True
    for frame, (motion, reason) in run.map(measure):
        record = {"source": frame.name} | ({"time": frame.time} if run.is_live else {})
        printer.print(record | (motion.to_dict() if motion else {"refused": reason}))
        all_measured &= motion is not None
        if plot:
            trajectory.append(motion)
        if draw and motion:
            write_drawing(run.get_drawing_path(draw, frame), draw_overlay(reference.base, frame.image, motion))
    if plot and trajectory:
        plot_trajectory(trajectory, plot)
    run.exit_command(all_measured)


def _build_reference(
    base: Path, overrides: dict[str, Any], focal_px: float | None, distance_mm: float | None
) -> Reference:
    """Load or create the reference. Command-line options override what a saved reference holds."""
    import zipfile
    from dataclasses import asdict

    from showonce.motion.models.similarity import Optics
    from showonce.motion.reference import Reference, read_reference

    settings: dict[str, Any] = read_reference(base) if zipfile.is_zipfile(base) else {"base": base}
    optics = asdict(settings["optics"]) if settings.get("optics") else {}
    optics |= {k: v for k, v in (("focal_px", focal_px), ("distance_mm", distance_mm)) if v is not None}
    if len(optics) == 1:
        raise InputError("millimetres need both --focal-px and --distance-mm")
    settings |= {name: value for name, value in overrides.items() if value is not None}
    settings["optics"] = Optics(**optics) if optics else None
    return Reference(**settings)


def _save_reference(reference: Reference, path: Path) -> None:
    from showonce.cameras.recorded import VIDEO_SUFFIXES
    from showonce.images import SUFFIXES

    if path.suffix.lower() in SUFFIXES | VIDEO_SUFFIXES:
        raise InputError(f"{path}: --save writes a reference, not an image; name it {path.stem}.reference")
    check_output_path(path, kind=OutputKind("reference", is_replaceable=_is_reference))
    reference.save(path)


def _is_reference(path: Path) -> bool:
    from showonce.motion.reference import read_reference

    try:
        read_reference(path)
    except InputError:
        return False
    return True
