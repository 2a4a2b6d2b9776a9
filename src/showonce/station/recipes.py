"""What to pick and how: the configuration that can change while the camera and calibration stay loaded."""

from __future__ import annotations

from dataclasses import dataclass

from showonce.station.grippers.base import GripperConfig
from showonce.station.sections import PartConfig, PickingConfig, validate_unique_labels


@dataclass(frozen=True)
class Recipe:
    """Raises InputError if two parts have one name, or a part's settings do not suit the gripper."""

    parts: tuple[PartConfig, ...]
    gripper: GripperConfig
    picking: PickingConfig

    def __post_init__(self) -> None:
        validate_unique_labels("parts", self.parts)
        for part in self.parts:
            self.gripper.validate_part(part)

    @property
    def max_height_mm(self) -> float:
        return max(part.height_mm for part in self.parts)
