"""`showonce teach`: make a part file from one image."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from showonce.cli.output import parse_numbers_option
from showonce.errors import InputError


def command(
    image: Annotated[Path, typer.Argument(help="An image that shows the part.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="NAME.part", help="The part file to write.")],
    region: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Round the part. Default: the whole image.")
    ] = None,
    mask: Annotated[Path | None, typer.Option(help="An image whose white pixels are used.")] = None,
    polygon: Annotated[str | None, typer.Option(metavar='"X,Y X,Y X,Y ..."', help="Use only what lies inside.")] = None,
    method: Annotated[
        str, typer.Option(help="edges (rigid parts), features (things whose look changes) or ltm.")
    ] = "edges",
    name: Annotated[str | None, typer.Option(help="Default: the part file's name.")] = None,
    grasp: Annotated[
        list[str] | None,
        typer.Option(
            metavar="X,Y,ANGLE,OPENING,JAW", help="In the image's pixels; repeat for several. Default: proposed."
        ),
    ] = None,
    symmetry: Annotated[
        int | None, typer.Option(help="How many rotations count as the same; 0 for round. Default: detected.")
    ] = None,
    weights: Annotated[Path | None, typer.Option(help="Your own SRL network, for ltm.")] = None,
    add: Annotated[
        list[str] | None,
        typer.Option(
            metavar="X,Y,ANGLE", help="Another good instance in the image, at its approximate pose; repeatable."
        ),
    ] = None,
    reject: Annotated[
        list[str] | None, typer.Option(metavar="X,Y", help="An object in the image that is not the part; repeatable.")
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(help="Save an image of the outline, the taught points and grasps.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the part file if it exists.")] = False,
) -> None:
    """Teach a part from one image. With only --add or --reject, extend the part that --out already holds."""
    from showonce import Part, teach
    from showonce.cli.inspect import describe_part
    from showonce.draw import draw_report
    from showonce.images import check_drawing_path, write_drawing
    from showonce.output_paths import check_output_path

    if mask and polygon:
        raise InputError("give one of --mask and --polygon")
    for target in filter(None, (out, draw)):
        check_output_path(target, filter(None, (image, mask, weights)))
    if draw:
        check_drawing_path(draw)
    describes_part = any(each is not None for each in (region, mask, polygon, name, grasp, symmetry, weights))
    is_extension = bool(add or reject) and not describes_part and method == "edges"
    if is_extension and not out.exists():
        raise InputError(f"{out} does not exist; teach the part first, or give --region as well")
    if out.exists() and not (force or is_extension):
        raise InputError(f"{out} exists; add --force to replace it")
    corners = (
        None
        if polygon is None
        else [parse_numbers_option("--polygon", point, "x, y") for point in polygon.replace(", ", ",").split()]
    )
    part = (
        Part.load(out)
        if is_extension
        else teach(
            image,
            None if region is None else parse_numbers_option("--region", region, "x, y, width, height"),
            mask or corners,
            method,
            name=out.stem if name is None else name,
            grasps=[parse_numbers_option("--grasp", text, "x, y, angle, opening, jaw width") for text in grasp or []],
            symmetry=symmetry,
            weights=weights,
        )
    )
    for text in add or []:
        part = part.with_example(image, *parse_numbers_option("--add", text, "x, y, angle"))
    for text in reject or []:
        part = part.with_reject(image, *parse_numbers_option("--reject", text, "x, y"))
    part.save(out)
    if draw:
        write_drawing(draw, draw_report(part))
    print(f"{describe_part(part)}\nsaved:     {out}")
