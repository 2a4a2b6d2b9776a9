"""Teaching: the part's appearance for the network, and its edges for the refiner where it has any."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from showonce.errors import InputError
from showonce.find.edges.template import EdgeTemplate, build_template, make_teach_views
from showonce.find.features.appearance import MIN_SIDE_PX, AppearanceModel, OrientedBox
from showonce.find.features.cell_fit import CellFit, fit_cells
from showonce.find.features.descriptors import DescriptorExtractor
from showonce.find.part_definition import PartDefinition
from showonce.find.report import Report
from showonce.geometry import Array, Pose
from showonce.images import to_bgr8
from showonce.nets.views import ImageSampler

_MIN_CONTRAST = 2.0  # grey levels
_MIN_SYMMETRIC_SIMILARITY = 0.85
_GOLDEN_ANGLE_DEG = 137.5  # only a round part is invariant under this rotation
_TYPICAL_SIGMA_CELLS = 0.4  # of an unrefined match at the default threshold and above


@dataclass(frozen=True, eq=False)
class FeatureTemplate:
    appearance: AppearanceModel
    edge_template: EdgeTemplate | None
    box_from_part: Pose
    report: Report


def build_model(definition: PartDefinition) -> FeatureTemplate:
    region = definition.region
    if min(region.width, region.height) < MIN_SIDE_PX:
        raise InputError(f"the region is {region.width}x{region.height}; each side needs {MIN_SIDE_PX} pixels or more")
    bgr, edge_template = _composite_on_background(definition), _build_edge_template(definition)
    if (
        edge_template is None
        and definition.opacity is None
        and _measure_contrast(region.crop(bgr), definition.used) < _MIN_CONTRAST
    ):
        raise InputError("the region is featureless, so it would match any plain surface; draw it round the part")
    extractor, box = DescriptorExtractor(), OrientedBox.from_definition(definition)
    appearance = AppearanceModel(bgr, box, extractor)
    symmetry, centre = 1, (0.0, 0.0)
    if edge_template is not None and edge_template.report.symmetry != 1:
        # Edges ignore colour and smooth shading, which may break the symmetry.
        if (
            definition.symmetry is None
            and _fit_rotated(appearance, extractor, definition, edge_template.report).similarity
            < _MIN_SYMMETRIC_SIMILARITY
        ):
            edge_template = _build_edge_template(replace(definition, symmetry=1))
        else:
            symmetry, centre = edge_template.report.symmetry, edge_template.report.symmetry_centre
    elif definition.symmetry is not None:
        symmetry = definition.symmetry
        centre = box.image_from_box.x - region.centre[0], box.image_from_box.y - region.centre[1]
    box_from_part = box.image_from_box.inverse() @ Pose(*region.centre)
    return FeatureTemplate(
        appearance, edge_template, box_from_part, _make_report(appearance, edge_template, symmetry, centre)
    )


def _build_edge_template(definition: PartDefinition) -> EdgeTemplate | None:
    try:
        return build_template(definition, make_teach_views(definition))
    except InputError:  # too soft or too small for edges, which is what this method is for
        return None


def _composite_on_background(definition: PartDefinition) -> Array:
    """Return the teach image in BGR, with a cut-out on a contrasting grey."""
    bgr = to_bgr8(definition.image)
    if definition.opacity is None:
        return bgr
    background = 190 if definition.region.crop(bgr)[definition.used].mean() < 150 else 70
    return cv2.blendLinear(bgr, np.full_like(bgr, background), definition.opacity, 1 - definition.opacity)


def _measure_contrast(crop: Array, used: Array) -> float:
    """Return the standard deviation after averaging out noise and removing linear shading."""
    size = tuple(min(max(side // 4, 3), 16) for side in crop.shape[1::-1])
    colours = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    rows, columns = np.nonzero(cv2.resize(used.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.9)
    if not len(rows):
        return math.inf  # a mask this thin has no area over which to be plain
    plane, values = np.c_[rows, columns, np.ones(len(rows))], colours[rows, columns].astype(float)
    return float((values - plane @ np.linalg.lstsq(plane, values)[0]).std(axis=0).max())


def _fit_rotated(
    appearance: AppearanceModel, extractor: DescriptorExtractor, definition: PartDefinition, report: Report
) -> CellFit:
    """Fit the teach image to itself, rotated by one period of the symmetry."""
    pivot = Pose(*definition.region.centre) @ Pose(*report.symmetry_centre)
    rotation = 360 / report.symmetry if report.symmetry else _GOLDEN_ANGLE_DEG
    pose = pivot @ Pose(angle=rotation) @ pivot.inverse() @ appearance.box.image_from_box
    return fit_cells(appearance, appearance.window.describe_image(extractor, ImageSampler(appearance.bgr), pose), pose)


def _make_report(
    appearance: AppearanceModel, edge_template: EdgeTemplate | None, symmetry: int, centre: tuple[float, float]
) -> Report:
    """The precision is that of an unrefined match: the edges of a part whose appearance changes seldom fit."""
    window = appearance.window
    points = (appearance.box.image_from_box @ window.box_from_cells).apply(np.c_[appearance.columns, appearance.rows])
    sigma_px = _TYPICAL_SIGMA_CELLS * window.box_from_centre.scale
    sigma_deg = math.degrees(sigma_px / max(math.sqrt(points.var(axis=0).sum()), sigma_px))
    warnings = []
    if not appearance.box.is_outlined:
        warnings.append(
            "the part does not stand out from a plain background, so the whole region is taken as the part; if the "
            "background will change, give a mask, or teach on a plain table with a margin all round"
        )
    if edge_template is None:
        warnings.append("the region has no usable edges, so no match will be refined")
    else:
        warnings += edge_template.report.warnings
    return Report(points, sigma_px, sigma_deg if symmetry else 0.0, symmetry, centre, tuple(warnings))
