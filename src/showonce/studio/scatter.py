"""The scatter of matches over frames of a static scene."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from showonce.find.match import Match
from showonce.geometry import wrap_angle

_MAX_DISTANCE_FRACTION = 0.25  # of the part's radius


class MatchScatter(BaseModel):
    """The deviations of one match in the first frame from its mean pose."""

    name: str
    x: float
    y: float
    seen: int = Field(description="The number of frames in which it was found at that position.")
    rms_px: float
    worst_px: float
    rms_deg: float
    worst_deg: float
    rms_mm: float | None = Field(default=None, description="On the table, if a table calibration was named.")
    offsets_px: list[tuple[float, float]]


def compute_scatters(frames: Sequence[Sequence[Match]]) -> list[MatchScatter]:
    return [_compute_scatter(first, frames) for first in frames[0]]


def _compute_scatter(first: Match, frames: Sequence[Sequence[Match]]) -> MatchScatter:
    def measure_distance(match: Match) -> float:
        return math.hypot(match.x - first.x, match.y - first.y) if match.geometry is first.geometry else math.inf

    max_distance = _MAX_DISTANCE_FRACTION * first.scale * np.abs(first.geometry.outline).max()
    seen = [
        match
        for frame in frames
        if frame and measure_distance(match := min(frame, key=measure_distance)) <= max_distance
    ]
    positions = np.array([(match.x, match.y) for match in seen])
    offsets = positions - positions.mean(axis=0)
    symmetry = first.geometry.symmetry
    angles = np.array([wrap_angle(match.angle - first.angle, 360 / symmetry) if symmetry else 0.0 for match in seen])
    errors_px, errors_deg = np.hypot(*offsets.T), np.abs(angles - angles.mean())
    return MatchScatter(
        name=first.name,
        x=positions[:, 0].mean(),
        y=positions[:, 1].mean(),
        seen=len(seen),
        rms_px=np.sqrt(np.mean(errors_px**2)),
        worst_px=errors_px.max(),
        rms_deg=np.sqrt(np.mean(errors_deg**2)),
        worst_deg=errors_deg.max(),
        offsets_px=offsets.tolist(),
    )
