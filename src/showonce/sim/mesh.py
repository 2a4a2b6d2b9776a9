"""A part's visual mesh: a prism with through holes. Contacts use its convex solids."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from scipy.spatial import Delaunay

from showonce.geometry import Array
from showonce.sim.catalogue import PartType, make_rectangle

_PX_PER_MM = 20
_MAX_EDGE_MM = 1.5  # no edge is longer, so that a Delaunay triangulation has them all


def _rasterise_footprint(part_type: PartType) -> tuple[Array, Array]:
    """Return the footprint's mask, and the position of its first pixel in millimetres."""
    corners = np.concatenate(part_type.convex_polygons)
    origin = corners.min(axis=0) - 1
    canvas = np.zeros(np.ceil((corners.max(axis=0) + 1 - origin)[::-1] * _PX_PER_MM).astype(int), np.uint8)
    for bar in part_type.bars:
        cv2.fillConvexPoly(canvas, np.rint((make_rectangle(*bar) - origin) * _PX_PER_MM).astype(np.int32), 1)
    for circles, value in (part_type.discs, 1), (part_type.holes, 0):
        for *centre, radius in circles:
            centre_px = np.rint((centre - origin) * _PX_PER_MM).astype(int).tolist()
            cv2.circle(canvas, centre_px, round(radius * _PX_PER_MM), value, cv2.FILLED)
    return canvas, origin


@cache
def triangulate_part(part_type: PartType) -> Array:
    """Return (n, 3, 3) triangles in millimetres, each anticlockwise seen from outside."""
    canvas, origin = _rasterise_footprint(part_type)
    edges: list[tuple[Array, Array]] = []
    for contour in cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        corners = cv2.approxPolyDP(contour, 1.2, closed=True)[::-1, 0] / _PX_PER_MM + origin
        edges += zip(corners, np.roll(corners, -1, axis=0), strict=True)
    points = np.concatenate([np.linspace(a, b, int(np.hypot(*b - a) / _MAX_EDGE_MM) + 1, False) for a, b in edges])
    triangles = points[Delaunay(points).simplices]
    columns, rows = np.rint((triangles.mean(axis=1) - origin) * _PX_PER_MM).astype(int).T
    triangles = triangles[(canvas[rows, columns] > 0) & (np.linalg.det(triangles[:, 1:] - triangles[:, :1]) > 1e-6)]
    height = part_type.height_mm
    walls = [([*a, 0], [*b, 0], [*b, height]) for a, b in edges] + [
        ([*a, 0], [*b, height], [*a, height]) for a, b in edges
    ]
    return np.concatenate([np.insert(triangles, 2, height, axis=2), np.insert(triangles[:, ::-1], 2, 0, axis=2), walls])
