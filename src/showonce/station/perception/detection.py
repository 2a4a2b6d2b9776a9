"""Detecting a recipe's parts in an observation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from showonce.find.confusion import select_confusable_parts
from showonce.find.finder import Finder
from showonce.find.match import Match
from showonce.find.part import Part
from showonce.find.part_definition import PartDefinition
from showonce.find.verification.suppression import suppress_overlaps
from showonce.geometry import Array, Region
from showonce.images import to_grey
from showonce.station.perception.observation import Observation
from showonce.station.perception.rectification import Rectifier
from showonce.station.perception.side_walls import SideWallFilter, create_side_wall_filter
from showonce.station.sections import PartConfig, PickingConfig
from showonce.storage import map_read_errors


@dataclass(frozen=True, eq=False)
class LoadedPart:
    number: int  # from 1, in the recipe's order
    config: PartConfig
    original: Part  # as taught, on a raw frame
    rectified: Part
    wall_filter: SideWallFilter | None


@dataclass(frozen=True, eq=False)
class Detection:
    """A match, with its outline in the frame and its height."""

    part: LoadedPart
    match: Match  # in rectified pixels
    outline: Array  # in frame pixels
    top_z_mm: float  # NaN where a depth camera has too few readings

    @property
    def name(self) -> str:
        return self.match.name

    @property
    def has_height(self) -> bool:
        return not math.isnan(self.top_z_mm)


class _SearchGroup(NamedTuple):
    """Parts with the same search settings, which share one finder."""

    wall_filter: SideWallFilter | None
    finder: Finder


class PartDetector:
    """`camera_height_mm` is a fixed camera's height above the table, or None where that is unknown."""

    def __init__(self, configs: Sequence[PartConfig], rectifier: Rectifier, camera_height_mm: float | None) -> None:
        self.rectifier, self._camera_height_mm = rectifier, camera_height_mm
        self.parts = [self._load_part(number, config) for number, config in enumerate(configs, 1)]
        self._parts_by_name = {part.config.label: part for part in self.parts}
        self._groups: dict[str | None, list[_SearchGroup]] = {
            name: _create_search_groups([part, *self._select_competitors(part)])
            for name, part in self._parts_by_name.items()
        }
        self._groups[None] = _create_search_groups(self.parts)

    def needs_colour(self, part_name: str | None) -> bool:
        return any(part.needs_colour for group in self._groups[part_name] for part in group.finder.parts)

    def detect_parts(
        self, observation: Observation, part_name: str | None, picking: PickingConfig, box: Region | None
    ) -> list[Detection]:
        """Detect that part and those confusable with it, or every part if `part_name` is None. Best first.

        `box` restricts the search, in frame pixels.
        """
        image = observation.image if self.needs_colour(part_name) else observation.grey
        foreground, detections = observation.foreground, []
        for match in self._find_matches(image, part_name, picking.deadline_s, box):
            part, outline = self._parts_by_name[match.name], self.rectifier.unrectify_points(match.outline)
            if match.coverage < picking.min_coverage and foreground and foreground.is_background(outline):
                continue  # a weak match on the table itself, which would turn every "none" into "refused"
            if observation.depth_mm is None:
                top_z_mm = observation.table_z_mm + part.config.height_mm
            else:
                top_z_mm = observation.measure_top_z_mm(outline)
            detections.append(Detection(part, match, outline, top_z_mm))
        return detections

    def warm_up(self) -> None:
        """Search once for each part, which compiles every kernel that a request uses."""
        for name, part in self._parts_by_name.items():
            image = part.original.image
            self._find_matches(image if self.needs_colour(name) else to_grey(image), name, None, None)

    def _find_matches(
        self, image: Array, part_name: str | None, deadline_s: float | None, box: Region | None
    ) -> list[Match]:
        region = box and self.rectifier.rectify_region(box)
        rectified, groups = self.rectifier.rectify_search_image(image, region), self._groups[part_name]
        nadir, matches = self.rectifier.principal_point - (region[:2] if region else 0), []
        for wall_filter, finder in groups:
            filtered = wall_filter.remove_walls(to_grey(rectified), nadir) if wall_filter else rectified
            matches += finder.find(filtered, deadline_s=deadline_s)
        if len(groups) > 1:
            matches = suppress_overlaps(matches, groups[0].finder.settings.max_overlap)
        return [replace(match, x=match.x + region.x, y=match.y + region.y) for match in matches] if region else matches

    def _load_part(self, number: int, config: PartConfig) -> LoadedPart:
        original, nadir = Part.load(config.file), self.rectifier.principal_point
        with map_read_errors(config.file, "part"):
            definition = replace(self.rectifier.rectify_definition(original), name=config.label)
            if wall_filter := self._create_wall_filter(original, definition, config):
                definition = definition.map_images(lambda image: wall_filter.remove_walls(to_grey(image), nadir))
            return LoadedPart(number, config, original, Part(definition), wall_filter)

    def _create_wall_filter(
        self, original: Part, definition: PartDefinition, config: PartConfig
    ) -> SideWallFilter | None:
        if self._camera_height_mm is None or not definition.is_rigid:
            return None
        nadir = self.rectifier.principal_point
        max_radius_px = math.hypot(*np.maximum(nadir, self.rectifier.shape[::-1] - nadir))
        grey = definition.region.crop(to_grey(self.rectifier.rectify_image(original.image)))
        base_scale = 1 - config.height_mm / self._camera_height_mm
        return create_side_wall_filter(grey, definition.silhouette, base_scale, max_radius_px, config.dark_walls)

    def _select_competitors(self, part: LoadedPart) -> list[LoadedPart]:
        """Return the parts that could be mistaken for `part`. Searching for the others too would only cost time."""
        others = [other for other in self.parts if other is not part]
        if not others:
            return []
        confusable = select_confusable_parts(part.rectified, [other.rectified for other in others], part.config.scale)
        return [other for other in others if other.rectified in confusable]


def _create_search_groups(parts: Sequence[LoadedPart]) -> list[_SearchGroup]:
    groups: dict[tuple[Any, ...], list[Part]] = {}
    for part in parts:
        key = part.wall_filter, part.config.angle_deg, part.config.scale, part.config.min_score
        groups.setdefault(key, []).append(part.rectified)
    return [_SearchGroup(wall_filter, Finder(members, *search)) for (wall_filter, *search), members in groups.items()]
