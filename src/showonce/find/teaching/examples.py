"""Refinement of the approximate poses that users give for further examples and for rejects."""

from __future__ import annotations

import math

import numpy as np

from showonce.find.config import SearchRequest
from showonce.find.edges.alignment import align_hypotheses
from showonce.find.edges.appearance import FrameComparator
from showonce.find.edges.model import RigidModel
from showonce.find.part_definition import Example
from showonce.geometry import Pose, wrap_angle

_SCALES = (0.6, 1.6)
_START_SCALES = (0.85, 1.0, 1.18)
_MAX_SHIFT, _MAX_ROTATION_DEG = 0.3, 25.0  # of a given pose; the shift is a fraction of the part's size
_REJECT_ANGLE_COUNT = 24
_MAX_CLASSIFIED_COUNT = 4


def refine_example(model: RigidModel, example: Example) -> Example:
    """Return the example at its refined pose, or as given if no nearby pose resembles the part."""
    pose = example.pose
    refined = _find_best_pose(
        model, example, [Pose(pose.x, pose.y, pose.angle, scale) for scale in _START_SCALES], _SCALES
    )
    is_near = math.hypot(refined.x - pose.x, refined.y - pose.y) < _MAX_SHIFT * model.shape.box.size
    return Example(
        example.image, refined if is_near and abs(wrap_angle(refined.angle - pose.angle)) < _MAX_ROTATION_DEG else pose
    )


def refine_reject(model: RigidModel, example: Example) -> Example:
    """Return the reject at the pose in which it most resembles the part, which is how a search would meet it."""
    angles = np.linspace(0, 360, _REJECT_ANGLE_COUNT, endpoint=False).tolist()
    starts = [Pose(example.pose.x, example.pose.y, angle) for angle in angles]
    return Example(example.image, _find_best_pose(model, example, starts, (0.85, 1.18)))


def _find_best_pose(model: RigidModel, example: Example, starts: list[Pose], scales: tuple[float, float]) -> Pose:
    pyramid, _, image_from_crop = model.crop_example(example)
    comparator, box = FrameComparator(pyramid, SearchRequest()), model.shape.box
    hypotheses = box.make_hypotheses((image_from_crop.inverse() @ start, False, False) for start in starts)
    hypotheses = align_hypotheses(comparator, model.appearances, hypotheses, scales, -math.inf)[:_MAX_CLASSIFIED_COUNT]
    for _ in range(2):
        comparison = comparator.compare("classifier", model.appearances, hypotheses)
        hypotheses = box.apply_corrections(hypotheses, comparison.correction)[[comparison.same_logit.argmax()]]
    (pose,) = box.get_poses(hypotheses)
    _, match = model.fit_edges(pyramid, pose)
    return image_from_crop @ (match.candidate.pose if match.is_tight else pose)
