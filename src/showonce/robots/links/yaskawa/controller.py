"""The operations that both Yaskawa protocols implement, and a position write that is verified."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from showonce.calibration import rigid
from showonce.errors import ShowOnceError
from showonce.geometry import Array

CoordinateFrame = Literal["base", "robot"]
_READ_BACK_TOLERANCE_MM, _READ_BACK_TOLERANCE_DEG = 0.005, 0.02  # older controllers keep two decimals of a degree


class ControllerError(ShowOnceError):
    """The controller cannot be reached, rejected a request, or sent an invalid reply."""


class UnusablePositionError(ControllerError):
    """A position that is in pulses, or in another frame or tool than it must be."""


class ReadBackError(ControllerError):
    """The controller does not hold what was written."""


@dataclass(frozen=True, slots=True, eq=False)
class Position:
    pose: Array
    frame: CoordinateFrame
    # The arm's configuration is passed on as read: its bits differ between the two protocols.
    configuration: int = 0
    tool: int = 0
    extended_configuration: int = 0


class Controller(ABC):
    @abstractmethod
    def read_integer(self, number: int) -> int: ...

    @abstractmethod
    def write_integer(self, number: int, value: int) -> None: ...

    @abstractmethod
    def read_position(self, number: int) -> Position: ...

    @abstractmethod
    def write_position(self, number: int, position: Position) -> None: ...

    @abstractmethod
    def read_current_position(self, frame: CoordinateFrame) -> Position: ...

    @abstractmethod
    def close(self) -> None: ...

    def write_and_verify_position(self, number: int, position: Position) -> None:
        """Write and read back. Set the job's flag only after this has returned."""
        self.write_position(number, position)
        try:
            stored = self.read_position(number)
        except UnusablePositionError as error:
            raise ReadBackError(str(error)) from error
        if (
            (stored.frame, stored.configuration, stored.tool) != (position.frame, position.configuration, position.tool)
            or np.abs(stored.pose[:3, 3] - position.pose[:3, 3]).max() > _READ_BACK_TOLERANCE_MM
            or rigid.compute_angle_deg(stored.pose, position.pose) > _READ_BACK_TOLERANCE_DEG
        ):
            raise ReadBackError(f"P{number:03} does not hold what was written; does the job write to it too?")


def create_frame_error(source_name: str) -> UnusablePositionError:
    return UnusablePositionError(
        f"{source_name} must be in BASE or ROBOT coordinates, not pulses or a user or tool frame"
    )
