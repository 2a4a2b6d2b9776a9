"""A rigid part's model: its edges, its appearances for the networks, and its colours."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from showonce.align.pyramid import Pyramid
from showonce.align.sampling import make_pyramid
from showonce.find.config import SearchConfig, SearchRequest
from showonce.find.edges.appearance import Appearance, PartShape
from showonce.find.edges.discriminant import RejectDiscriminant
from showonce.find.edges.edge_search import EdgeMatch, EdgeSearch
from showonce.find.edges.hypotheses import OrientedBox
from showonce.find.edges.rotation_search import RotationSearch
from showonce.find.edges.template import EdgeTemplate, build_template, make_teach_views
from showonce.find.match import PartGeometry
from showonce.find.part_definition import Example, PartDefinition
from showonce.find.report import Report
from showonce.find.teaching.segmentation import trace_outline
from showonce.find.verification.colour import ColourModel, has_colour
from showonce.geometry import Pose, Region
from showonce.images import to_grey
from showonce.nets.verifier_geometry import CLASSIFIER_PX


@dataclass(frozen=True, eq=False)
class RigidModel:
    template: EdgeTemplate
    shape: PartShape
    appearances: tuple[Appearance, ...]
    colour: ColourModel | None
    rejects: tuple[Appearance, ...] = ()

    @property
    def report(self) -> Report:
        return self.template.report

    @cached_property
    def rotation_search(self) -> RotationSearch | None:
        return RotationSearch(self.appearances) if self.report.symmetry and self.shape.is_nearly_round else None

    @cached_property
    def discriminants(self) -> list[RejectDiscriminant]:
        crops = [appearance.sample_crop(CLASSIFIER_PX)[0] for appearance in self.appearances]
        return [RejectDiscriminant(crops, *reject.sample_crop(CLASSIFIER_PX)) for reject in self.rejects]

    def crop_example(self, example: Example) -> tuple[Pyramid, Pose, Pose]:
        """Return a pyramid of the example's surroundings, the pose in it, and the pose of that crop in the image."""
        pose, box = example.pose, self.shape.box
        (height, width), step_px = example.image.shape[:2], 2 * self.shape.locator_step_px * pose.scale
        centre = Region(min(max(round(pose.x), 0), width - 1), min(max(round(pose.y), 0), height - 1), 1, 1)
        crop = centre.expand(round(pose.scale * (abs(box.centre) + 3 * box.half_length)), (height, width))
        pyramid = make_pyramid(
            to_grey(crop.crop(example.image)), max(step_px, 2 ** self.template.patterns["top_level"].max())
        )
        return pyramid, Pose(-crop.x, -crop.y) @ pose, Pose(crop.x, crop.y)

    def fit_edges(self, pyramid: Pyramid, pose: Pose) -> tuple[np.void, EdgeMatch]:
        """Return the edge fit that starts from `pose`, as a record and as a match."""
        geometry = PartGeometry("", "edges", np.zeros((1, 2)), ())
        search = EdgeSearch([(self.template, geometry)], SearchConfig(scale=(pose.scale / 1.05, pose.scale * 1.05)))
        fits = search.refine_poses(search.make_refiner(pyramid, SearchRequest()), 0, [(pose, False, False)])
        return fits[0], search.make_matches(fits)[0]

    def with_example(self, example: Example) -> RigidModel:
        pyramid, pose, _ = self.crop_example(example)
        fit, _ = self.fit_edges(pyramid, pose)
        return replace(
            self,
            template=self.template.with_example(pyramid, fit),
            appearances=(*self.appearances, Appearance(self.shape, pyramid, pose)),
            colour=self.colour and self.colour.with_example(example.image, example.pose.matrix),
        )

    def with_reject(self, example: Example) -> RigidModel:
        # The networks see no colour, so to them a reject of another colour would be the part itself.
        if (
            self.colour
            and has_colour(example.image)
            and self.colour.find_mismatches(example.image, example.pose.matrix[None])[0]
        ):
            return self
        return replace(self, rejects=(*self.rejects, Appearance(self.shape, *self.crop_example(example)[:2])))


def build_model(definition: PartDefinition) -> RigidModel:
    region, views = definition.region, make_teach_views(definition)
    template = build_template(definition, views)
    outline = trace_outline(definition.silhouette) - (np.array(region[2:]) - 1) / 2
    shape = PartShape(OrientedBox.from_outline(outline), definition.solid.astype(np.uint8) * np.uint8(255))
    appearances = tuple(Appearance(shape, view.pyramid, Pose(*view.region.centre)) for view in views)
    model = RigidModel(
        template, shape, appearances, ColourModel.from_image(definition.image, definition.solid, region.centre)
    )
    for example in definition.examples:
        model = model.with_example(example)
    for example in definition.rejects:
        model = model.with_reject(example)
    return model
