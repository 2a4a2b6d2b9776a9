"""A base image, and the measurement of camera movement against it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from showonce.align.dense.aligner import Warp, make_anchored_pose
from showonce.align.dense.pyramid import ImagePyramid
from showonce.align.dense.quality import estimate_covariance
from showonce.align.dense.refinement import refine_to_full_resolution
from showonce.errors import InputError, NoMatch
from showonce.geometry import (
    Array,
    Pose,
    Region,
    validate_angle_range,
    validate_integer,
    validate_scale_range,
    wrap_angle,
)
from showonce.images import ImageLike, read_image
from showonce.masks import MaskLike, read_mask
from showonce.motion.locator import Locator
from showonce.motion.models.similarity import Optics
from showonce.motion.result import Motion
from showonce.storage import load_archive, map_read_errors, save_archive

if TYPE_CHECKING:
    from showonce.motion.dcn import DcnEstimator

METHODS = ("align", "dcn")
FORMAT_VERSION = 1
MIN_SIDE_PX = 32


@dataclass(frozen=True)
class _DcnValidationParameters:
    """Limits of the alignment that validates the network's estimate."""

    max_roll_deg: float = 4.0  # the network measures no roll, but tolerates this much
    max_error_fraction: float = 0.08  # of the view's radius: an estimate further from the alignment is rejected


_DCN_VALIDATION = _DcnValidationParameters()


class Reference:
    """A base image of a roughly flat scene. Immutable; several threads may call `measure` at once.

    `angle` and `scale` are the (lowest, highest) to search; equal ends lock the value. `ignore` marks in white what to
    leave out, such as a gripper or a conveyor: in the base, and in new images of the same size. With `optics` the
    movement comes in millimetres too. `threads`, `device` and `weights` (a file) are for the `dcn` network.
    """

    def __init__(
        self,
        base: ImageLike,
        method: str = "align",
        angle: Sequence[float] = (-180, 180),
        scale: Sequence[float] = (0.7, 1.4),
        threads: int | None = None,
        *,
        ignore: MaskLike | None = None,
        optics: Optics | None = None,
        weights: str | os.PathLike[str] | bytes | None = None,
        device: str | None = None,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"method must be 'align' or 'dcn', not {method!r}")
        if weights is not None and method != "dcn":
            raise InputError(f"weights belong to method 'dcn', not {method!r}")
        if not isinstance(optics, Optics | None):
            raise InputError(f"optics must be Optics(focal_px, distance_mm), not {optics!r:.60}")
        self.method, self.angle, self.scale, self.device = (
            method,
            validate_angle_range(angle),
            validate_scale_range(scale),
            device,
        )
        self.threads = None if threads is None else validate_integer("threads", threads)
        self.base = read_motion_image(base).copy()
        self.base.flags.writeable = False
        self.ignore = read_ignore_mask(ignore, self.base)
        self.optics = optics and optics.validate(self.base.shape[1], self.base.shape[0])
        if isinstance(weights, str | os.PathLike):
            with map_read_errors(weights, "weights"):
                weights = Path(weights).read_bytes()
        self.weights = weights
        self._network = self._load_network() if method == "dcn" else None
        search_angle = (-_DCN_VALIDATION.max_roll_deg, _DCN_VALIDATION.max_roll_deg) if self._network else self.angle
        self._locator = Locator(ImagePyramid(self.base, self.ignore), search_angle, self.scale)
        self._locator.prepare()

    def _load_network(self) -> DcnEstimator:
        from showonce.motion.dcn import DcnEstimator

        if abs(wrap_angle(sum(self.angle) / 2)) > (self.angle[1] - self.angle[0]) / 2:
            raise InputError(f"method 'dcn' measures no roll, so angle {self.angle} must include 0; or use 'align'")
        return DcnEstimator(self.base, self.scale, threads=self.threads, device=self.device, weights=self.weights)

    def measure(self, image: ImageLike, *, ignore: MaskLike | None = None) -> Motion:
        """Return the view's movement, or raise NoMatch. `ignore` masks further pixels of this image."""
        frame = read_motion_image(image)
        ignored = read_ignore_mask(ignore, frame)
        if self.ignore is not None and self.ignore.shape == frame.shape[:2]:
            ignored = self.ignore if ignored is None else ignored | self.ignore
        new = ImagePyramid(frame, ignored)
        if self._network:
            return self._measure_with_network(self._network, frame, new)
        coarse_fit = self._locator.locate(new)
        fit = refine_to_full_resolution(self._locator.aligner, new, coarse_fit)
        return self._build_motion(
            new, fit.warp, coarse_fit.score, estimate_covariance(fit, fit.warp.map_to_base(new.centre))
        )

    def _measure_with_network(self, network: DcnEstimator, frame: Array, new: ImagePyramid) -> Motion:
        """Return the network's estimate unchanged, if a coarse alignment confirms it."""
        estimate = network.estimate(frame)
        centre = self._locator.base.centre + complex(estimate.dx, estimate.dy)
        warp = self._locator.aligner.make_warp(new, make_anchored_pose(centre, new.centre, 0.0, estimate.scale))
        coarse_fit = self._locator.locate(new, hint=warp)
        error = warp.measure_distance(coarse_fit.warp._replace(angle=0.0))
        if error > _DCN_VALIDATION.max_error_fraction * warp.radius:
            raise NoMatch(
                f"unconfirmed: the network's estimate is {error:.0f} px from what the images show; use 'align'"
            )
        sigmas = np.array([estimate.sigma_x, estimate.sigma_y, 0, estimate.sigma_scale])
        return self._build_motion(new, warp, coarse_fit.score, np.diag(sigmas**2))

    def _build_motion(self, new: ImagePyramid, warp: Warp, score: float, covariance: Array) -> Motion:
        base, centre, angle = self._locator.base, warp.map_to_base(new.centre), wrap_angle(warp.angle)
        new_from_base, shift = make_anchored_pose(centre, new.centre, angle, warp.scale), centre - base.centre
        camera = None
        if self.optics:
            off_centre = complex(*self.optics.centre) - base.centre if self.optics.centre else 0
            axis_shift = warp.map_to_base(new.centre + off_centre) - (base.centre + off_centre)
            camera = self.optics.compute_camera_move(axis_shift, angle, warp.scale, covariance)
        covariance.flags.writeable = False
        overlap = _compute_overlap(base, new, new_from_base)
        return Motion(
            shift.real, shift.imag, angle, warp.scale, score, overlap, self.method, covariance, new_from_base, camera
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        optics = self.optics and asdict(self.optics)
        settings = {"method": self.method, "angle": self.angle, "scale": self.scale, "optics": optics}
        weights = None if self.weights is None else np.frombuffer(self.weights, np.uint8)
        arrays = {"picture": self.base, "ignore": self.ignore, "weights": weights}
        save_archive(path, "reference", FORMAT_VERSION, settings, {k: v for k, v in arrays.items() if v is not None})

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, threads: int | None = None, device: str | None = None) -> Reference:
        arguments = read_reference(path)
        with map_read_errors(path, "reference"):
            return cls(**arguments, threads=threads, device=device)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the arguments: pyramids and spectra are many times larger, and quick to rebuild."""
        rebuild = partial(Reference, ignore=self.ignore, optics=self.optics, weights=self.weights, device=self.device)
        return rebuild, (self.base, self.method, self.angle, self.scale, self.threads)

    def __repr__(self) -> str:
        height, width = self.base.shape[:2]
        return f"Reference({width}x{height}, method={self.method!r}, angle={self.angle}, scale={self.scale})"


def read_reference(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the constructor arguments of a saved reference."""
    settings, arrays = load_archive(path, "reference", FORMAT_VERSION)
    with map_read_errors(path, "reference"):
        return {name: settings[name] for name in ("method", "angle", "scale")} | {
            "base": arrays["picture"],
            "ignore": arrays.get("ignore"),
            "optics": settings["optics"] and Optics(**settings["optics"]),
            "weights": arrays["weights"].tobytes() if "weights" in arrays else None,
        }


def read_motion_image(image: ImageLike) -> Array:
    pixels = read_image(image)
    if min(pixels.shape[:2]) < MIN_SIDE_PX:
        height, width = pixels.shape[:2]
        raise InputError(f"measuring movement needs at least {MIN_SIDE_PX} px a side, not {width}x{height}")
    return pixels


def read_ignore_mask(ignore: MaskLike | None, pixels: Array) -> Array | None:
    if ignore is None:
        return None
    ignored = read_mask(ignore, pixels.shape, Region.from_bounds(pixels.shape, None))
    if ignored.all():
        raise InputError("the mask ignores the whole image; white marks what to ignore")
    return ignored if ignored.any() else None


def _compute_overlap(base: ImagePyramid, new: ImagePyramid, new_from_base: Pose) -> float:
    outlines = (
        new_from_base.apply(Region(0, 0, base.width, base.height).corners),
        Region(0, 0, new.width, new.height).corners,
    )
    # Expanded by 0.01%, since OpenCV's clipping is unreliable for coincident edges.
    expanded = (outlines[1] - outlines[1].mean(axis=0)) * 1.0001 + outlines[1].mean(axis=0)
    intersection_area, _ = cv2.intersectConvexConvex(outlines[0].astype(np.float32), expanded.astype(np.float32))
    return min(intersection_area / min(base.size * new_from_base.scale, new.size) ** 2, 1.0)
