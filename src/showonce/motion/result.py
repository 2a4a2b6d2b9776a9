"""The result of a camera movement measurement."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from showonce.geometry import Array, Pose, PoseUncertainty
from showonce.motion.models.similarity import CameraMove


@dataclass(frozen=True, slots=True)
class Motion(PoseUncertainty):
    """(dx, dy) is where the new image's centre lies in the base, from the base's centre in base pixels."""

    dx: float
    dy: float
    angle: float  # the content's rotation: degrees, counter-clockwise as displayed
    scale: float  # new pixels per base pixel; above 1 the camera came closer
    score: float  # from 0 to 1: the correlation of the two images' gradients
    overlap: float  # the fraction of the smaller view that both images show
    method: str
    covariance: Array = field(repr=False, compare=False)  # 4x4, of dx, dy, angle and scale
    new_from_base: Pose = field(repr=False, compare=False)  # takes base pixels to the new image's
    camera: CameraMove | None = None  # in millimetres, where the reference has optics

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON: the one form that every interface prints."""
        names = "dx dy angle scale score overlap sigma_x sigma_y sigma_angle sigma_scale method"
        return {name: getattr(self, name) for name in names.split()} | (asdict(self.camera) if self.camera else {})
