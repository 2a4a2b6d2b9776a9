"""`showonce find`: find taught parts in images, directories, videos or a live camera."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from showonce.cli.output import CsvOption, JsonOption, RecordPrinter, escape_unprintable, parse_numbers_option
from showonce.cli.sources import FramesOption, JobsOption, SourceRunner, SourcesArgument

if TYPE_CHECKING:
    from showonce import Explanation, Match
    from showonce.cameras import Frame

_COLUMNS = {
    "source": "<24",
    "name": "<12",
    "x": "10.3f",
    "y": "10.3f",
    "angle": "9.3f",
    "scale": "7.4f",
    "score": "5.2f",
    "grasp_x": "9.2f",
    "grasp_y": "9.2f",
    "grasp_angle": "11.2f",
    "cut": "3",
}
_CSV_COLUMNS = "coverage clutter margin refined sigma_x sigma_y sigma_angle grasp_opening find_ms"


def command(
    part: Annotated[Path, typer.Argument(metavar="NAME.part", help="A part file; more may follow before the sources.")],
    sources: SourcesArgument,
    angle: Annotated[str, typer.Option(metavar="LOW,HIGH", help="Degrees from the taught angle.")] = "-180,180",
    scale: Annotated[str, typer.Option(metavar="LOW,HIGH", help="Times the taught size.")] = "1,1",
    min_score: Annotated[float | None, typer.Option(help="From 0 to 1. Default: the method's own.")] = None,
    max_matches: Annotated[int | None, typer.Option(min=1, help="In each frame. Default: all.")] = None,
    max_overlap: Annotated[float, typer.Option(help="The fraction of a match that a better one may cover.")] = 0.5,
    region: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Search only here.")] = None,
    reversed_contrast: Annotated[bool, typer.Option("--reversed-contrast", help="Also light for dark.")] = False,
    deadline_ms: Annotated[float | None, typer.Option(help="A frame that takes longer is an error.")] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="For each frame. Default: every core.")] = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or tensorrt, for the learned methods.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Also say, and draw, what was rejected and why.")] = False,
    draw: Annotated[Path | None, typer.Option(help="Save the matches drawn: an image, or a directory.")] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
    jobs: JobsOption = 1,
    frames: FramesOption = None,
) -> None:
    """Find every instance of a part. Exits 0 if any is found, 1 if none, and 2 on an error."""
    from showonce import Explanation, Finder, InputError, Part
    from showonce.draw import draw_explanation
    from showonce.images import write_drawing

    printer = RecordPrinter(_COLUMNS | dict.fromkeys(_CSV_COLUMNS.split() * as_csv, ""), as_json, as_csv)
    more_parts = [source for source in sources if source.lower().endswith(".part")]
    part_files, sources = [part, *map(Path, more_parts)], [source for source in sources if source not in more_parts]
    if not sources:
        raise InputError("name the part files first, then an image, directory, video or camera to search")
    box = None if region is None else parse_numbers_option("--region", region, "x, y, width, height")
    finder = Finder(
        [Part.load(path) for path in part_files],
        parse_numbers_option("--angle", angle, "lowest, highest"),
        parse_numbers_option("--scale", scale, "lowest, highest"),
        min_score,
        1 if jobs > 1 and threads is None else threads,
        max_overlap=max_overlap,
        reversed_contrast=reversed_contrast,
        device=device,
    )
    limits: dict[str, Any] = {"region": box, "deadline_s": None if deadline_ms is None else deadline_ms / 1e3}

    def search(frame: Frame) -> tuple[Explanation, float]:
        started = time.perf_counter()
        if explain:
            result = finder.explain(frame.image, max_matches, **limits)
        else:
            result = Explanation(finder.find(frame.image, max_matches, **limits))
        return result, 1e3 * (time.perf_counter() - started)

    run, found = SourceRunner(sources, jobs, frames, other_inputs=part_files), False
    for frame, (result, find_ms) in run.map(search):
        found |= bool(result.matches)
        record = {"source": frame.name, "find_ms": round(find_ms, 2)} | ({"time": frame.time} if run.is_live else {})
        if as_json:
            rejected = [rejection.to_dict() for rejection in result.rejected]
            printer.print(
                record
                | {"matches": [m.to_dict() for m in result.matches]}
                | ({"rejected": rejected} if explain else {})
            )
        else:
            for row in (
                map(_flatten_match, result.matches) if result.matches else [{} if as_csv else {"name": "(none)"}]
            ):
                printer.print(record | row)
            if explain:
                print(f"{escape_unprintable(frame.name)}: {result}", file=sys.stderr if as_csv else sys.stdout)
        if draw:
            write_drawing(run.get_drawing_path(draw, frame), draw_explanation(frame.image, result))
    run.exit_command(found)


def _flatten_match(match: Match) -> dict[str, Any]:
    """A flat record, with the first grasp."""
    record = match.to_dict()
    return record | {f"grasp_{name}": value for name, value in record["grasps"][0].items()}
