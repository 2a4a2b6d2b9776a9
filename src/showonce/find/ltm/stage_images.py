"""Images of each stage, for `Finder.explain`."""

from __future__ import annotations

import cv2
import numpy as np

from showonce.find.ltm.coarse_search import Likelihood
from showonce.find.ltm.refinement import PoseEstimate
from showonce.geometry import Array, Pose

_LONGEST_SIDE_PX = 960
_RESULT_COLOUR = (60, 220, 60)
_REFERENCE_COLOUR = (255, 255, 255)


def draw_stages(
    bgr: Array, frame_from_cells: Pose, likelihood: Likelihood, estimate: PoseEstimate, pose: Pose, outline: Array
) -> dict[str, Array]:
    """Return an image of each stage over the frame. `pose` maps the part's `outline` into the frame."""
    zoom = _LONGEST_SIDE_PX / max(bgr.shape[:2])
    size = max(round(bgr.shape[1] * zoom), 1), max(round(bgr.shape[0] * zoom), 1)
    frame = cv2.resize(bgr, size, interpolation=cv2.INTER_AREA)
    view_from_frame = Pose((zoom - 1) / 2, (zoom - 1) / 2, 0, zoom)
    all_scores = likelihood.kept + likelihood.removed

    def draw_heat_map(scores: Array) -> Array:
        # The fourth root shows the weak scores, which are the ones that get removed.
        levels = (255 * (scores / max(float(all_scores.max()), 1e-12)) ** 0.25).astype(np.uint8)
        upsampled = cv2.warpAffine(levels, (view_from_frame @ frame_from_cells).matrix, size, flags=cv2.INTER_NEAREST)
        return cv2.addWeighted(cv2.applyColorMap(upsampled, cv2.COLORMAP_INFERNO), 0.7, frame, 0.3, 0)

    def draw_polygon(image: Array, points: Array, colour: tuple[int, int, int]) -> Array:
        return cv2.polylines(image, [np.rint(view_from_frame.apply(points)).astype(np.int32)], True, colour, 2)

    angle_image = draw_polygon(frame.copy(), pose.apply(outline), _RESULT_COLOUR)
    axis_length_px = float(np.ptp(estimate.window, axis=0).max()) / 2
    for axis_deg, colour in ((0.0, _REFERENCE_COLOUR), (pose.angle, _RESULT_COLOUR)):
        draw_polygon(angle_image, Pose(pose.x, pose.y, axis_deg).apply([(0, 0), (axis_length_px, 0)]), colour)
    cv2.putText(
        angle_image, f"{pose.angle:.1f} deg", (10, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.9, _RESULT_COLOUR, 2, cv2.LINE_AA
    )
    return {
        "similarity map": draw_heat_map(all_scores),
        "scores removed": draw_heat_map(likelihood.removed),
        "window": draw_polygon(draw_heat_map(likelihood.kept), estimate.window, _RESULT_COLOUR),
        "angle": angle_image,
    }
