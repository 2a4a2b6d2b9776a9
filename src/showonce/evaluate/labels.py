"""A user's own labels: a CSV file with a row for each instance of the part, as `showonce find --csv` prints."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from showonce.errors import InputError
from showonce.evaluate.trials import Trial
from showonce.find.part import Part
from showonce.geometry import SCALE_LIMITS, Array, Pose
from showonce.storage import escape_csv_cell, map_read_errors
from showonce.tables import TableFormat, read_rows

_IMAGE_COLUMNS = ("image", "picture", "source", "file")
_POSE_COLUMNS = ("x", "y", "angle")
_TABLE_FORMAT = TableFormat(separators=",;\t", max_bytes=50_000_000, max_rows=None, verbatim=True)
_MAX_MAGNITUDE = 1e6


def labelled_trials(part: Part, path: Path) -> list[Trial]:
    """Return a trial for each image. A row with no x, y and angle marks the part as absent from it."""
    instances: dict[Path, list[Pose]] = {}
    names: dict[Path, str] = {}
    with map_read_errors(path, "labels"):
        rows = _read_label_rows(path)
    own_names = (part.name, escape_csv_cell(part.name))
    has_part_name = any(row.get("name") in own_names for _, row in rows)
    for line, row in rows:
        try:
            name = next(row[column] for column in _IMAGE_COLUMNS if column in row)
            image_path = _resolve_image_path(name, path.parent)
            is_other_part = has_part_name and row["name"] not in ("", *own_names)
            poses, pose = instances.setdefault(image_path, []), None if is_other_part else _parse_pose(row)
            if pose in poses:
                raise InputError("it repeats an earlier row; delete one of them")
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
        names.setdefault(image_path, name)
        if pose is not None:
            poses.append(pose)
    if not instances:
        raise InputError(f"{path}: there are no rows under the header")
    corners, symmetric_rectangles = part.region.corners, _compute_symmetric_rectangles(part)
    return [
        Trial(
            names[image_path],
            part.name,
            part.definition,
            corners,
            image_path,
            tuple(p.apply(symmetric_rectangles) for p in poses),
            True,
        )
        for image_path, poses in instances.items()
    ]


def _compute_symmetric_rectangles(part: Part) -> Array:
    """Return the centred region at each symmetric rotation; at every degree for a round part."""
    corners, centre = part.region.corners - part.region.centre, part.geometry.symmetry_centre
    angles = np.linspace(0, 360, part.geometry.symmetry or 360, endpoint=False)
    return np.stack([Pose(*centre, angle).apply(corners - centre) for angle in angles])


def _read_label_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Return the line number and the cells, by column name, of each row under the header."""
    rows = read_rows(path, _is_label_header, _TABLE_FORMAT)
    header_index = next((index for index, row in enumerate(rows) if _is_label_header(row.cells)), None)
    if header_index is None:
        raise InputError("no header row with the columns image, x, y and angle, separated by commas")
    header, body = [cell.lower() for cell in rows[header_index].cells], rows[header_index + 1 :]
    for column in (*_IMAGE_COLUMNS, *_POSE_COLUMNS, "scale"):
        if header.count(column) > 1:
            raise InputError(f"the column {column} appears twice; delete one")
    if long_row := next((row for row in body if any(row.cells[len(header) :])), None):
        raise InputError(
            f"line {long_row.line}: more values than the header has columns; quote a value that holds the separator"
        )
    return [(row.line, dict(zip(header, row.cells + [""] * len(header), strict=False))) for row in body]


def _is_label_header(cells: list[str]) -> bool:
    names = {cell.lower() for cell in cells}
    return names.issuperset(_POSE_COLUMNS) and not names.isdisjoint(_IMAGE_COLUMNS)


def _resolve_image_path(name: str, directory: Path) -> Path:
    """Resolve `name` from the labels' directory, or else from the working directory."""
    relative = name.replace("\\", "/")
    for path in (directory / relative, Path(relative)):
        if "\0" not in name and len(name) < 4096 and path.is_file():
            return path.resolve()
    raise InputError(f"there is no image {name!r:.200}; give its path from the directory of the labels file")


def _parse_pose(row: dict[str, str]) -> Pose | None:
    if not any(row[column] for column in _POSE_COLUMNS):
        return None
    x, y, angle = (_parse_number(column, row[column]) for column in _POSE_COLUMNS)
    scale = _parse_number("scale", row.get("scale") or "1")
    if not SCALE_LIMITS[0] <= scale <= SCALE_LIMITS[1]:
        raise InputError(f"scale must be from {SCALE_LIMITS[0]:g} to {SCALE_LIMITS[1]:g}, not {scale:g}")
    return Pose(x, y, angle, scale)


def _parse_number(column: str, text: str) -> float:
    normalised = text.replace("\N{MINUS SIGN}", "-").removesuffix("\N{DEGREE SIGN}")
    if column in ("x", "y") and re.fullmatch(r"[+-]?[1-9]\d?,\d{3}", normalised):
        raise InputError(f"{column} is {text!r}, whose comma may mark decimals or thousands; use a decimal point")
    try:
        value = float(normalised.replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < _MAX_MAGNITUDE:
        raise InputError(f"{column} must be a number such as 12.5, not {text!r:.40}")
    return value
