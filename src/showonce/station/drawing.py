"""A result drawn on its frame."""

from __future__ import annotations

import cv2
import numpy as np

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import to_bgr8
from showonce.station.results import FindResult, Result

_PICK_BGR, _FINGER_BGR, _REFUSAL_BGR = (90, 230, 60), (60, 210, 255), (70, 70, 255)


def draw_result(result: Result, width: int | None = None) -> Array:
    """Draw picks in green with their order and fingers, and refusals in red with the reason, at `width` pixels."""
    if result.image is None:
        raise InputError(f"this result has no frame to draw on: {result.detail}")
    scale = (width or result.image.shape[1]) / result.image.shape[1]
    canvas = cv2.resize(to_bgr8(result.image), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if not isinstance(result, FindResult):
        return canvas
    line_px = max(round(canvas.shape[1] / 700), 1)

    def draw_polygon(polygon: Array, colour: tuple[int, int, int], label: str = "") -> None:
        points = np.rint(polygon * scale).astype(np.int32)
        cv2.polylines(canvas, [points], True, colour, line_px, cv2.LINE_AA)
        x, y = points[points[:, 1].argmin()].tolist()
        origin = x, max(y - 4 * line_px, 12 * line_px)
        cv2.putText(canvas, label, origin, 0, 0.4 * line_px, colour, line_px, cv2.LINE_AA)

    for refusal in result.refusals:
        draw_polygon(refusal.outline, _REFUSAL_BGR, refusal.reason.label.replace("_", " "))
    for number, pick in enumerate(result.picks, 1):
        draw_polygon(pick.outline, _PICK_BGR, str(number))
        for finger in pick.fingers:
            draw_polygon(finger, _FINGER_BGR)
    return canvas
