"""The records that the edge kernels share. Lengths are level-0 pixels and angles radians, unless named otherwise."""

from __future__ import annotations

import math
from typing import Annotated

from showonce.align.edges.probe import MAX_POINTS
from showonce.align.edges.solver import POINT_ROWS, EdgePose
from showonce.align.pyramid import MAX_LEVELS
from showonce.align.records import Record, make_dtype
from showonce.find.footprint import Footprint
from showonce.geometry import Array
from showonce.kernels import nonallocating_helper

DISCRIMINATIVE_POINT_COUNT = 48


class Pattern(Record):
    """The edges of one appearance of a part, measured from `origin`."""

    points: Annotated[Array, "f4", (MAX_LEVELS, POINT_ROWS, MAX_POINTS)]
    count: Annotated[Array, "i8", MAX_LEVELS]
    length: Annotated[Array, "f8", MAX_LEVELS]  # of all the edges, in level pixels
    contrast: Annotated[Array, "f8", MAX_LEVELS]  # the gradient of a strong edge
    top_level: int
    origin: Annotated[Array, "f8", 2]  # in the pixels of the image that it was made from
    radius: float
    axis: float  # the direction of a side of the smallest rectangle round the edges, from x toward y
    width: float  # the shorter side of the smallest rectangle round the edges
    size: float  # the square root of that rectangle's area
    footprint: Footprint
    plain_points: Annotated[Array, "f4", (POINT_ROWS, MAX_POINTS)]  # on the part, away from every edge
    plain_count: int
    plain_level: int
    # A nearly round part is tried at `rotation_count` angles, on the points that tell those apart.
    rotation_count: int
    rotation_level: int
    pivot: Annotated[Array, "f8", 2]
    discriminative_points: Annotated[Array, "f4", (POINT_ROWS, DISCRIMINATIVE_POINT_COUNT)]
    symmetry: int  # the number of rotations that are equivalent for the user; 0 for all
    period_count: int  # how many of those also look exactly alike, and so need no search


class Proposal(Record):
    """A peak of the coarse search."""

    score: float
    x: float
    y: float
    angle: float
    scale: float
    handedness: float
    polarity: float
    pattern_index: int
    level: int


class EdgeFit(Record):
    """A candidate during and after its refinement down the pyramid."""

    pose: EdgePose
    best_pose: EdgePose
    covariance: Annotated[Array, "f8", (4, 4)]  # of `best_pose`
    coverages: Annotated[Array, "f8", MAX_LEVELS]
    pattern_index: int
    first_level: int
    next_level: int  # -1 once it has gone as far as the frame supports
    score_level: int
    coarse_score: float
    score: float  # from 0 to 1: the best level's coverage, relative to what that many pixels need
    margin: float  # over the second-best angle of a nearly round part
    residual_px: float  # of `best_pose`
    is_tight: bool  # many of its finest edges fit as only unchanged ones do
    keeps_angle: bool  # the start's angle is known, so other rotations are not tried
    clutter: float
    missing_count: int  # taught edge points that are absent
    extra_count: int  # plain points at which the frame has an edge
    is_longer: bool  # its sides continue past a missing end
    lacks_detail: bool  # a whole pin, hole or tip is absent from an otherwise unchanged part, at `missing_centre`
    missing_centre: Annotated[Array, "f8", 2]  # in the frame
    extra_centre: Annotated[Array, "f8", 2]


class RefinementLimits(Record):
    angles: Annotated[Array, "f8", 2]
    scales: Annotated[Array, "f8", 2]
    gate_factor: float  # multiplies the coverage that a fit needs to continue
    max_overlap: float


PATTERN_DTYPE, PROPOSAL_DTYPE = make_dtype(Pattern), make_dtype(Proposal)
FIT_DTYPE, LIMITS_DTYPE = make_dtype(EdgeFit), make_dtype(RefinementLimits)


@nonallocating_helper
def get_pattern_level(pattern: Pattern, pose: EdgePose, level: int) -> int:
    """Return the pattern's level that has the resolution of this level of the frame."""
    return int(min(max(level - math.floor(math.log2(pose.scale) + 0.5), 0), pattern.top_level))


@nonallocating_helper
def compute_angle_distance(first: float, second: float, period: float) -> float:
    return abs((first - second + period / 2) % period - period / 2)
