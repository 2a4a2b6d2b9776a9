"""`showonce calibrate`: print a board, and calibrate a lens, a table or hand-eye."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from showonce.cli.output import JsonOption, RecordPrinter, escape_unprintable, parse_numbers_option
from showonce.errors import InputError

if TYPE_CHECKING:
    from showonce.calibration import Report

app = typer.Typer(help="Relate pixels to the robot's millimetres.", rich_markup_mode=None)

_BOARD_HELP = "Inner corners and square size in mm: chessboard:4x6:30 or charuco:9x7:20."
ImageDirectoryArgument = Annotated[Path, typer.Argument(metavar="FOLDER", help="A directory of images of the board.")]
BoardOption = Annotated[str, typer.Option(help=_BOARD_HELP)]
LensOption = Annotated[Path | None, typer.Option(help="A lens file: ours, or OpenCV or ROS YAML.")]
OutputOption = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
PlotOption = Annotated[
    Path | None, typer.Option(help="Where to draw the errors. Beside the output, as NAME.errors.png, unless given.")
]
RosOption = Annotated[bool, typer.Option("--ros", help="Write a .yaml output for ROS, not OpenCV.")]


@app.command("board")
def run_board(
    board: BoardOption = "charuco:11x7:20",
    output: OutputOption = Path("board.pdf"),
    paper: Annotated[
        str | None, typer.Option(help="a4, letter, a3 or a2. The smallest that fits unless given.")
    ] = None,
) -> None:
    """Write a board to print at true size."""
    from showonce.calibration import Board
    from showonce.calibration.printing import render_board_pdf
    from showonce.storage import write_atomically

    if output.suffix.lower() != ".pdf":
        raise InputError(f"{output}: a board is written as a PDF, which keeps its size; end the name in .pdf")
    write_atomically(output, render_board_pdf(parsed := Board.parse(board), paper))
    print(f"Wrote {output}. Print it at 100%, fix it to something flat, and use --board {parsed}")


@app.command("lens")
def run_lens(
    image_directory: ImageDirectoryArgument,
    board: BoardOption,
    output: OutputOption = Path("lens.json"),
    ros: RosOption = False,
    plot: PlotOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure focal length and distortion from 15 to 30 images of a tilted board."""
    from showonce.calibration import Board, calibrate_lens
    from showonce.calibration.session import list_images_naturally

    report = calibrate_lens(((path.name, path) for path in list_images_naturally(image_directory)), Board.parse(board))
    report.lens.save(output, ros=ros)
    _print_report(report, output, plot, as_json)


@app.command("table")
def run_table(
    points: Annotated[Path, typer.Argument(help="A CSV of touched points: u, v (or corner), x, y, z.")],
    image_path: Annotated[
        Path | None, typer.Option("--picture", help="An image from the camera: for its size, or of the board.")
    ] = None,
    size: Annotated[str | None, typer.Option(help="The image's size, such as 1280x960.")] = None,
    board: Annotated[str | None, typer.Option(help=f"The points are corners of this board. {_BOARD_HELP}")] = None,
    lens: LensOption = None,
    z: Annotated[float | None, typer.Option(help="The robot's z at the points, if the list has none.")] = None,
    camera_height: Annotated[
        float | None, typer.Option(help="From table to lens in mm, in place of a lens file.")
    ] = None,
    left_handed: Annotated[bool, typer.Option("--left-handed", help="With z up, y is clockwise from x.")] = False,
    output: OutputOption = Path("calibration.json"),
    plot: PlotOption = None,
    as_json: JsonOption = False,
) -> None:
    """Map a fixed camera's pixels to the table, from touched points. Suits SCARAs and gantries too."""
    from showonce.calibration import Board, Lens, TableSetup, calibrate_table, read_points

    sides = (
        [round(side) for side in parse_numbers_option("--size", size.lower().replace("x", ","), "width, height")]
        if size
        else []
    )
    setup = TableSetup(
        (sides[0], sides[1]) if sides else None, Lens.load(lens) if lens else None, z, camera_height, left_handed
    )
    result = calibrate_table(read_points(points), setup, image_path, Board.parse(board) if board else None)
    result.calibration.save(output)
    _print_report(result, output, plot, as_json)


@app.command("hand-eye")
def run_hand_eye(
    image_directory: ImageDirectoryArgument,
    board: BoardOption,
    mount: Annotated[str, typer.Option(help="fixed (the robot holds the board) or wrist (it carries the camera).")],
    poses: Annotated[
        Path | None, typer.Option(help="The robot's poses, one a row. A station's samples hold their own.")
    ] = None,
    pose_format: Annotated[
        str | None, typer.Option("--format", help="Of --poses: yaskawa, fanuc, kuka, abb, ur, matrix (mm) or matrix-m.")
    ] = None,
    lens: LensOption = None,
    output: OutputOption = Path("calibration.json"),
    plot: PlotOption = None,
    as_json: JsonOption = False,
) -> None:
    """Locate a fixed or wrist camera, from images of a board and the robot's pose for each."""
    from showonce.calibration import BoardNotFound, Lens, PoseFormat, Session, read_poses
    from showonce.calibration.session import list_images_naturally, read_sample_pose

    session, image_paths = (
        Session(board, mount, Lens.load(lens) if lens else None),
        list_images_naturally(image_directory),
    )
    if poses is None:
        robot_poses = [read_sample_pose(image_path) for image_path in image_paths]
    elif pose_format is None:
        raise InputError(f"say how the poses are written: --format {', '.join(map(str, PoseFormat))}")
    else:
        robot_poses = read_poses(poses, PoseFormat(pose_format), image_paths)
    for image_path, pose in zip(image_paths, robot_poses, strict=True):
        with suppress(BoardNotFound):  # the report names it
            session.add(image_path, pose, image_path.name)
    result = session.solve()
    result.calibration.save(output)
    _print_report(result, output, plot, as_json)


@app.command("convert")
def run_convert(
    source: Annotated[Path, typer.Argument(help="A lens or calibration file, or OpenCV or ROS YAML.")],
    output: Annotated[Path, typer.Argument(help="A .json or .yaml file to write.")],
    ros: RosOption = False,
) -> None:
    """Import or export a lens."""
    from showonce.calibration import Lens

    Lens.load(source).save(output, ros=ros)
    print(f"Wrote {output}")


def _print_report(report: Report, output: Path, plot: Path | None, as_json: bool) -> None:
    from showonce.calibration.plot import plot_report
    from showonce.storage import write_atomically

    plot = plot or output.with_suffix(".errors.png")
    write_atomically(plot, plot_report(report))
    record = report.to_dict()
    if as_json:
        print(json.dumps({**record, "file": str(output), "plot": str(plot)}))
        return
    table = RecordPrinter({"name": "<24", f"error_{report.unit}": "9.3f", "problem": "<"}, False, False)
    for sample in record["samples"]:
        table.print(sample)
    lens = report.lens
    print(f"\nHeld-out error {report.error:.3f} {report.unit} RMS, over {record['covered_fraction']:.0%} of the image")
    if not record.get("plane_only"):
        print(f"{lens.width}x{lens.height}, fx {lens.fx:.1f}, fy {lens.fy:.1f}, centre {lens.cx:.1f}, {lens.cy:.1f}")
    for name, value in report.figures.items():
        print(f"{name} {value:.4f}")
    for warning in report.warnings:
        print(f"Warning: {escape_unprintable(warning)}")
    print(f"Wrote {output} and {plot}")
