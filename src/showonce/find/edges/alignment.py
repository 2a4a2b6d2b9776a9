"""Iterative alignment of hypotheses by the aligner network, which also discards those that are plainly wrong."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence

import numpy as np

from showonce.find.edges.appearance import Appearance, FrameComparator
from showonce.geometry import Array

_MAX_ITERATIONS = 3
_CONVERGED_CORRECTION = 0.035  # in crop units: the classifier corrects the rest
_DUPLICATE_DISTANCE, _DUPLICATE_ANGLE = 0.08, math.radians(9)  # the distance is a fraction of the part's size
_SAME_OBJECT_DISTANCE = 0.3


def align_hypotheses(
    comparator: FrameComparator,
    appearances: Sequence[Appearance],
    hypotheses: Array,
    scales: tuple[float, float],
    min_logit: float,
    symmetry: int = 1,
) -> Array:
    """Return the distinct hypotheses, aligned within `scales`, whose logit exceeds `min_logit`; best first."""
    box, finished = appearances[0].shape.box, [hypotheses[:0]]
    for iteration in range(_MAX_ITERATIONS):
        if not len(hypotheses):
            break
        comparison = comparator.compare("aligner", appearances, hypotheses)
        hypotheses = box.apply_corrections(hypotheses, comparison.correction)
        scale = np.abs(hypotheses["rotation"])
        hypotheses["rotation"] *= np.clip(scale, *scales) / scale
        hypotheses["logit"] = comparison.same_logit
        is_finished = (np.abs(comparison.correction).max(axis=(1, 2)) < _CONVERGED_CORRECTION) | (
            iteration == _MAX_ITERATIONS - 1
        )
        # A hypothesis that is still far off looks worse than it will.
        is_plausible = comparison.same_logit > min_logit - (iteration == 0)
        finished.append(hypotheses[is_plausible & is_finished])
        hypotheses = hypotheses[is_plausible & ~is_finished]
        hypotheses = hypotheses[select_distinct(hypotheses, box.size, symmetry)]
    hypotheses = np.concatenate(finished)
    return hypotheses[select_distinct(hypotheses, box.size, symmetry)]


def select_distinct(
    hypotheses: Array, size: float, symmetry: int, max_per_object: float = math.inf, logit_range: float = math.inf
) -> list[int]:
    """Return the hypotheses' indices best first, without duplicates and those far behind the best of their object."""
    if len(hypotheses) < 2:
        return list(range(len(hypotheses)))
    kept: list[int] = []
    rows, kept_centres = hypotheses.tolist(), np.empty(len(hypotheses), complex)
    for index in np.argsort(-hypotheses["logit"], kind="stable").tolist():
        centre, rotation, is_mirrored, _, logit = rows[index]
        size_px = size * abs(rotation)
        nearby = [
            rows[kept[k]]
            for k in np.flatnonzero(abs(kept_centres[: len(kept)] - centre) < _SAME_OBJECT_DISTANCE * size_px)
        ]
        is_duplicate = any(
            abs(other[0] - centre) < _DUPLICATE_DISTANCE * size_px
            and other[2] == is_mirrored
            and abs(cmath.phase((rotation / other[1]) ** symmetry)) <= _DUPLICATE_ANGLE * symmetry
            for other in nearby
        )
        if not (is_duplicate or len(nearby) >= max_per_object or (nearby and logit < nearby[0][4] - logit_range)):
            kept_centres[len(kept)] = centre
            kept.append(index)
    return kept
