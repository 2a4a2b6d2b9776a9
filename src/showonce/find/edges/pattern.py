"""Building a pattern: the edge points of one appearance of a part, on every pyramid level."""

from __future__ import annotations

import math
from collections.abc import Iterator

import cv2
import numpy as np

from showonce.align.edges.probe import MAX_POINTS
from showonce.align.edges.solver import STRENGTH, X, Y
from showonce.align.pyramid import MAX_LEVELS, Pyramid
from showonce.errors import InputError
from showonce.find.edges.edge_points import (
    compute_gradients,
    discount_straight_runs,
    extract_edge_points,
    order_by_spread,
    trace_edges,
)
from showonce.find.edges.records import PATTERN_DTYPE
from showonce.find.footprint import build_footprint
from showonce.find.teaching.segmentation import trace_outline
from showonce.geometry import Array

_MIN_POINT_COUNT = 12
_TOP_SIZE_PX = 13.0  # the part at the top level is from this to twice this across
# Coarse edges that are faint relative to the brightness are lost among shadows, so such a part needs more pixels.
_FAINT_CONTRAST, _FAINT_TOP_SIZE_PX = 0.11, 18.0
_MIN_TOP_POINT_COUNT = 20
_MAX_PLAIN_CONTRAST = 0.12  # of the contrast of the strong edges
_PLAIN_SPACING_PX = 3.0  # on their level, so that no edge fits between plain points
_STRAIGHT_RUN_FRACTION = 0.15  # of the part's size
_SPECK_FRACTION = 0.06  # of the part's size


def compute_top_level(size: float, radius: float) -> int:
    """A fine top level is costly, so small parts are searched for at fewer pixels across."""
    return sum(max(size, radius) / 2**level >= min(8 + 1.5 * level, _TOP_SIZE_PX) for level in range(1, MAX_LEVELS))


def build_pattern(pyramid: Pyramid, allowed: Array, silhouette: Array, solid: Array) -> Array:
    """Return an array of one pattern. The masks have the pyramid's size.

    Edges are taught where `allowed` is true. `solid` is `silhouette` without the part's holes.
    """
    patterns = np.zeros(1, PATTERN_DTYPE)
    pattern = patterns[0]
    pattern["symmetry"] = pattern["period_count"] = 1
    gradients = [compute_gradients(image) for image in pyramid.images]
    for level, edges in enumerate(_select_edges(pyramid, gradients, allowed, silhouette)):
        points, length = extract_edge_points(pyramid, level, edges, *gradients[level])
        if level == 0:
            _measure_extent(pattern, points)
        elif not _can_be_top_level(pattern, level, points, pyramid.images[level]):
            break
        _add_level(pattern, level, points, length)
    _add_plain_points(pattern, gradients, solid)
    patterns["footprint"] = build_footprint(trace_outline(silhouette) - pattern["origin"])
    return patterns


def _add_plain_points(pattern: np.void, gradients: list[tuple[Array, Array]], solid: Array) -> None:
    spacing = max(math.sqrt(np.count_nonzero(solid) / MAX_POINTS), 1.0)
    level = min(max(math.ceil(math.log2(spacing / _PLAIN_SPACING_PX)), 0), pattern["top_level"])
    rows, columns = (np.arange(0, side, spacing).astype(int) for side in solid.shape)
    cells = np.ix_(rows >> level, columns >> level)
    nearby_gradient = cv2.dilate(cv2.magnitude(*gradients[level]), np.ones((3, 3)))[cells]
    is_interior = cv2.erode(np.ascontiguousarray(solid[:: 1 << level, :: 1 << level], np.uint8), np.ones((5, 5)))[cells]
    row, column = np.nonzero(is_interior & (nearby_gradient < _MAX_PLAIN_CONTRAST * pattern["contrast"][level]))
    points = (np.c_[columns[column], rows[row]] - pattern["origin"])[:MAX_POINTS]
    pattern["plain_points"][[X, Y], : len(points)] = points.T
    pattern["plain_count"], pattern["plain_level"] = len(points), level


def _select_edges(
    pyramid: Pyramid, gradients: list[tuple[Array, Array]], allowed: Array, silhouette: Array
) -> Iterator[Array]:
    """Each level's edges, without specks and what is masked out."""
    edges, floor = trace_edges(*gradients[0], allowed, pyramid.gradient_noise[0])
    allowed = allowed & ~_find_specks(edges, silhouette)
    yield edges & allowed
    # Coarse edges drift outward and merge, so each is judged by which fine gradients it is made of.
    strong = np.maximum(cv2.magnitude(*gradients[0]) - np.float32(floor / 2), 0)
    selected = strong * allowed
    for level in range(1, len(gradients)):
        strong, selected, allowed = cv2.pyrDown(strong), cv2.pyrDown(selected), allowed[::2, ::2]
        nearby_strong, nearby_selected = cv2.blur(strong, (3, 3)), cv2.blur(selected, (3, 3))
        is_allowed = np.where(nearby_strong > floor / 50, nearby_selected > 0.7 * nearby_strong, allowed)
        # A camera's noise is not white, so the coarse levels keep more of it than the pyramid predicts.
        yield trace_edges(*gradients[level], is_allowed, pyramid.gradient_noise[level] * 1.5**level)[0]


def _can_be_top_level(pattern: np.void, level: int, points: Array, image: Array) -> bool:
    if level > compute_top_level(pattern["size"], pattern["radius"]) or points.shape[1] < _MIN_TOP_POINT_COUNT:
        return False
    faint = np.median(points[STRENGTH]) < _FAINT_CONTRAST * image.mean()
    return not (faint and level > 2 and pattern["size"] < _FAINT_TOP_SIZE_PX * 2**level)


def _add_level(pattern: np.void, level: int, points: Array, length: float) -> None:
    points[[X, Y]] -= pattern["origin"][:, None]
    points = np.ascontiguousarray(
        order_by_spread(points, pattern["radius"], MAX_POINTS if level < 2 else MAX_POINTS // 4)
    )
    pixel, count = 2.0**level, points.shape[1]
    discount_straight_runs(
        points, length * pixel / count, pixel, max(_STRAIGHT_RUN_FRACTION * pattern["size"], 4 * pixel)
    )
    pattern["points"][level, :, :count] = points
    pattern["count"][level], pattern["length"][level], pattern["top_level"] = count, length, level
    pattern["contrast"][level] = np.quantile(points[STRENGTH], 0.8)


def _find_specks(edges: Array, silhouette: Array) -> Array:
    """Return the mask round short edges that lie apart from the part, such as dust on the table."""
    joined = cv2.dilate(edges, np.ones((3, 3)))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
    extent = np.maximum(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT])
    on_part = np.bincount(labels[silhouette & (edges > 0)], minlength=count) > 0
    speck = ~on_part & (extent < max(_SPECK_FRACTION * extent[1:].max(initial=0), 8))
    speck[0] = False
    return cv2.dilate(speck[labels.astype(int)].astype(np.uint8), np.ones((5, 5))) > 0


def _measure_extent(pattern: np.void, points: Array) -> None:
    if points.shape[1] < _MIN_POINT_COUNT:
        raise InputError(
            f"the region is featureless: {points.shape[1]} edge points stand out from the image's noise, and "
            f"{_MIN_POINT_COUNT} are needed; draw it round the part with a small margin, or improve the light or focus"
        )
    positions = np.ascontiguousarray(points[[X, Y]].T)
    centre, sides, angle_deg = cv2.minAreaRect(positions)
    pattern["axis"] = math.radians(angle_deg)
    pattern["origin"], pattern["width"] = centre, max(min(sides), 1.0)
    pattern["size"] = math.sqrt(max(sides) * pattern["width"])
    pattern["radius"] = np.linalg.norm(positions - centre, axis=1).max()
