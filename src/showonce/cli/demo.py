"""`showonce demo`: the main job on drawn parts, with no file and no network."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Annotated

import typer

from showonce.cli.output import RecordPrinter
from showonce.errors import InputError

_COLUMNS = {
    "method": "<8",
    "x": "9.3f",
    "y": "9.3f",
    "angle": "9.3f",
    "score": "6.2f",
    "error_px": "9.3f",
    "error_deg": "9.3f",
    "find_ms": "8.1f",
}


def command(
    output_directory: Annotated[
        Path, typer.Argument(metavar="[FOLDER]", help="Where to put the images and the part.")
    ] = Path("showonce-demo"),
) -> None:
    """Draw some parts, teach one, and find it in a cluttered frame."""
    import math

    from showonce import Finder, teach
    from showonce.demo import teach_picture, write_samples
    from showonce.draw import draw_matches
    from showonce.geometry import wrap_angle
    from showonce.images import read_image, write_drawing
    from showonce.nets.backbone import is_backbone_cached

    if output_directory.is_file():
        raise InputError(f"{output_directory} is a file; name a directory for the demo's images")
    marker_file = output_directory / ".showonce-demo"
    if not marker_file.exists() and any(
        (output_directory / name).exists()
        for name in ("teach.png", "frame.png", "moved.png", "found.png", "bracket.part")
    ):
        raise InputError(f"{output_directory} holds files that the demo would overwrite; name another directory")
    expected_poses = [
        placed.pose for placed in write_samples(output_directory) if placed.name == "bracket" and not placed.mirrored
    ]
    marker_file.touch()
    (image, region), frame = teach_picture("bracket"), read_image(output_directory / "frame.png")
    print(f"Teaching the bracket in region {','.join(map(str, region))} of {output_directory / 'teach.png'}.")
    print(
        f"{output_directory / 'frame.png'} holds {len(expected_poses)} of them, an overturned one, and other parts.\n"
    )
    printer, has_backbone = RecordPrinter(_COLUMNS, as_json=False, as_csv=False), is_backbone_cached()
    for method in ("edges", "features", "ltm") if has_backbone else ("edges",):
        part = teach(image, region, method=method, name="bracket")
        finder, times_ms = Finder(part), []
        for _ in range(10 if method == "edges" else 2):
            started = time.perf_counter()
            matches = finder.find(frame)
            times_ms.append(1e3 * (time.perf_counter() - started))
        for match in matches:
            error_px, pose = min(
                ((math.hypot(match.x - p.x, match.y - p.y), p) for p in expected_poses), key=lambda e: e[0]
            )
            errors = {"error_px": error_px, "error_deg": abs(wrap_angle(match.angle - pose.angle))}
            printer.print(match.to_dict() | errors | {"method": method, "find_ms": min(times_ms)})
        if method == "edges":
            part.save(output_directory / "bracket.part")
            write_drawing(output_directory / "found.png", draw_matches(frame, matches))
    print(f"\nSaved {output_directory / 'found.png'} and {output_directory / 'bracket.part'}.")
    if not has_backbone:
        print("Run `showonce models fetch` once, and the demo compares the two learned methods too.")
