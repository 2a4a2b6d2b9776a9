"""SIFT and ORB, the grasping paper's baselines, as OpenCV provides them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from showonce.errors import InputError
from showonce.find.part_definition import PartDefinition
from showonce.geometry import Array, Pose
from showonce.images import to_bgr8

BASELINES = ("sift", "orb")


@dataclass(frozen=True)
class _BaselineParameters:
    """Settings of the keypoint baselines."""

    max_distance_ratio: float = 0.8  # Lowe's ratio test
    orb_keypoint_count: int = 5000  # the default of 500 leaves few on a small part
    context_px: int = 48  # ORB detects nothing within 31 px of a border
    min_inliers: int = 6  # three times the two that any similarity fits


_PARAMETERS = _BaselineParameters()


class KeypointFinder:
    """Matches keypoints and fits a similarity by RANSAC. It finds one instance at most.

    The paper fits a homography. A similarity needs half as many points and is what our finders report.
    """

    def __init__(self, name: str, definition: PartDefinition, always_match: bool) -> None:
        self._detector = cv2.SIFT.create() if name == "sift" else cv2.ORB.create(_PARAMETERS.orb_keypoint_count)
        self._matcher = cv2.BFMatcher(self._detector.defaultNorm())
        self._min_inliers = 2 if always_match else _PARAMETERS.min_inliers
        mask = np.zeros(definition.image.shape[:2], np.uint8)
        definition.region.crop(mask)[definition.used] = 255
        context = definition.region.expand(_PARAMETERS.context_px, mask.shape)
        points, self._descriptors = self._detector.detectAndCompute(
            context.crop(to_bgr8(definition.image)), context.crop(mask)
        )
        if len(points) < 2:
            raise InputError(f"{name} finds fewer than two keypoints in the region")
        self._points = np.array([point.pt for point in points]) + context[:2] - definition.region.centre

    def __call__(self, frame: Array) -> list[Pose]:
        if min(frame.shape[:2]) < 8:
            return []
        points, descriptors = self._detector.detectAndCompute(to_bgr8(frame), None)
        if len(points) < 2:
            return []
        nearest = self._matcher.knnMatch(self._descriptors, descriptors, k=2)
        matches = [best for best, second in nearest if best.distance < _PARAMETERS.max_distance_ratio * second.distance]
        if len(matches) < self._min_inliers:
            return []
        taught, observed = (
            self._points[[m.queryIdx for m in matches]],
            np.array([points[m.trainIdx].pt for m in matches]),
        )
        matrix, inliers = cv2.estimateAffinePartial2D(taught, observed)
        if matrix is None or inliers.sum() < self._min_inliers or not np.isfinite(matrix).all():
            return []
        cos, sin, x = matrix[0].tolist()
        return [Pose(x, float(matrix[1, 2]), math.degrees(math.atan2(sin, cos)), math.hypot(cos, sin))]
