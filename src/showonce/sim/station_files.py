"""The simulated cell's station files. They hold only what an integrator would read off drawings and a calliper."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from showonce.errors import InputError
from showonce.sim import world
from showonce.sim.catalogue import PART_TYPES

BOARD = "charuco:8x6:20"
_HEADER = "# Written by showonce's simulated cell, which stands in for the camera."
# The learned methods are coarse. The jaws open wider for them, and centre the part as they close.
_TOLERANCES = {"edges": (1.0, 3.0), "features": (8.0, 20.0), "ltm": (15.0, 30.0)}


def claim_directory(directory: Path) -> None:
    """The cell overwrites calibrations and parts, so it works only in an empty directory or one that it created."""
    directory.mkdir(parents=True, exist_ok=True)
    marker_file = directory / "overhead.toml"
    if any(directory.iterdir()) and not (
        marker_file.is_file() and marker_file.read_bytes().startswith(_HEADER.encode())
    ):
        raise InputError(f"{directory} contains other files; give the simulated cell a new or empty directory")


def _format_common_tables(mount: str, method: str) -> str:
    tolerance_mm, tolerance_deg = _TOLERANCES[method]
    return f"""{_HEADER}
[camera]
source = "{mount}-journal"

[calibration]
file = "{mount}-calibration.json"
background = "{mount}-background.png"
board = "{BOARD}"
mount = "{"wrist" if mount == "wrist" else "fixed"}"

[gripper]
max_opening_mm = {world.MAX_OPENING_MM}
finger_width_mm = {world.FINGER_WIDTH_MM}
finger_thickness_mm = {world.FINGER_THICKNESS_MM}
tolerance_mm = {tolerance_mm}
tolerance_deg = {tolerance_deg}
wrist_deg = [85, 275]

[workspace]
x_mm = {list(world.TABLE_X_MM)}
y_mm = {list(world.TABLE_Y_MM)}
table_z_mm = 0

[journal]
folder = "{mount}-journal"
budget_mb = 200

[links.tcp]
port = 0
"""


def format_overhead_config(part_types: Sequence[str], method: str) -> str:
    parts = (
        f'\n[[parts]]\nfile = "{part_type}.part"\nheight_mm = {PART_TYPES[part_type].height_mm}\n'
        for part_type in part_types
    )
    return _format_common_tables("overhead", method) + "".join(parts)


def format_wrist_config() -> str:
    return _format_common_tables("wrist", "edges") + '\n[[views]]\nfile = "base-view.png"\ndistance_mm = 250\n'
