"""The part's oriented bounding box, which sizes LTM's windows and aligns the template for SRL."""

from __future__ import annotations

import cv2
import numpy as np

from showonce.find.part_definition import PartDefinition
from showonce.geometry import Array, Pose
from showonce.nets.srl import CELL_PX, PART_PX, compute_principal_axis

MIN_SIDE_PX = 5


class OrientedBox:
    """The part's bounding box along its principal axis, in teach image pixels."""

    def __init__(self, definition: PartDefinition) -> None:
        silhouette = definition.silhouette & definition.used
        part_mask = (silhouette if silhouette.any() else definition.used).astype(np.uint8)
        self.angle, self.elongation = compute_principal_axis(part_mask)
        aligned_hull = Pose(angle=-self.angle).apply(cv2.convexHull(cv2.findNonZero(part_mask)).reshape(-1, 2))
        self._centre_in_region = (
            Pose(angle=self.angle).apply((aligned_hull.min(axis=0) + aligned_hull.max(axis=0)) / 2).tolist()
        )
        self.x, self.y = (
            self._centre_in_region[0] + definition.region.x,
            self._centre_in_region[1] + definition.region.y,
        )
        self.length, self.width = np.maximum(np.ptp(aligned_hull, axis=0) + 1, MIN_SIDE_PX).tolist()
        self.zoom: float = PART_PX / max(self.length, self.width)
        self._integral_image = cv2.integral(part_mask)

    def compute_extent(self, rotation: float) -> Array:
        """Return the axis-aligned width and height of the box after `rotation` degrees."""
        extent: Array = np.abs(Pose(angle=self.angle + rotation).matrix[:, :2]) @ (self.length, self.width)
        return extent

    def compute_footprint(
        self, rotation: float, zoom: float, shape: tuple[int, ...], samples_per_cell: int = 1
    ) -> Array:
        """Return a mask of `shape`, centred on the rotated part, that is True within half a cell of the part."""
        cell_px, integral = CELL_PX / zoom, self._integral_image
        offsets = np.indices(shape)[::-1].reshape(2, -1).T - (np.array(shape[::-1]) - 1) / 2
        centres = (
            Pose(self._centre_in_region[0], self._centre_in_region[1], -rotation, cell_px / samples_per_cell).apply(
                offsets
            )
            + 0.5
        )
        bounds = np.clip([centres - cell_px / 2, np.ceil(centres + cell_px / 2)], 0, np.array(integral.shape[::-1]) - 1)
        (x0, y0), (x1, y1) = bounds.astype(int).swapaxes(1, 2)
        is_covered: Array = integral[y1, x1] - integral[y0, x1] - integral[y1, x0] + integral[y0, x0] > 0
        return is_covered.reshape(shape)
