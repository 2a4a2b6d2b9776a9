"""Poses and regions in pixels.

(0, 0) is the centre of the top-left pixel; x runs right and y down. Angles are degrees, counter-clockwise as displayed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from showonce.errors import InputError

Array = NDArray[Any]
SCALE_LIMITS = (0.05, 20.0)


def wrap_angle(degrees: float, period: float = 360.0) -> float:
    """Return the equivalent angle in [-period / 2, period / 2)."""
    wrapped = (degrees + period / 2) % period - period / 2
    return wrapped if wrapped < period / 2 else -period / 2  # the remainder can round up to the period


@dataclass(frozen=True, slots=True)
class Pose:
    """A similarity: scale, rotate, then translate.

    Name one by both frames, and products chain: `a_from_b @ b_from_c`.
    """

    x: float = 0.0
    y: float = 0.0
    angle: float = 0.0
    scale: float = 1.0

    @property
    def matrix(self) -> Array:
        """The 2x3 matrix that `cv2.warpAffine` takes."""
        c, s = self.scale * math.cos(math.radians(self.angle)), self.scale * math.sin(math.radians(self.angle))
        return np.array([[c, s, self.x], [-s, c, self.y]])

    def apply(self, points: ArrayLike) -> Array:
        """Transform one point (x, y) or an array of points."""
        matrix = self.matrix
        transformed: Array = np.asarray(points, float) @ matrix[:, :2].T + matrix[:, 2]
        return transformed

    def inverse(self) -> Pose:
        x, y = Pose(0, 0, -self.angle, 1 / self.scale).apply((-self.x, -self.y)).tolist()
        return Pose(x, y, wrap_angle(-self.angle), 1 / self.scale)

    def __matmul__(self, other: Pose) -> Pose:
        x, y = self.apply((other.x, other.y)).tolist()
        return Pose(x, y, wrap_angle(self.angle + other.angle), self.scale * other.scale)


class PoseUncertainty:
    """The standard deviations of a measured pose."""

    __slots__ = ()
    covariance: Array  # 4x4, of x, y, angle in degrees, and scale

    @property
    def sigma_x(self) -> float:
        return math.sqrt(self.covariance[0, 0])

    @property
    def sigma_y(self) -> float:
        return math.sqrt(self.covariance[1, 1])

    @property
    def sigma_angle(self) -> float:
        return math.sqrt(self.covariance[2, 2])

    @property
    def sigma_scale(self) -> float:
        return math.sqrt(self.covariance[3, 3])


class Region(NamedTuple):
    """A rectangle of whole pixels."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def from_bounds(cls, shape: Sequence[int], region: Sequence[float] | None) -> Region:
        """Validate a caller's (x, y, width, height) against an image's `shape`. None is the whole image."""
        if region is None:
            return cls(0, 0, shape[1], shape[0])
        x, y, w, h = (round(value) for value in parse_finite_numbers("region", region, "x, y, width, height"))
        if w < 1 or h < 1 or x < 0 or y < 0 or x + w > shape[1] or y + h > shape[0]:
            raise InputError(
                f"region {x},{y},{w},{h} (x, y, width, height) must have a size and lie inside the "
                f"{shape[1]}x{shape[0]} image"
            )
        return cls(x, y, w, h)

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + (self.width - 1) / 2, self.y + (self.height - 1) / 2

    @property
    def corners(self) -> Array:
        """The outer corners, clockwise as displayed from the top left."""
        x, y, w, h = self
        return np.subtract([[x, y], [x + w, y], [x + w, y + h], [x, y + h]], 0.5)

    def crop(self, image: Array) -> Array:
        return image[self.y : self.y + self.height, self.x : self.x + self.width]

    def expand(self, margin: int, shape: Sequence[int]) -> Region:
        """Return the region with `margin` on every side, clipped to an image of `shape`."""
        x, y = max(self.x - margin, 0), max(self.y - margin, 0)
        right, bottom = min(self.x + self.width + margin, shape[1]), min(self.y + self.height + margin, shape[0])
        return Region(x, y, right - x, bottom - y)


def parse_finite_numbers(name: str, values: Any, fields: str) -> list[float]:
    """Return `values` as finite floats, one for each of the comma-separated `fields`."""
    try:
        numbers = [] if isinstance(values, str) else [float(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        numbers = []
    if len(numbers) != len(fields.split(",")) or not all(map(math.isfinite, numbers)):
        raise InputError(f"{name} must be finite numbers ({fields}), not {values!r}")
    return numbers


def validate_angle_range(angle: Sequence[float]) -> tuple[float, float]:
    """Validate a (lowest, highest) angle; the result spans at most 360 degrees."""
    low, high = parse_finite_numbers("angle", angle, "lowest, highest")
    if low > high:
        raise InputError(f"angle ({low:g}, {high:g}) must run from lowest to highest; across 180 write (170, 190)")
    return (-180.0, 180.0) if high - low >= 360 else (low, high)


def validate_scale_range(scale: Sequence[float]) -> tuple[float, float]:
    """Validate a (lowest, highest) scale."""
    low, high = parse_finite_numbers("scale", scale, "lowest, highest")
    if not SCALE_LIMITS[0] <= low <= high <= SCALE_LIMITS[1]:
        raise InputError(
            f"scale ({low:g}, {high:g}) must run from lowest to highest between {SCALE_LIMITS[0]:g} and "
            f"{SCALE_LIMITS[1]:g}; the taught size is 1"
        )
    return low, high


def validate_integer(name: str, value: object, minimum: int = 1) -> int:
    if not (isinstance(value, Integral) and int(value) >= minimum):
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    return int(value)
