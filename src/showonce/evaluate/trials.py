"""One labelled test case for a finder, independent of its data set."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from showonce.find.part_definition import PartDefinition
from showonce.geometry import Array, Region
from showonce.images import read_image


@dataclass(frozen=True)
class TeachRegion:
    """A part to teach from a region of an image file."""

    image: Path
    region: Region


@dataclass(frozen=True, eq=False)
class Trial:
    """Teach `example`, search `scene`, and transform `rectangle` by each match's pose.

    A rectangle is four corners whose first side gives its direction. `targets` has an (n, 4, 2) array for each instance
    in the scene: the rectangles that would be right for it, such as every labelled grasp or every symmetric pose.
    """

    name: str
    group: str
    example: TeachRegion | PartDefinition
    rectangle: Array  # in the teach image
    scene: Path
    targets: tuple[Array, ...]
    directed: bool = False  # the targets tell one end from the other


def load_definition(example: TeachRegion | PartDefinition) -> PartDefinition:
    if isinstance(example, PartDefinition):
        return example
    return PartDefinition(read_image(example.image), example.region, None, "", "part", ())
