"""The lens model: OpenCV's pinhole with distortion, valid at one image size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from showonce.calibration import coverage
from showonce.calibration.documents import open_document, save_document
from showonce.calibration.lens_yaml import YAML_SUFFIXES, read_yaml, write_yaml
from showonce.errors import InputError
from showonce.geometry import Array, parse_finite_numbers
from showonce.storage import FilePath, map_read_errors

_DISTORTION_LENGTHS = (5, 8, 12, 14)
_MAX_SIDE_PX = 100_000
# OpenCV's default of five iterations leaves whole pixels of error in the corners of a wide lens.
_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-7)


@dataclass(frozen=True)
class Lens:
    """`distortion` is in OpenCV's order (k1, k2, p1, p2, k3, ...). `error_px` is the RMS error on held-out views."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    covered: coverage.Polygon = ()
    error_px: float | None = None

    def __post_init__(self) -> None:
        names = "width, height, fx, fy, cx, cy"
        values = dict(
            zip(names.split(", "), parse_finite_numbers("a lens", self._get_pinhole_values(), names), strict=True)
        )
        if not all(values[side].is_integer() and 0 < values[side] <= _MAX_SIDE_PX for side in ("width", "height")):
            raise InputError(f"a lens's image size must be whole pixels, not {self.width}x{self.height}")
        if min(values["fx"], values["fy"]) < 1 or max(map(abs, values.values())) > 1e8:
            raise InputError(f"a lens's fx, fy, cx and cy are in pixels; {self._get_pinhole_values()[2:]} cannot be")
        count = next((n for n in _DISTORTION_LENGTHS if n >= len(self.distortion)), _DISTORTION_LENGTHS[-1])
        padded = [*self.distortion, *[0.0] * (count - len(self.distortion))]
        terms = ", ".join("k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4 tx ty".split()[:count])  # noqa: SIM905
        normalised = {
            **values,
            "width": int(values["width"]),
            "height": int(values["height"]),
            "distortion": tuple(parse_finite_numbers("distortion", padded, terms)),
            "covered": coverage.validate_polygon(self.covered),
            "error_px": None
            if self.error_px is None
            else parse_finite_numbers("error_px", [self.error_px], "pixels")[0],
        }
        self.__dict__.update(normalised)

    def _get_pinhole_values(self) -> tuple[float, ...]:
        return self.width, self.height, self.fx, self.fy, self.cx, self.cy

    @classmethod
    def from_matrix(cls, size: Sequence[int], matrix: Array, distortion: ArrayLike = ()) -> Lens:
        (fx, skew, cx), (_, fy, cy), _ = matrix.tolist()
        if skew:
            raise InputError(f"the camera matrix has a skew of {skew:g}; calibrate again with zero skew")
        return cls(size[0], size[1], fx, fy, cx, cy, tuple(np.ravel(distortion).tolist()))

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @cached_property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def check_size(self, shape: Sequence[int]) -> None:
        if (shape[1], shape[0]) != self.size:
            raise InputError(
                f"the image is {shape[1]}x{shape[0]} but the calibration was made at {self.width}x{self.height}; "
                "restore the camera's resolution or calibrate again"
            )

    def unproject(self, pixels: ArrayLike) -> Array:
        """Return each pixel's ray in the camera's frame (x right, y down), scaled to z = 1."""
        points = np.asarray(pixels, float)
        rays = np.ones((*points.shape[:-1], 3))
        if points.size:
            flat = points.reshape(-1, 1, 2)
            ideal = cv2.undistortPoints(flat, self.matrix, np.array(self.distortion), criteria=_UNDISTORT_CRITERIA)
            rays[..., :2] = ideal.reshape(points.shape)
        return rays

    def project(self, points: ArrayLike) -> Array:
        """Project points in the camera's frame to pixels."""
        camera_points = np.asarray(points, float)
        if any(self.distortion[8:]) and camera_points.size:
            zero, flat = np.zeros(3), camera_points.reshape(-1, 3)
            pixels = cv2.projectPoints(flat, zero, zero, self.matrix, np.array(self.distortion))[0]
            return pixels.reshape(*camera_points.shape[:-1], 2)
        # cv2.projectPoints always builds its Jacobian too, which makes it ten times slower than this.
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, 0.0, 0.0, 0.0)[:8]
        x, y = camera_points[..., 0] / camera_points[..., 2], camera_points[..., 1] / camera_points[..., 2]
        r2 = x * x + y * y
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        gain = radial + 2 * (p1 * y + p2 * x)
        return np.stack([self.fx * (x * gain + p2 * r2) + self.cx, self.fy * (y * gain + p1 * r2) + self.cy], -1)

    def undistort(self, pixels: ArrayLike) -> Array:
        """Return the pixels of an ideal pinhole camera with the same matrix."""
        ideal: Array = self.unproject(pixels) @ self.matrix[:2].T
        return ideal

    def distort(self, pixels: ArrayLike) -> Array:
        """The inverse of `undistort`."""
        plane = (np.asarray(pixels, float) - (self.cx, self.cy)) / (self.fx, self.fy)
        return self.project(np.concatenate([plane, np.ones_like(plane[..., :1])], -1))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Lens:
        return cls(**{name: content[name] for name in cls.__dataclass_fields__})

    def save(self, path: FilePath, *, ros: bool = False) -> None:
        """Write showonce's JSON or, for a `path` that ends in .yaml or .yml, OpenCV's or ROS's YAML."""
        if Path(path).suffix.lower() in YAML_SUFFIXES:
            write_yaml(path, self.size, self.matrix, self.distortion, ros=ros)
        elif ros:
            raise InputError(f"{path}: a ROS camera file's name ends in .yaml")
        else:
            save_document(path, "lens", self.to_dict())

    @classmethod
    def load(cls, path: FilePath) -> Lens:
        """Read a lens file, the lens of a calibration file, or OpenCV or ROS YAML."""
        if Path(path).suffix.lower() in YAML_SUFFIXES:
            with map_read_errors(path, "lens"):
                return cls.from_matrix(*read_yaml(path))
        with open_document(path, "lens", "calibration") as content:
            if "lens" in content and content["plane_only"]:
                raise InputError("this table calibration holds on one plane only and did not measure the lens")
            return cls.from_dict(content.get("lens", content))
