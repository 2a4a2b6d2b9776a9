"""The fallback of the coarse search, for texture that is too fine or too sparse to show in a thumbnail."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from showonce.align.dense.pyramid import ImagePyramid
from showonce.geometry import Array, Pose


@dataclass(frozen=True)
class _KeypointParameters:
    """Limits of the keypoint search."""

    max_size_px: int = 720  # the square root of the described area: bounds SIFT's time
    max_keypoints: int = 1500  # bounds the brute-force matching
    min_matches: int = 4  # twice the two that determine a similarity


_PARAMETERS = _KeypointParameters()


class Keypoints(NamedTuple):
    positions: Array  # in the image's pixels
    descriptors: Array
    unit: int  # pixels of the image to one of the level described


def detect_keypoints(pyramid: ImagePyramid) -> Keypoints:
    level = min(max(math.ceil(math.log2(pyramid.size / _PARAMETERS.max_size_px)), 0), pyramid.top_level)
    pixels, ignored = pyramid[level]
    stretched = cv2.normalize(pixels, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    mask = (ignored == 0).view(np.uint8) if ignored.size else None
    points, descriptors = cv2.SIFT.create(_PARAMETERS.max_keypoints, contrastThreshold=0.01).detectAndCompute(
        stretched, mask
    )
    positions = np.array([point.pt for point in points], np.float32).reshape(-1, 2)
    return Keypoints(positions * 2**level, descriptors, 2**level)


def propose_from_keypoints(base: Keypoints, new: Keypoints, count: int) -> list[Pose]:
    """Return up to `count` poses by sequential RANSAC, removing each pose's inliers."""
    if min(len(base.positions), len(new.positions)) < _PARAMETERS.min_matches:
        return []
    neighbours = cv2.BFMatcher().knnMatch(new.descriptors, base.descriptors, 2)
    pairs = np.array([(a.trainIdx, a.queryIdx) for a, b in neighbours if a.distance < 0.85 * b.distance])
    poses: list[Pose] = []
    while len(pairs) >= _PARAMETERS.min_matches and len(poses) < count:
        matrix, inliers = cv2.estimateAffinePartial2D(
            base.positions[pairs[:, 0]], new.positions[pairs[:, 1]], ransacReprojThreshold=3 * new.unit, maxIters=5000
        )
        if matrix is None or inliers.sum() < _PARAMETERS.min_matches:
            break
        c, s, x = matrix[0].tolist()
        poses.append(Pose(x, float(matrix[1, 2]), math.degrees(math.atan2(s, c)), math.hypot(c, s)))
        pairs = pairs[inliers[:, 0] == 0]
    return poses
