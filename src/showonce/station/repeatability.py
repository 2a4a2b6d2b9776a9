"""The scatter of picks over frames of a static scene."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from showonce.calibration import rigid
from showonce.errors import InputError, ShowOnceError
from showonce.geometry import Array
from showonce.station.results import SAME_PICK_DISTANCE_MM
from showonce.station.station import Station


@dataclass(frozen=True)
class PickScatter:
    """One pick's deviations from its mean pose. The field names are the columns of `showonce station repeat`."""

    part: str
    x_mm: float
    y_mm: float
    seen: int  # the number of frames in which it was offered
    rms_mm: float
    worst_mm: float
    rms_deg: float
    worst_deg: float


def measure_repeatability(station: Station, frame_count: int, part: int | str | None = None) -> list[PickScatter]:
    """Return the scatter of each pick of the first frame, over `frame_count` frames."""
    if frame_count < 2:
        raise InputError(f"frame_count must be at least 2, not {frame_count}")
    first = station.find(part)
    if not first.picks:
        raise ShowOnceError(f"nothing to measure: {first.detail}")
    picks = [*first.picks, *(pick for _ in range(frame_count - 1) for pick in station.find(part).picks)]
    scatters = []
    for pick in first.picks:
        poses = np.array([other.robot_from_tool for other in picks if other.part == pick.part])
        poses = poses[np.linalg.norm(poses[:, :3, 3] - pick.robot_from_tool[:3, 3], axis=1) < SAME_PICK_DISTANCE_MM]
        mean = rigid.make_transform(
            rigid.project_to_rotation(poses[:, :3, :3].mean(axis=0)), poses[:, :3, 3].mean(axis=0)
        )
        errors_mm = np.linalg.norm(poses[:, :3, 3] - mean[:3, 3], axis=1)
        errors_deg = np.array([rigid.compute_angle_deg(pose, mean) for pose in poses])
        statistics = (*_compute_rms_and_max(errors_mm), *_compute_rms_and_max(errors_deg))
        scatters.append(PickScatter(pick.part, float(mean[0, 3]), float(mean[1, 3]), len(poses), *statistics))
    return scatters


def _compute_rms_and_max(errors: Array) -> tuple[float, float]:
    return float(np.sqrt(np.mean(errors**2))), float(errors.max())
