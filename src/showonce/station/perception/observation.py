"""One frame with its time and its geometry: conversions between frame, rectified and robot coordinates."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from showonce.calibration import Calibration, rigid
from showonce.geometry import Array, Region
from showonce.station.perception.background import Foreground
from showonce.station.perception.raster import compute_clipped_box, rasterise_polygons
from showonce.station.perception.rectification import Rectifier
from showonce.station.reasons import Reason, StationError
from showonce.station.sections import WorkspaceConfig


@dataclass(frozen=True)
class DepthParameters:
    noise_mm: float = 3.0  # depth cameras do not resolve a smaller step reliably
    max_sample_count: int = 2000  # per part: enough for a median, at a cost that does not grow with its size
    pixels_per_reading: int = 3  # with fewer readings inside an outline, they may all come from holes
    range_quantiles: tuple[float, float] = (0.05, 0.9)  # the lowest and highest surface, without outliers


DEPTH_PARAMETERS = DepthParameters()


def get_table_z_mm(workspace: WorkspaceConfig, calibration: Calibration) -> float:
    for z_mm in workspace.table_z_mm, calibration.table_z_mm:
        if z_mm is not None:
            return z_mm
    remedy = "touch the table with the tool centre, and set that z as workspace.table_z_mm"
    raise StationError(Reason.NOT_CALIBRATED, f"the table's height is unknown; {remedy}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Observation:
    """`image`, `grey` and `depth_mm` are in frame pixels, as captured."""

    time: float  # Unix seconds at the start of the exposure
    image: Array
    grey: Array
    depth_mm: Array | None
    foreground: Foreground | None  # None without a background image
    rectifier: Rectifier
    calibration: Calibration
    robot_from_camera: Array
    table_z_mm: float
    drift_mm: float  # the background's measured shift, which is within calibration.max_shift_mm

    @property
    def camera_position_mm(self) -> Array:
        return self.robot_from_camera[:3, 3]

    def rectified_to_robot(self, points: Array, z_mm: float) -> Array:
        """Intersect the viewing rays of `points` with the plane at `z_mm`."""
        rays, origin = self.rectifier.compute_rays(points) @ self.robot_from_camera[:3, :3].T, self.camera_position_mm
        points_mm: Array = origin + rays * ((z_mm - origin[2]) / rays[..., 2:])
        return points_mm

    def robot_to_frame(self, points_mm: Array) -> Array:
        return self.rectifier.lens.project(self._robot_to_camera(points_mm))

    def robot_to_rectified(self, points_mm: Array) -> Array:
        rectifier = self.rectifier
        rays = self._robot_to_camera(points_mm) @ rectifier.camera_from_rectified
        points: Array = rectifier.principal_point + rectifier.focal_px * rays[..., :2] / rays[..., 2:]
        return points

    def _robot_to_camera(self, points_mm: Array) -> Array:
        points: Array = (points_mm - self.camera_position_mm) @ self.robot_from_camera[:3, :3]
        return points

    def compute_mm_per_px(self, z_mm: float) -> float:
        return abs(float(self.camera_position_mm[2]) - z_mm) / self.rectifier.focal_px

    def contains_box(self, box: Region) -> bool:
        width, height = self.rectifier.lens.size
        return 0 <= box.x <= width - box.width and 0 <= box.y <= height - box.height

    def measure_top_z_mm(self, outline: Array) -> float:
        """Return the z of the face inside `outline`, in frame pixels, from depth; NaN with too few readings."""
        box = compute_clipped_box(outline, 0, self.grey.shape)
        inside = np.argwhere(rasterise_polygons(box, [outline]))[:, ::-1] + box[:2]
        pixels = inside[:: len(inside) // DEPTH_PARAMETERS.max_sample_count + 1]
        heights = self.measure_z_mm(pixels)
        if len(heights) <= len(pixels) / DEPTH_PARAMETERS.pixels_per_reading:
            return math.nan
        # Holes show the table, so only the upper cluster of readings is the part.
        low, high = np.quantile(heights, DEPTH_PARAMETERS.range_quantiles)
        is_one_face = high - low < DEPTH_PARAMETERS.noise_mm
        return float(np.median(heights if is_one_face else heights[heights > (low + high) / 2]))

    def measure_z_mm(self, pixels: Array) -> Array:
        """Return the robot z at those of `pixels` that have a depth reading."""
        assert self.depth_mm is not None
        depths = self.depth_mm[pixels[:, 1], pixels[:, 0]]
        points_in_camera = self.rectifier.lens.unproject(pixels[depths > 0]) * depths[depths > 0, None]
        return rigid.apply(self.robot_from_camera, points_in_camera)[:, 2]
