"""`showonce station`: commissioning a station without a robot program."""

from __future__ import annotations

import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from showonce.cli.output import CsvOption, JsonOption, RecordPrinter, escape_unprintable, parse_numbers_option
from showonce.errors import InputError, ShowOnceError

if TYPE_CHECKING:
    from showonce.cameras import Frame
    from showonce.geometry import Array
    from showonce.station import Result, Station

app = typer.Typer(help="Set up a station and try it, without a robot program.")
StationArgument = Annotated[Path, typer.Argument(help="The station's TOML file.", metavar="STATION")]
PartOption = Annotated[str | None, typer.Option(help="A part's name or number. Every part unless given.")]
BrandOption = Annotated[str, typer.Option(help="The pose format: yaskawa, fanuc, kuka, abb or ur.")]
FrameOption = Annotated[Path | None, typer.Option(help="Use this frame instead of a capture.")]
CapturePoseOption = Annotated[
    str | None, typer.Option(help="For a wrist camera: the robot's pose as the frame is taken.")
]
_ResultT = TypeVar("_ResultT", bound="Result")
_PICK_COLUMNS = {"part": "<16", "opening_mm": "10.1f", "error_mm": "8.2f", "error_deg": "9.2f", "pose": "<60"}
_SCATTER_COLUMNS = {"part": "<16", "x_mm": "8.1f", "y_mm": "8.1f", "seen": "5d"}
_SCATTER_COLUMNS |= dict.fromkeys(("rms_mm", "worst_mm", "rms_deg", "worst_deg"), "9.4f")


@app.command("init")
def write_template(file: StationArgument = Path("station.toml")) -> None:
    """Write a station file to start from."""
    from importlib.resources import files

    from showonce.storage import write_atomically

    if file.exists():
        raise InputError(f"{file} exists already; give another name")
    write_atomically(file, files("showonce.station").joinpath("template.toml").read_bytes())
    print(f"wrote {file}; edit it, then run: showonce station check {file}")


@app.command("check")
def check_station(file: StationArgument, as_json: JsonOption = False) -> None:
    """Load everything, try the camera, and list the problems that prevent picking."""
    with _open_station(file) as station:
        status = station.warm_up()
    lines = [escape_unprintable(f"{component}: {problem}") for component, problem in status.problems.items()]
    print(json.dumps(status.to_dict()) if as_json else "\n".join([*lines, "ready" if status.ready else "not ready"]))
    raise typer.Exit(0 if status.ready else 2)


@app.command("capture")
def capture_frame(file: StationArgument, picture: Annotated[Path, typer.Argument(help="Where to save it.")]) -> None:
    """Save one frame, to teach a part on."""
    from showonce.images import write_image

    with _open_station(file) as station:
        image = _require_ok(station.capture_frame()).image
    assert image is not None
    write_image(picture, image)


@app.command("background")
def teach_background(
    file: StationArgument,
    force: Annotated[bool, typer.Option("--force", help="Even if the old image shows a moved camera.")] = False,
) -> None:
    """Teach the empty table. Clear it and move the robot out of view first."""
    with _open_station(file) as station:
        _require_ok(station.teach_background(force=force))
        print(
            escape_unprintable(
                station.get_status().problems.get("background", "the background will be checked in every frame")
            )
        )


@app.command("view")
def teach_view(
    file: StationArgument, name: Annotated[str, typer.Argument(help="The view's name or number.")] = "1"
) -> None:
    """Teach what the wrist camera sees now as a base view."""
    with _open_station(file) as station:
        _require_ok(station.teach_view(name))


@app.command("pick")
def print_picks(
    file: StationArgument,
    part: PartOption = None,
    brand: BrandOption = "yaskawa",
    picture: FrameOption = None,
    look_pose: CapturePoseOption = None,
    draw: Annotated[Path | None, typer.Option(help="Save the frame with the result drawn on it.")] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Print the picks that a robot would get now. Exits with 1 when there is none."""
    from showonce.calibration import PoseFormat
    from showonce.images import write_drawing
    from showonce.station.drawing import draw_result

    printer, pose_format = RecordPrinter(_PICK_COLUMNS, as_json, as_csv), PoseFormat(brand)
    with _open_station(file) as station:
        result = station.find(part, _parse_pose(brand, look_pose), frame=_read_frame(picture))
    if result.outcome == "fault":
        _require_ok(result)
    if as_json:
        printer.print(result.to_dict())
    for pick in () if as_json else result.picks:
        printer.print(
            pick.to_dict() | {"pose": " ".join(f"{value:.6f}" for value in pose_format.encode(pick.robot_from_tool))}
        )
    messages = [f"{refusal.part} refused ({refusal.reason.label}): {refusal.detail}" for refusal in result.refusals]
    for message in messages or filter(None, [result.detail]):
        print(escape_unprintable(message), file=sys.stderr)
    if draw:
        write_drawing(draw, draw_result(result))
    raise typer.Exit(0 if result.picks else 1)


@app.command("grasp")
def teach_grasp(
    file: StationArgument,
    brand: Annotated[str, typer.Option(help="The pose format: yaskawa, fanuc, kuka, abb or ur.")],
    part: PartOption = None,
    pose: Annotated[str | None, typer.Option(help="The robot's pose at the grasp. Asked for unless given.")] = None,
    picture: FrameOption = None,
    look_pose: CapturePoseOption = None,
) -> None:
    """Teach a grasp: it finds the part, you jog the robot to grip it, and give that pose."""
    with _open_station(file) as station:
        result = station.find(part, _parse_pose(brand, look_pose), frame=_read_frame(picture))
        if not (result.picks or result.refusals):
            _require_ok(result)
        jogged_pose = _parse_pose(brand, pose)
        while jogged_pose is None:
            try:
                jogged_pose = _parse_pose(
                    brand, typer.prompt("Jog the robot to the grasp without moving the part. Its pose")
                )
            except InputError as error:  # a typing error must not require jogging again
                print(error, file=sys.stderr)
        print(escape_unprintable(f"taught the grasp of {_require_ok(station.teach_grasp(jogged_pose)).subject}"))


@app.command("repeat")
def print_repeatability(
    file: StationArgument,
    frames: Annotated[int, typer.Option(min=2, max=100_000)] = 30,
    part: PartOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Measure how much the picks scatter while nothing moves."""
    from showonce.station.repeatability import measure_repeatability

    printer = RecordPrinter(_SCATTER_COLUMNS, as_json, as_csv)
    with _open_station(file) as station:
        for scatter in measure_repeatability(station, frames, part):
            printer.print(asdict(scatter))


def _open_station(file: Path) -> Station:
    from showonce.station import Station

    logging.getLogger("showonce.station.faults").setLevel(logging.ERROR)  # each command prints its own fault
    return Station.open(file)


def _require_ok(result: _ResultT) -> _ResultT:
    if result.outcome != "ok":
        raise ShowOnceError(result.detail)
    return result


def _parse_pose(brand: str, text: str | None) -> Array | None:
    from showonce.calibration import PoseFormat

    pose_format = PoseFormat(brand)
    return (
        None
        if text is None
        else pose_format.decode(parse_numbers_option(f"a {brand} pose", text, ", ".join(pose_format.fields)))
    )


def _read_frame(path: Path | None) -> Frame | None:
    from showonce.cameras import open_camera

    if path is None:
        return None
    with open_camera(path) as camera:
        return camera.capture()
