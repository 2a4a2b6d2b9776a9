"""`showonce inspect`: what a part file holds, or what the comparison network sees in two images."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from showonce.cli.inspect_pair import LayerOption, inspect_pair
from showonce.cli.output import JsonOption
from showonce.errors import InputError

if TYPE_CHECKING:
    from showonce import Part


def command(
    file: Annotated[Path, typer.Argument(help="A part file, or a base image.")],
    image: Annotated[Path | None, typer.Argument(help="An image to compare with the base image.")] = None,
    draw: Annotated[Path | None, typer.Option("--draw", "--out", help="The image to save.")] = None,
    as_json: JsonOption = False,
    layer: LayerOption = None,
    weights: Annotated[Path | None, typer.Option(help="For two images, your own network.")] = None,
) -> None:
    """Show a part's teach report, or the comparison network's feature maps for two images."""
    import json
    from dataclasses import asdict

    from showonce import Part
    from showonce.draw import draw_report
    from showonce.images import write_drawing
    from showonce.output_paths import check_output_path

    if draw:
        check_output_path(draw, filter(None, (file, image)))
    if image:
        if not draw:
            raise InputError("two images give an image of feature maps; name it with --draw maps.png")
        inspect_pair(file, image, draw, layer, weights)
        return
    part = Part.load(file)
    if draw:
        write_drawing(draw, draw_report(part))
    fields = {"name": part.name, "method": part.method, "region": part.region, "grasps": list(map(asdict, part.grasps))}
    print(
        json.dumps(fields | asdict(part.report) | {"points": len(part.report.points)})
        if as_json
        else describe_part(part)
    )


def describe_part(part: Part) -> str:
    lines = [f"name:      {part.name}", f"method:    {part.method}", f"region:    {','.join(map(str, part.region))}"]
    lines += [
        f"grasp:     at ({g.x:.1f}, {g.y:.1f}), closing along {g.angle:.1f} degrees, opening {g.opening:.1f} px, "
        f"jaws {g.jaw_width:.1f} px wide"
        for g in part.grasps
    ]
    for label, examples in (("example:", part.definition.examples), ("reject:", part.definition.rejects)):
        lines += [f"{label:11}at ({e.pose.x:.1f}, {e.pose.y:.1f}), {e.pose.angle:.1f} degrees" for e in examples]
    return "\n".join([*lines, str(part.report)])
