"""The parts of the simulated cell, as shapes in millimetres, and their placements."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from showonce.errors import InputError
from showonce.geometry import Array, Pose

_UNIT_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def make_rectangle(x: float, y: float, length: float, width: float, heading_deg: float) -> Array:
    """Return four corners. Headings are right-handed about the robot's z axis, opposite to image angles."""
    return Pose(x, y, -heading_deg).apply(_UNIT_SQUARE * (length, width))


@dataclass(frozen=True)
class PartType:
    """A prism made of bars (x, y, length, width, heading) and discs (x, y, radius). Holes are visual only."""

    name: str
    height_mm: float
    colour: tuple[float, float, float]
    bars: tuple[tuple[float, float, float, float, float], ...]
    discs: tuple[tuple[float, float, float], ...] = ()
    holes: tuple[tuple[float, float, float], ...] = ()
    symmetry: int = 1

    @cached_property
    def convex_polygons(self) -> list[Array]:
        """Their union is the footprint."""
        angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
        circle = np.c_[np.cos(angles), np.sin(angles)]
        return [make_rectangle(*bar) for bar in self.bars] + [circle * r + (x, y) for x, y, r in self.discs]


PART_TYPES = {
    part_type.name: part_type
    for part_type in (
        PartType(
            "bracket",
            8,
            (0.85, 0.66, 0.3),
            bars=((0, -8, 76, 18, 0), (-29, 14, 18, 26, 0)),
            holes=((28, -8, 4), (8, -8, 4), (-29, 17, 4)),
        ),
        PartType(
            "spanner",
            6,
            (0.8, 0.82, 0.86),
            bars=((-3, 0, 108, 11, 0), (53, 0, 10, 26, 0), (64, 9.5, 16, 7, 0), (64, -9.5, 16, 7, 0)),
            discs=((-60, 0, 11),),
            holes=((-60, 0, 6.5),),
        ),
        PartType("key", 5, (0.62, 0.76, 0.95), bars=((8, -3, 110, 5, 0), (-44.5, 13.5, 5, 28, 0))),
        PartType(
            "link",
            10,
            (0.55, 0.85, 0.55),
            bars=((0, 0, 56, 14, 0),),
            discs=((-28, 0, 11), (28, 0, 11)),
            holes=((-28, 0, 5), (28, 0, 5)),
            symmetry=2,
        ),
        PartType(
            "block",
            20,
            (0.98, 0.55, 0.42),
            bars=((-5, 0, 42, 28, 0), (22, -6, 12, 16, 0)),
            holes=((-15, 4, 5), (6, -5, 3)),
        ),
        PartType(
            "nut",
            12,
            (0.9, 0.88, 0.76),
            bars=tuple((0, 0, 32, 32 / 3**0.5, heading) for heading in (0, 60, 120)),
            holes=((0, 0, 9),),
            symmetry=6,
        ),
    )
}


def get_part_type(name: str) -> PartType:
    if name not in PART_TYPES:
        raise InputError(f"the cell's parts are {', '.join(PART_TYPES)}, not {name!r}")
    return PART_TYPES[name]


@dataclass(frozen=True)
class Placement:
    """A part lying on the table, in the robot's frame."""

    part_type: str
    x_mm: float
    y_mm: float
    heading_deg: float
    z_mm: float = 0.0  # the initial height, from which it falls

    @property
    def robot_from_part(self) -> Pose:
        return Pose(self.x_mm, self.y_mm, -self.heading_deg)

    @cached_property
    def convex_polygons(self) -> list[Array]:
        return [self.robot_from_part.apply(polygon) for polygon in get_part_type(self.part_type).convex_polygons]
