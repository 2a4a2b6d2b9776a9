"""Visual servoing of a wrist camera back to a base view."""

from __future__ import annotations

import numpy as np

from showonce.calibration import Calibration, rigid
from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import to_grey
from showonce.motion.models.similarity import Optics
from showonce.motion.reference import Reference
from showonce.station.perception.rectification import Rectifier
from showonce.station.results import Offset
from showonce.station.sections import ViewConfig


class VisualServo:
    """Compares rectified images, so a correction never tilts the tool, however the camera is mounted."""

    def __init__(self, calibration: Calibration, config: ViewConfig, base_image: Array) -> None:
        if calibration.mount != "wrist":
            raise InputError(f'a base view needs a calibration with mount = "wrist", not "{calibration.mount}"')
        tool_from_camera = calibration.mount_from_camera
        normal = tool_from_camera[2, :3] if config.square_to == "tool" else np.array([0.0, 0.0, 1.0])
        self._rectifier = rectifier = Rectifier(calibration.lens, normal)
        self._tool_from_rectified = tool_from_camera @ rigid.make_transform(rectifier.camera_from_rectified, (0, 0, 0))
        x, y = (rectifier.principal_point - rectifier.valid_region[:2]).tolist()
        optics = Optics(rectifier.focal_px, config.distance_mm, (x, y))
        self._reference = Reference(self._rectify_image(base_image), optics=optics)

    def _rectify_image(self, image: Array) -> Array:
        return self._rectifier.valid_region.crop(self._rectifier.rectify_image(to_grey(image)))

    def measure_offset(self, image: Array) -> Offset:
        """Raises NoMatch if `image` does not show the base view."""
        motion = self._reference.measure(self._rectify_image(image)).camera
        assert motion is not None
        tool_from_goal = self._tool_from_rectified @ rigid.invert(self._tool_from_rectified @ motion.base_from_camera)
        distance_mm = float(np.linalg.norm(tool_from_goal[:3, 3]))
        return Offset(tool_from_goal, distance_mm, rigid.compute_angle_deg(tool_from_goal, np.eye(4)))
