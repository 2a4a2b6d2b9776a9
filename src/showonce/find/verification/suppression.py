"""Which parts overlap in a frame, and by how much."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from showonce.align.records import concatenate_records
from showonce.find.footprint import Affine, insert_item, list_nearby_items, make_grid, measure_overlap
from showonce.find.match import Match, PartGeometry
from showonce.geometry import Array
from showonce.kernels import kernel, nonallocating_helper


class Overlap(NamedTuple):
    other_index: int
    fraction: float  # of this part's area that lies on the other
    other_fraction: float  # of the other's area that lies on this one


def find_overlaps(
    geometries: Sequence[PartGeometry], matrices: Sequence[Affine] | Array, first_row: int = 0
) -> list[list[Overlap]]:
    """Return, for each part placed by its matrix, the others that it overlaps, in the order given.

    With a `first_row`, only the overlaps between the parts before it and the parts from it on are measured.
    """
    overlaps: list[list[Overlap]] = [[] for _ in geometries]
    if len(geometries) < 2:
        return overlaps
    indices = {geometry: index for index, geometry in enumerate(dict.fromkeys(geometries))}
    footprints = concatenate_records([geometry.footprint for geometry in indices])
    footprint_indices = np.array([indices[geometry] for geometry in geometries])
    radii = np.array([geometry.radius for geometry in indices])
    pairs = _measure_pairs(footprints, radii, footprint_indices, np.array(matrices, float).reshape(-1, 6), first_row)
    for later, earlier, fraction, other_fraction in sorted(pairs):
        overlaps[later].append(Overlap(earlier, fraction, other_fraction))
        overlaps[earlier].append(Overlap(later, other_fraction, fraction))
    return overlaps


def suppress_overlaps(matches: Sequence[Match], max_overlap: float) -> list[Match]:
    """Merge the matches of several finders: return, best first, those that no better one overlaps."""
    ranked = sorted(matches, key=lambda match: -match.score)
    overlaps = find_overlaps([match.geometry for match in ranked], np.array([match.pose.matrix for match in ranked]))
    kept: set[int] = set()
    for index, others in enumerate(overlaps):
        if not any(each.other_index in kept and max(each[1:]) > max_overlap for each in others):
            kept.add(index)
    return [ranked[index] for index in sorted(kept)]


@nonallocating_helper
def _get_affine(row: Array) -> Affine:
    return row[0], row[1], row[2], row[3], row[4], row[5]


@kernel
def _measure_pairs(
    footprints: Array, radii: Array, indices: Array, matrices: Array, first_row: int
) -> list[tuple[int, int, float, float]]:
    scaled_radii, width, height, max_radius = np.empty(len(indices)), 0.0, 0.0, 0.0
    for i, matrix in enumerate(matrices):
        scaled_radii[i] = radii[indices[i]] * np.hypot(matrix[0], matrix[3])
        width, height, max_radius = max(width, matrix[2]), max(height, matrix[5]), max(max_radius, scaled_radii[i])
    grid, nearby, pairs = make_grid(width, height, 2 * max_radius, len(indices)), np.empty(len(indices), np.int32), []
    for i, matrix in enumerate(matrices):
        for j in nearby[: list_nearby_items(grid, matrix[2], matrix[5], nearby) if i >= first_row else 0]:
            if np.hypot(matrix[2] - matrices[j, 2], matrix[5] - matrices[j, 5]) < scaled_radii[i] + scaled_radii[j]:
                first, second = footprints[indices[i]], footprints[indices[j]]
                fraction = measure_overlap(first, _get_affine(matrix), second, _get_affine(matrices[j]))
                other_fraction = measure_overlap(second, _get_affine(matrices[j]), first, _get_affine(matrix))
                if fraction > 0 or other_fraction > 0:
                    pairs.append((i, int(j), fraction, other_fraction))
        if first_row == 0 or i < first_row:
            insert_item(grid, i, matrix[2], matrix[5])
    return pairs
