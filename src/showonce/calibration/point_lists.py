"""Lists of touched points and of robot poses, from CSV or plain text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path, PureWindowsPath

import numpy as np

from showonce.calibration.pose_formats import PoseFormat
from showonce.errors import InputError
from showonce.geometry import Array
from showonce.storage import FilePath, map_read_errors
from showonce.tables import Row, is_number, parse_columns, parse_heading, read_rows

_MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "inch": 25.4}
_NAME_HEADINGS = ("name", "point", "label", "id", "no", "nr")
_SUMMARY_LABELS = ("total", "sum", "mean", "average")
_POINT_HEADINGS = {
    "u": ("u", "px", "pixelx", "imagex", "imgx", "camerax", "xpx", "xpixel", "pixelu", "col", "column"),
    "v": ("v", "py", "pixely", "imagey", "imgy", "cameray", "ypx", "ypixel", "pixelv", "row"),
    **{axis: (axis, f"robot{axis}", f"world{axis}", f"{axis}robot", f"{axis}mm") for axis in "xyz"},
    "corner": ("corner",),
}
_IMAGE_HEADINGS = ("picture", "image", "file", "filename", "name")


@dataclass(frozen=True, eq=False)
class TouchedPoints:
    """Positions that the robot touched, each identified by its pixel or by its corner id on a board."""

    robot: Array  # (n, 3), or (n, 2) if no heights were noted
    pixels: Array | None = None
    corners: Sequence[int] | None = None
    names: Sequence[str] = ()


def read_points(path: FilePath) -> TouchedPoints:
    """Read columns x, y and optionally z, with u and v or with corner, in any order under a header."""
    with map_read_errors(path, "point list"):
        rows = read_rows(path, _is_point_header)
        header_index = next((index for index, row in enumerate(rows) if _is_point_header(row.cells)), None)
        if header_index is None:
            raise InputError("no header row names the columns; write u, v (pixels), x, y, z (robot, mm) above them")
        header, rows = _split_header(rows[header_index:])
        columns = _map_columns(header, _POINT_HEADINGS)
        if not _is_point_header(header):
            raise InputError(f"the units under the header do not suit its columns: {', '.join(header)}")
        axes = [axis for axis in "xyz" if axis in columns]
        keys = [*axes, *(("u", "v") if "u" in columns and "v" in columns else ("corner",))]
        table = np.array(parse_columns(rows, [columns[key] for key in keys], keys))
        robot, image_columns = table[:, : len(axes)], table[:, len(axes) :]
        if np.abs(table).max() > 1e6:
            raise InputError(f"line {rows[np.abs(table).max(1).argmax()].line}: a number is too large for mm or pixels")
        robot = robot * [_get_mm_per_unit(header[columns[axis]]) for axis in axes]
        name_index = next(
            (index for index, cell in enumerate(header) if parse_heading(cell).key in _NAME_HEADINGS), len(header)
        )
        names = ["".join(row.cells[name_index : name_index + 1]) or f"line {row.line}" for row in rows]
        if "corner" not in keys:
            return TouchedPoints(robot, image_columns, None, names)
        if (image_columns % 1).any():
            raise InputError("a corner is a whole number, counted along the board's rows from 0")
        return TouchedPoints(robot, None, image_columns.astype(int).ravel().tolist(), names)


def read_poses(path: FilePath, pose_format: PoseFormat, image_paths: Sequence[Path]) -> list[Array]:
    """Return one pose for each of `image_paths`: by a column of file names if there is one, otherwise by row."""
    fields = pose_format.fields

    def is_header(cells: list[str]) -> bool:
        return set(fields) <= {parse_heading(cell).key for cell in cells}

    with map_read_errors(path, "pose list"):
        rows = read_rows(path, lambda cells: is_header(cells) or sum(map(is_number, cells)) >= len(fields))
        header_index = next((index for index, row in enumerate(rows) if is_header(row.cells)), None)
        if header_index is None:
            rows, names = _parse_headerless_rows(rows, pose_format)
            indices, scales = list(range(len(fields))), np.ones(len(fields))
        else:
            header, rows = _split_header(rows[header_index:])
            columns = _map_columns(header, {"picture": _IMAGE_HEADINGS, **{field: (field,) for field in fields}})
            if len(columns.keys() & fields) < len(fields):
                raise InputError(f"the units under the header do not suit its columns: {', '.join(header)}")
            indices = [columns[field] for field in fields]
            scales = np.array([_get_pose_scale(header[columns[field]], field, pose_format) for field in fields])
            name_index = columns.get("picture", len(header))
            names = ["".join(row.cells[name_index : name_index + 1]) for row in rows]
        poses = []
        for row, values in zip(rows, parse_columns(rows, indices, fields), strict=True):
            try:
                poses.append(pose_format.decode([v * scale for v, scale in zip(values, scales.tolist(), strict=True)]))
            except InputError as error:
                raise InputError(f"line {row.line}: {error}") from error
        return _pair_with_images(poses, names, image_paths)


def _is_point_header(cells: list[str]) -> bool:
    found = {key for cell in cells for key, spellings in _POINT_HEADINGS.items() if _get_column_key(cell) in spellings}
    return found >= {"x", "y", "u", "v"} or found >= {"x", "y", "corner"}


def _get_column_key(cell: str) -> str:
    key, unit = parse_heading(cell)
    return f"{key}px" if key in ("x", "y") and unit in ("px", "pixel", "pixels") else key


def _map_columns(header: list[str], headings: Mapping[str, Sequence[str]]) -> dict[str, int]:
    columns = {}
    for key, spellings in headings.items():
        indices = [index for index, cell in enumerate(header) if _get_column_key(cell) in spellings]
        if len(indices) > 1:
            raise InputError(f"both {header[indices[0]]!r} and {header[indices[1]]!r} could be {key}; rename one")
        if indices:
            columns[key] = indices[0]
    return columns


def _split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Return the header, merged with a row of units, and the body without repeated headers and totals."""
    header = rows[0].cells
    body = [row for row in rows[1:] if row.cells != header and parse_heading(row.cells[0]).key not in _SUMMARY_LABELS]
    if body and not any(map(is_number, body[0].cells)) and len(body[0].cells) <= len(header):
        units = (unit.strip("()[]-") for unit in body.pop(0).cells)
        header = [f"{cell} ({unit})" if unit else cell for cell, unit in zip_longest(header, units, fillvalue="")]
    if not body:
        raise InputError("there are no rows under the header")
    width = max(index for index, cell in enumerate(header) if cell) + 1
    if long_row := next((row for row in body if any(row.cells[width:])), None):
        raise InputError(
            f"line {long_row.line} has more cells than the header; with decimal commas, separate columns by semicolons"
        )
    return header, body


def _get_mm_per_unit(cell: str) -> float:
    if (unit := parse_heading(cell).unit) not in _MM_PER_UNIT:
        raise InputError(f"the column {cell!r} has an unknown unit; use mm, cm, m or in")
    return _MM_PER_UNIT[unit]


def _get_pose_scale(cell: str, field: str, pose_format: PoseFormat) -> float:
    """Return the factor from a column's stated unit to the pose format's unit."""
    unit = parse_heading(cell).unit
    if unit and field in ("x", "y", "z"):
        return _get_mm_per_unit(cell) / pose_format.unit_mm
    in_radians = pose_format is PoseFormat.UR
    if unit.startswith(("deg", "\u00b0") if in_radians else "rad"):
        raise InputError(f"the column {cell!r} must be in {'radians' if in_radians else 'degrees'} for {pose_format}")
    return 1.0


def _parse_headerless_rows(rows: list[Row], pose_format: PoseFormat) -> tuple[list[Row], list[str]]:
    """Parse rows that hold a pose after an optional file name. Return the pose cells and the names."""
    expected = f"the {pose_format} format has {len(pose_format.fields)} numbers ({', '.join(pose_format.fields)})"
    first = next((index for index, row in enumerate(rows) if sum(map(is_number, row.cells)) >= 3), len(rows))
    if first == len(rows) or any({"x", "y", "z"} <= set(map(_get_column_key, row.cells)) for row in rows[:first]):
        raise InputError(f"found no poses, or columns of another format: {expected}")
    poses, names = [], []
    for row in rows[first:]:
        cells = [cell for cell in row.cells if cell]
        names.append("" if is_number(cells[0]) else cells.pop(0))
        if len(cells) != len(pose_format.fields):
            raise InputError(f"line {row.line} has {len(cells)} numbers, but {expected}; name the columns in a header")
        poses.append(Row(row.line, cells))
    return poses, names


def _pair_with_images(poses: list[Array], names: list[str], image_paths: Sequence[Path]) -> list[Array]:
    if not any(names):
        if len(poses) != len(image_paths):
            raise InputError(
                f"{len(poses)} poses for {len(image_paths)} images cannot be paired; add a column named picture"
            )
        return poses
    keys = [PureWindowsPath(name).name.lower() for name in names]  # it splits on both kinds of slash
    paired = []
    for image_path in image_paths:
        rows = [index for index, key in enumerate(keys) if key in (image_path.name.lower(), image_path.stem.lower())]
        if len(rows) != 1:
            raise InputError(f"{image_path.name} is named in {len(rows)} rows; each image needs exactly one")
        paired.append(poses[rows[0]])
    return paired
