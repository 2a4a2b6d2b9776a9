"""The grasp that is proposed when the user gives none."""

from __future__ import annotations

import cv2
import numpy as np

from showonce.find.teaching.segmentation import shrink_image
from showonce.geometry import Array, Pose, wrap_angle
from showonce.grasp import Grasp

_WORKING_SIDE_PX = 96
_FINGER_CLEARANCE = 0.15  # of the part's thickness, on each side


def propose_grasp(silhouette: Array) -> Grasp:
    """Return a grasp across a narrow, parallel section near the centre of mass, in the silhouette's own pixels."""
    rows, columns = np.nonzero(small := shrink_image(silhouette.astype(np.uint8) * 255, _WORKING_SIDE_PX))
    zoom = max(silhouette.shape) / max(small.shape)
    points = np.c_[columns, rows].astype(np.float32)
    _, sides, tilt = cv2.minAreaRect(points)
    length = max(sides) + 1
    jaw_px = max(round(min(0.12 * length, 0.6 * (min(sides) + 1))), 1)
    best = (np.inf, Grasp(0, 0, 0, 1, 1))
    for closing_deg in np.arange(0, 180, 15) - tilt:
        image_from_grasp = Pose(float(columns.mean()), float(rows.mean()), float(closing_deg))
        across, along = image_from_grasp.inverse().apply(points).T
        # The part's extent across each line that the jaws could close along.
        line = np.rint(along - along.min()).astype(int)
        near, far = np.full(line.max() + 1, np.inf), np.full(line.max() + 1, -np.inf)
        np.minimum.at(near, line, across)
        np.maximum.at(far, line, across)
        if len(near) < jaw_px:
            continue
        near_windows, far_windows = (np.lib.stride_tricks.sliding_window_view(side, jaw_px) for side in (near, far))
        complete = np.flatnonzero(np.isfinite(near_windows).all(axis=1))
        if not len(complete):
            continue
        near_windows, far_windows, offset = (
            near_windows[complete],
            far_windows[complete],
            along.min() + complete + (jaw_px - 1) / 2,
        )
        thickness, middle = (
            far_windows.max(axis=1) - near_windows.min(axis=1) + 1,
            (far_windows.max(axis=1) + near_windows.min(axis=1)) / 2,
        )
        slant = (np.ptp(near_windows, axis=1) + np.ptp(far_windows, axis=1)) / jaw_px
        cost = thickness / length + 2 * np.hypot(offset, middle) / length + 0.5 * slant
        if cost[k := int(cost.argmin())] < best[0]:
            x, y = ((image_from_grasp.apply((middle[k], offset[k])) + 0.5) * zoom - 0.5).tolist()
            opening = float(thickness[k] * (1 + 2 * _FINGER_CLEARANCE) + 2) * zoom
            best = cost[k], Grasp(x, y, wrap_angle(float(closing_deg), 180), opening, jaw_px * zoom)
    return best[1]
