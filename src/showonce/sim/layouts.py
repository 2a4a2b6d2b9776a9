"""Random layouts of parts on the table."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.sim.catalogue import PART_TYPES, Placement
from showonce.sim.world import COPY_COUNT, TABLE_X_MM, TABLE_Y_MM

MAX_PART_COUNT = COPY_COUNT * len(PART_TYPES)
_GAP_MM = 1.0
_MAX_ATTEMPT_COUNT = 2000


def sample_part_types(random: np.random.Generator, count: int) -> list[str]:
    if not 0 <= count <= MAX_PART_COUNT:
        raise InputError(f"the table holds from 0 to {MAX_PART_COUNT} parts, not {count}")
    return [str(part_type) for part_type in random.permutation(list(PART_TYPES) * COPY_COUNT)[:count]]


def generate_scattered_layout(
    random: np.random.Generator,
    part_types: Sequence[str],
    compute_clearance_polygons: Callable[[Placement], list[Array]],
    clear_count: int,
) -> list[Placement]:
    """Return non-overlapping placements on the table. The first `clear_count` keep their clearance free too."""
    placements: list[Placement] = []
    bodies: list[Array] = []
    clearances: list[Array] = []
    low, high = np.transpose([TABLE_X_MM, TABLE_Y_MM])
    for index, part_type in enumerate(part_types):
        for _ in range(_MAX_ATTEMPT_COUNT):
            placement = Placement(part_type, *random.uniform([*low, -180], [*high, 180]).tolist())
            corners = np.concatenate(placement.convex_polygons)
            clearance = compute_clearance_polygons(placement) if index < clear_count else []
            is_on_table = (corners >= low).all() and (corners <= high).all()
            if (
                is_on_table
                and not _polygons_intersect(placement.convex_polygons, bodies + clearances)
                and not _polygons_intersect(clearance, bodies)
            ):
                break
        else:
            raise InputError(f"{len(part_types)} parts did not fit on the table; ask for fewer")
        placements.append(placement)
        bodies += [_expand_polygon(polygon) for polygon in placement.convex_polygons]
        clearances += clearance
    return placements


def generate_heap_layout(random: np.random.Generator, part_types: Sequence[str]) -> list[Placement]:
    """Return placements above the centre of the table, at increasing heights, from which the parts fall."""
    low, high = np.transpose([TABLE_X_MM, TABLE_Y_MM]) + np.outer((1, -1), (70, 90))
    layer_height_mm = max(part_type.height_mm for part_type in PART_TYPES.values()) + 2
    poses = random.uniform([*low, -180], [*high, 180], (len(part_types), 3)).tolist()
    return [
        Placement(part_type, x, y, heading_deg, index * layer_height_mm)
        for index, (part_type, (x, y, heading_deg)) in enumerate(zip(part_types, poses, strict=True))
    ]


def _expand_polygon(polygon: Array) -> Array:
    offset_corners = polygon[:, None] + _GAP_MM * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])
    return np.reshape(cv2.convexHull(offset_corners.reshape(-1, 2).astype(np.float32)), (-1, 2))


def _polygons_intersect(first: Sequence[Array], second: Sequence[Array]) -> bool:
    return any(cv2.intersectConvexConvex(np.float32(a), np.float32(b))[0] > 0 for a in first for b in second)  # type: ignore[call-overload]
