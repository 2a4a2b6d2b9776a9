"""The edge patterns of a part, and the report on them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from showonce.align.edges.solver import IMPORTANCE, NORMAL_X, NORMAL_Y, STRENGTH, X, Y
from showonce.align.pyramid import Pyramid, remove_mosaic
from showonce.errors import InputError
from showonce.find.edges.pattern import build_pattern, compute_top_level
from showonce.find.edges.self_similarity import AlternativePose, analyse_self_similarity, measure_support
from showonce.find.part_definition import PartDefinition
from showonce.find.report import Report
from showonce.geometry import Array, Region, wrap_angle
from showonce.images import to_grey

_WEAK_DIRECTION_RATIO = 0.1  # of the information that the best-constrained direction has
_MIN_DIRECTION_RATIO = 0.002
_CONFUSABLE_COVERAGE = 0.75
_UNSTABLE_IMPORTANCE = 0.4  # the factor for an edge that an example lacks


@dataclass(frozen=True, eq=False)
class EdgeTemplate:
    patterns: Array  # one, or for a cut-out two: on a light table and on a dark one
    centres: Array  # where the region's centre lies from each pattern's origin
    alternatives: tuple[AlternativePose, ...]
    report: Report

    def with_example(self, pyramid: Pyramid, fit: np.void) -> EdgeTemplate:
        """Return a copy in which the edges that are absent from another instance, at `fit`, count for less."""
        patterns, index = self.patterns.copy(), fit["pattern_index"]
        pattern, pose = patterns[index], np.array([fit["best_pose"]])
        octave = math.floor(math.log2(pose["scale"].item()) + 0.5)
        for level in range(min(pattern["top_level"] + 1, len(pyramid.images)) if octave == 0 else 0):
            support = measure_support(pyramid, patterns[index : index + 1], level, np.zeros(1), pose)[0]
            pattern["points"][level, IMPORTANCE, : len(support)] *= np.maximum(support, _UNSTABLE_IMPORTANCE)
        return replace(self, patterns=patterns)


@dataclass(frozen=True, eq=False)
class TeachView:
    """A grey image of the taught region with its surroundings."""

    pyramid: Pyramid
    region: Region  # in that image


def make_teach_views(definition: PartDefinition) -> list[TeachView]:
    """Return one view, or for a cut-out one on a light table and one on a dark table."""
    region = definition.region
    top_level = compute_top_level(math.sqrt(region.width * region.height), math.hypot(region.width, region.height) / 2)
    margin = 4 << top_level
    box = region.expand(margin, definition.image.shape)
    grey, noise = remove_mosaic(to_grey(box.crop(definition.image)))
    images = [grey]
    if definition.opacity is not None:
        opacity, white = box.crop(definition.opacity), np.iinfo(grey.dtype).max
        images = [(grey * opacity + table * (1 - opacity) + 0.5).astype(grey.dtype) for table in (white, 0)]
    # A tight crop is continued outward, or the coarse levels would lose the outline that its border just holds.
    top, left = margin - region.y + box.y, margin - region.x + box.x
    borders = top, region.height + 2 * margin - box.height - top, left, region.width + 2 * margin - box.width - left
    inner = Region(margin, margin, region.width, region.height)
    padded = (cv2.copyMakeBorder(image, *borders, cv2.BORDER_REPLICATE) for image in images)
    return [TeachView(Pyramid(image, top_level, noise), inner) for image in padded]


def build_template(definition: PartDefinition, views: list[TeachView]) -> EdgeTemplate:
    """Raise InputError for a region whose edges cannot fix a pose."""
    results, errors = [], []
    for view in views:
        try:
            patterns = _build_patterns(view, definition)
            results.append((patterns, analyse_self_similarity(view.pyramid, patterns, definition.symmetry)))
        except InputError as error:  # a black cut-out is invisible on a dark table
            errors.append(error)
    if not results:
        raise errors[0]
    patterns, alternatives = np.concatenate([each for each, _ in results]), tuple(results[0][1])
    centres = np.array(views[0].region.centre) - patterns["origin"]
    report = _make_report(patterns[0], definition.region, centres[0], alternatives, views[0].pyramid.gradient_noise[0])
    return EdgeTemplate(patterns, centres, alternatives, report)


def _build_patterns(view: TeachView, definition: PartDefinition) -> Array:
    masks = [np.zeros(view.pyramid.images[0].shape, bool) for _ in range(3)]
    for mask, values in zip(masks, (definition.edge_mask, definition.silhouette, definition.solid), strict=True):
        view.region.crop(mask)[:] = values
    patterns = build_pattern(view.pyramid, *masks)
    information = np.linalg.eigvalsh(_compute_normal_matrix(patterns[0])[:2, :2])
    if information[0] < _MIN_DIRECTION_RATIO * information[1]:
        raise InputError(
            "every edge in the region runs one way, so it could slide along them; include an end or corner"
        )
    return patterns


def _compute_normal_matrix(pattern: np.void, weights: Array | float = 1.0) -> Array:
    """Return the normal matrix of a fit of x, y and the angle in radians."""
    points = pattern["points"][0, :, : pattern["count"][0]].astype(float)
    rows = np.stack([points[NORMAL_X], points[NORMAL_Y], points[NORMAL_X] * points[Y] - points[NORMAL_Y] * points[X]])
    matrix: Array = (rows * weights) @ rows.T
    return matrix


def _make_report(
    pattern: np.void, region: Region, centre: Array, alternatives: tuple[AlternativePose, ...], noise: float
) -> Report:
    points = pattern["points"][0, :, : pattern["count"][0]]
    redundancy = max(1.0, 3.0 * points.shape[1] / pattern["length"][0])
    # An edge of ordinary sharpness is located to about 1.5 times its noise over its gradient, in each image.
    weights = 1 / (redundancy * (0.03**2 + 2 * (1.5 * noise / points[STRENGTH]) ** 2))
    covariance = np.linalg.inv(_compute_normal_matrix(pattern, weights) + 1e-6 * np.eye(3))
    symmetry = int(pattern["symmetry"])
    return Report(
        points[[X, Y]].T - centre + region.centre,
        math.sqrt(covariance[0, 0] + covariance[1, 1]),
        math.degrees(math.sqrt(covariance[2, 2])) if symmetry else 0.0,
        symmetry,
        tuple((pattern["pivot"] - centre).tolist()),
        tuple(_list_warnings(pattern, alternatives)),
    )


def _list_warnings(pattern: np.void, alternatives: tuple[AlternativePose, ...]) -> list[str]:
    warnings = []
    information, directions = np.linalg.eigh(_compute_normal_matrix(pattern)[:2, :2])
    if information[0] < _WEAK_DIRECTION_RATIO * information[1]:
        along = wrap_angle(-math.degrees(math.atan2(directions[1, 0], directions[0, 0])), 180)
        warnings.append(
            f"position is {math.sqrt(information[1] / information[0]):.0f} times less certain along {along:.0f} "
            "degrees, where few edges run across; keep the part's ends in view"
        )
    confusable = [each for each in alternatives if each.coverage > _CONFUSABLE_COVERAGE]
    if rotated := next((each for each in confusable if not each.is_mirrored and abs(each.pose.angle) > 25), None):
        rotation = "a half turn" if abs(rotated.pose.angle) > 177 else f"a rotation of {rotated.pose.angle:.0f} degrees"
        warnings.append(
            f"{rotated.coverage:.0%} of the part looks the same after {rotation}, so a hidden detail can leave the "
            "angle ambiguous; check each match's margin, or state the symmetry if the difference does not matter"
        )
    if mirrored := next((each for each in confusable if each.is_mirrored), None):
        warnings.append(
            f"{mirrored.coverage:.0%} of the part looks the same in a mirror, so an overturned part with its "
            "differences hidden could pass; check each match's margin"
        )
    return warnings
