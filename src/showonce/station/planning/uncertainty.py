"""The error bar of a pick."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from showonce.station.grippers.base import ToolPose
from showonce.station.perception.detection import Detection
from showonce.station.perception.observation import Observation


@dataclass(frozen=True)
class UncertaintyParameters:
    sigma_factor: float = 3.0  # three standard deviations contain 99.7% of a match's errors along one axis
    calibration_rms_factor: float = 2.0  # twice a radial RMS contains 98% of errors
    max_wall_bias_px: float = 0.3  # a visible side wall biases the adjacent edge, which no fit's residuals show


PARAMETERS = UncertaintyParameters()


class ErrorBar(NamedTuple):
    position_mm: float
    angle_deg: float


def estimate_error_bar(observation: Observation, detection: Detection, pose: ToolPose) -> ErrorBar:
    """Return the root sum of squares of the match, calibration, height and side wall errors, plus the drift."""
    match, config, camera_mm = detection.match, detection.part.config, observation.camera_position_mm
    mm_per_px = observation.compute_mm_per_px(detection.top_z_mm)
    is_round = match.geometry.symmetry == 0  # then every angle is equally valid
    point = match.pose.apply(match.geometry.symmetry_centre) if is_round else pose.grasp_centre
    (xx, xy), (_, yy) = match.covariance_at(*point)
    major_sigma_mm = math.sqrt(max((xx + yy) / 2 + math.hypot((xx - yy) / 2, xy), 0)) * mm_per_px
    ray_slope = math.dist(pose.robot_from_tool[:2, 3], camera_mm[:2]) / abs(camera_mm[2] - detection.top_z_mm)
    position_mm = math.hypot(
        PARAMETERS.sigma_factor * major_sigma_mm,
        PARAMETERS.calibration_rms_factor * observation.calibration.error_mm,
        ray_slope * config.height_tolerance_mm,
        min(ray_slope * config.height_mm / 2, PARAMETERS.max_wall_bias_px * mm_per_px),
    )
    angle_deg = 0.0 if is_round else PARAMETERS.sigma_factor * match.sigma_angle
    return ErrorBar(position_mm + observation.drift_mm, angle_deg)
