"""Obstacle detection around a part, from the other detections, the grey levels and depth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from showonce.geometry import Array, Region
from showonce.station.perception.detection import Detection
from showonce.station.perception.observation import DEPTH_PARAMETERS, Observation
from showonce.station.perception.raster import (
    compute_bounding_box,
    compute_clipped_box,
    rasterise_polygons,
    smooth_image,
)
from showonce.station.sections import PickingConfig


@dataclass(frozen=True)
class CollisionParameters:
    noise_floor: float = 0.03  # of the full range: a smaller difference is noise, however dark the table
    min_shadow_brightness: float = 0.3  # of the table's: a darker pixel is an object, not a shadow
    outline_margin_px: int = 3  # covers blur and the outline's own roughness
    min_obstacle_px: int = 6  # fewer differing pixels are noise
    depth_readings_per_outlier: int = 50  # up to one raised depth reading in this many is noise
    median_stride_px: int = 4  # subsampling for the local table brightness, when there is no background image


PARAMETERS = CollisionParameters()


class CollisionChecker:
    def __init__(self, observation: Observation, detections: Sequence[Detection], picking: PickingConfig) -> None:
        self._observation, self._picking = observation, picking
        self._boxes = {detection: compute_bounding_box(detection.outline) for detection in detections}

    def is_blocked(self, detection: Detection, volumes_px: Array, tip_z_mm: float) -> bool:
        """Return whether the tool's swept volumes, in frame pixels, contain anything but the table and the part."""
        hulls = [cv2.convexHull(volume.reshape(-1, 2).astype(np.float32))[:, 0] for volume in volumes_px]
        margin_px = math.ceil(self._compute_shadow_length_px(detection)) + PARAMETERS.outline_margin_px + 1
        box = compute_clipped_box(np.concatenate(hulls), margin_px, self._observation.grey.shape)
        footprint = rasterise_polygons(box, hulls)
        neighbours = self._list_neighbour_outlines(detection, compute_bounding_box(volumes_px))
        if neighbours and (footprint & rasterise_polygons(box, neighbours)).any():
            return True
        return self._contains_obstacle(detection, box, footprint.view(bool), tip_z_mm)

    def is_in_contact(self, detection: Detection) -> bool:
        """Return whether anything is adjacent to the part in the image, and so may lie on it or under it."""
        radius_px = 2 * PARAMETERS.outline_margin_px
        outlines = self._project_body(detection)
        box = compute_clipped_box(np.concatenate(outlines), radius_px + 1, self._observation.grey.shape)
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
        surroundings = cv2.dilate(rasterise_polygons(box, outlines), disc)
        return self._contains_obstacle(detection, box, surroundings.view(bool), self._observation.table_z_mm)

    def _list_neighbour_outlines(self, detection: Detection, box: Region) -> list[Array]:
        return [
            other.outline
            for other, other_box in self._boxes.items()
            if other is not detection and _boxes_overlap(box, other_box)
        ]

    def _contains_obstacle(self, detection: Detection, box: Region, mask: Array, min_z_mm: float) -> bool:
        """Test the pixels of `box` under `mask`, except the part and its shadow. Depth counts above `min_z_mm`."""
        observation, margin_px = self._observation, PARAMETERS.outline_margin_px
        grey, table = smooth_image(box.crop(observation.grey)), self._predict_table(box)
        noise_floor = PARAMETERS.noise_floor * np.iinfo(observation.grey.dtype).max
        differs = mask & (np.abs(grey - table) > np.maximum(self._picking.obstacle_contrast * table, noise_floor))
        if observation.depth_mm is None and np.count_nonzero(differs) < PARAMETERS.min_obstacle_px:
            return False
        body = rasterise_polygons(box, self._project_body(detection))
        distance_px = cv2.distanceTransform(1 - body, cv2.DIST_L2, 3)
        outside_body = mask & (distance_px > margin_px)
        is_shadow = distance_px <= margin_px + self._compute_shadow_length_px(detection)
        is_shadow &= (grey < table) & (grey > PARAMETERS.min_shadow_brightness * table)
        if np.count_nonzero(outside_body & differs & ~is_shadow) >= PARAMETERS.min_obstacle_px:
            return True
        if observation.depth_mm is None:
            return False
        z_mm = observation.measure_z_mm(np.argwhere(outside_body)[:, ::-1] + box[:2])
        raised_count = np.count_nonzero(z_mm > max(min_z_mm, observation.table_z_mm + DEPTH_PARAMETERS.noise_mm))
        return bool(raised_count >= max(PARAMETERS.min_obstacle_px, len(z_mm) / PARAMETERS.depth_readings_per_outlier))

    def _project_body(self, detection: Detection) -> list[Array]:
        """Return the part's outline in frame pixels at its top, at half its height and at the table."""
        observation = self._observation
        top_mm = observation.rectified_to_robot(detection.match.outline, detection.top_z_mm)
        top, base = observation.robot_to_frame(np.array([top_mm, top_mm * (1, 1, 0) + (0, 0, observation.table_z_mm)]))
        return [top, (top + base) / 2, base]

    def _compute_shadow_length_px(self, detection: Detection) -> float:
        table_z_mm = self._observation.table_z_mm
        height_mm = abs(detection.top_z_mm - table_z_mm)
        return self._picking.shadow_reach * height_mm / self._observation.compute_mm_per_px(table_z_mm)

    def _predict_table(self, box: Region) -> Array:
        observation, stride = self._observation, PARAMETERS.median_stride_px
        if observation.foreground is not None:
            return observation.foreground.predict_background(box)
        surroundings = box.expand(max(box.width, box.height), observation.grey.shape)
        return np.asarray(np.median(surroundings.crop(observation.grey)[::stride, ::stride]), np.float32)


def _boxes_overlap(a: Region, b: Region) -> bool:
    return a.x < b.x + b.width and b.x < a.x + a.width and a.y < b.y + b.height and b.y < a.y + a.height
