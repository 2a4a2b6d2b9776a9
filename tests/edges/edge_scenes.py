"""Scenes of flat polygons, for the tests of rigid parts."""

import cv2
import numpy as np

from showonce import Pose, teach


def make_box(width, height, x=0, y=0):
    return np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width / 2, height / 2) + (x, y)


def make_disc(radius, x, y):
    angles = np.linspace(0, 2 * np.pi, 60)
    return np.c_[x + radius * np.cos(angles), y + radius * np.sin(angles)]


def render_shapes(*placed, size=(301, 301)):
    """Each of `placed` is a list of (polygon, grey) and a pose."""
    fine = np.full((size[1] * 4, size[0] * 4), 200, np.uint8)
    for shapes, pose in placed:
        for polygon, grey in shapes:
            cv2.fillPoly(fine, [np.rint(pose.apply(polygon) * 4 + 1.5).astype(np.int32)], grey)
    image = cv2.GaussianBlur(cv2.resize(fine, size, interpolation=cv2.INTER_AREA), (0, 0), 0.8)
    return np.clip(image + np.random.default_rng(len(placed)).normal(0.5, 2, image.shape), 0, 255).astype(np.uint8)


def teach_shapes(shapes):
    across, down = np.abs(np.vstack([polygon for polygon, _ in shapes])).max(axis=0).astype(int) + 8
    return teach(render_shapes((shapes, Pose(150, 150))), (150 - across, 150 - down, 2 * across + 1, 2 * down + 1))
