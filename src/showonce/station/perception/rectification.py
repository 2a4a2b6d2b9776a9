"""Rectification: the image of an ideal pinhole camera at the same position, with its axis normal to the table.

In that image a part's top face has one shape and one size at every position, whatever the lens and the tilt.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from showonce.calibration import Lens
from showonce.errors import InputError
from showonce.find.part import Part
from showonce.find.part_definition import PartDefinition
from showonce.geometry import Array, Region
from showonce.grasp import Grasp
from showonce.station.perception.raster import compute_clipped_box
from showonce.station.perception.warp import Warp


@dataclass(frozen=True)
class RectificationParameters:
    max_tilt_deg: float = 60.0  # beyond it, the table is foreshortened to under half
    grid_size: int = 9  # points per side that trace the frame's distorted border; odd, so one is the centre
    hull_dilation_px: int = 17  # covers the border's bulge between those points
    fill_stride_px: int = 64  # subsampling for the fill value, which is a median and needs few samples


PARAMETERS = RectificationParameters()


def create_grasp_from_jaws(jaws: Array, width_per_opening: float) -> Grasp:
    (x, y), (dx, dy) = jaws.mean(axis=0).tolist(), (jaws[1] - jaws[0]).tolist()
    opening = math.hypot(dx, dy)
    return Grasp(x, y, math.degrees(math.atan2(-dy, dx)), opening, opening * width_per_opening)


class Rectifier:
    """`normal` is the table's normal in camera coordinates, with either sign."""

    def __init__(self, lens: Lens, normal: Array) -> None:
        self.lens = lens
        self.normal = normal * math.copysign(1, normal[2])
        if self.normal[2] < math.cos(math.radians(PARAMETERS.max_tilt_deg)):
            raise InputError(f"the camera is tilted over {PARAMETERS.max_tilt_deg:g} degrees from the table's normal")
        self.camera_from_rectified: Array = Rotation.align_vectors(self.normal, [0, 0, 1])[0].as_matrix()
        # This focal length preserves the area of a pixel at the frame's centre.
        self.focal_px: float = math.sqrt(lens.fx * lens.fy) * float(self.normal[2]) ** 1.5
        fractions = np.linspace(0, 1, PARAMETERS.grid_size)
        frame_grid = np.dstack(np.meshgrid(fractions, fractions)).reshape(-1, 2) * np.subtract(lens.size, 1)
        grid = self._project_to_plane(frame_grid)
        centre = grid[len(grid) // 2]
        low = np.floor(np.maximum(grid.min(axis=0), centre - lens.size))
        high = np.ceil(np.minimum(grid.max(axis=0), centre + lens.size))
        self.principal_point: Array = -low
        rows = (grid - low).reshape(len(fractions), len(fractions), 2)
        left, top = (max(math.ceil(side.max()), 0) + 1 for side in (rows[:, 0, 0], rows[0, :, 1]))
        right, bottom = np.minimum([rows[:, -1, 0].min(), rows[-1, :, 1].min()], high - low).astype(int).tolist()
        self.valid_region = Region(left, top, right - left - 1, bottom - top - 1)  # entirely inside the frame
        matrix = np.array([[self.focal_px, 0, -low[0]], [0, self.focal_px, -low[1]], [0, 0, 1]])
        self._ray_matrix: Array = self.camera_from_rectified @ np.linalg.inv(matrix)
        size = (high - low + 1).astype(int).tolist()
        self.shape = size[1], size[0]
        sources = cv2.initUndistortRectifyMap(
            lens.matrix, np.array(lens.distortion), self.camera_from_rectified.T, matrix, size, cv2.CV_32FC2
        )[0]
        # Outside the frame a distortion polynomial can be non-monotonic, which would show a part twice.
        hull = cv2.fillConvexPoly(
            np.zeros(self.shape, np.uint8), cv2.convexHull(np.rint(grid - low).astype(np.int32)), 1
        )
        inside = cv2.dilate(hull, np.ones((PARAMETERS.hull_dilation_px,) * 2, np.uint8))
        sources[(inside == 0) & ((sources > 0) & (sources < lens.size)).all(axis=2)] = 0
        self._warp = Warp(sources, (lens.height, lens.width))

    def _project_to_plane(self, pixels: ArrayLike) -> Array:
        rays = self.lens.unproject(pixels) @ self.camera_from_rectified
        points: Array = self.focal_px * rays[..., :2] / np.maximum(rays[..., 2:], 1e-3)
        return points

    def rectify_image(self, frame: Array) -> Array:
        """Outside the frame, its border is replicated."""
        self.lens.check_size(frame.shape)
        return self._warp(frame)

    def rectify_search_image(self, frame: Array, region: Region | None) -> Array:
        """Outside the frame, the fill is its median: a replicated border would elongate a cut part."""
        self.lens.check_size(frame.shape)
        samples = np.sort(frame[:: PARAMETERS.fill_stride_px, :: PARAMETERS.fill_stride_px], axis=None)
        return self._warp(frame, region, int(samples[len(samples) // 2]))

    def rectify_region(self, region: Region) -> Region:
        """Return the box of the rectified image that contains `region` of the frame."""
        corners = region.corners
        border = np.r_[corners, (corners + corners[[1, 2, 3, 0]]) / 2]
        return compute_clipped_box(self.rectify_points(border), 1, self.shape)

    def rectify_points(self, pixels: ArrayLike) -> Array:
        points: Array = self._project_to_plane(pixels) + self.principal_point
        return points

    def unrectify_points(self, points: Array) -> Array:
        return self.lens.project(self.compute_rays(points))

    def compute_rays(self, points: Array) -> Array:
        """Return the direction of each rectified point in the real camera's coordinates."""
        rays: Array = points @ self._ray_matrix[:, :2].T + self._ray_matrix[:, 2]
        return rays

    def rectify_grasp(self, grasp: Grasp) -> Grasp:
        return create_grasp_from_jaws(self.rectify_points(grasp.jaws), grasp.jaw_width / grasp.opening)

    def unrectify_grasp(self, grasp: Grasp) -> Grasp:
        return create_grasp_from_jaws(self.unrectify_points(grasp.jaws), grasp.jaw_width / grasp.opening)

    def rectify_definition(self, part: Part) -> PartDefinition:
        """Transform the definition of a part that was taught on a raw frame to that frame's rectified image."""
        definition = part.definition
        if definition.image.shape[1::-1] != self.lens.size:
            raise InputError(
                f"it was taught on a {definition.image.shape[1]}x{definition.image.shape[0]} image; teach it on a "
                f"whole {self.lens.width}x{self.lens.height} frame from this camera"
            )
        used = np.zeros(definition.image.shape[:2], np.uint8)
        definition.region.crop(used)[:] = definition.used * 255
        used[[0, -1]] = used[:, [0, -1]] = 0  # the warp replicates the border
        rectified_used = self._warp(used) > 127
        if not rectified_used.any():
            raise InputError("its region is outside the rectified image; teach it nearer the frame's centre")
        region = self.rectify_region(definition.region)
        mask = None if definition.used.all() else region.crop(rectified_used)
        grasps = tuple(self.rectify_grasp(grasp) for grasp in part.grasps)
        definition = definition.transform_examples(self.rectify_image, self.rectify_points, region)
        return replace(definition, image=self.rectify_image(definition.image), region=region, mask=mask, grasps=grasps)
