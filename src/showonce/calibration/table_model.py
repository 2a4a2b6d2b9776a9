"""The camera model of a table calibration: a pose, and as many lens terms as the points determine."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import least_squares

from showonce.calibration import rigid
from showonce.calibration.lens import Lens
from showonce.calibration.report import Underdetermined
from showonce.geometry import Array

# Prior sigmas of the lens terms, in the order in which they are freed: log focal length, k1 and k2 as fractions of the
# corner radius, the principal point as a fraction of that radius, and the pixel aspect ratio.
_TERM_SIGMAS = np.array([1.0, 0.1, 0.03, 0.03, 0.03, 0.002])
NO_SOLUTION_MESSAGE = "no camera pose fits these points; check that each row's pixel and position belong together"
TERM_COUNTS = (1, 2, 6)


@dataclass(frozen=True)
class _NoiseParameters:
    """The noise model of the table fit."""

    pixel_sigma: float = 0.3  # the noise of a marked pixel, which weighs the points against the priors
    robust_scale_px: float = 3.0  # larger residuals are down-weighted, so that a typing error does not bias the fit
    height_sigma: float = 0.001  # of the camera's height: the accuracy of a tape measure


_NOISE = _NoiseParameters()


@dataclass(frozen=True, eq=False)
class TableModel:
    """The first `term_count` terms of `initial_lens` are free. `camera_z_mm` constrains the camera's height."""

    initial_lens: Lens
    term_count: int
    camera_z_mm: float | None = None

    def fit(self, points: Array, pixels: Array, initial_parameters: Array | None = None) -> Array:
        """Return camera_from_robot's six parameters, then the free lens terms. `points` should be centred."""
        if initial_parameters is None:
            initial_parameters = np.r_[
                estimate_initial_pose(self.initial_lens, points, pixels), np.zeros(self.term_count)
            ]
        fit = least_squares(
            self._compute_residuals,
            initial_parameters,
            args=(points, pixels),
            method="lm",
            x_scale="jac",
            ftol=1e-6,
            max_nfev=40,
        )
        parameters: Array = fit.x
        return parameters

    def decode_lens(self, parameters: Array) -> Lens:
        if not self.term_count:
            return self.initial_lens
        fx, fy, cx, cy, k1, k2 = self._decode_intrinsics(parameters)
        return replace(self.initial_lens, fx=fx, fy=fy, cx=cx, cy=cy, distortion=(k1, k2))

    def decode_robot_from_camera(self, parameters: Array) -> Array:
        return rigid.invert(self._decode_camera_from_robot(parameters))

    def estimate_focal_sigma(self, parameters: Array, points: Array, pixels: Array) -> float:
        """Return the relative sigma of the focal length, which is also that of the distance."""
        fit = least_squares(self._compute_residuals, parameters, args=(points, pixels), max_nfev=1)
        noise = max(2 * fit.cost / max(pixels.size - len(parameters), 1), 1.0)
        return float(np.sqrt(noise * np.linalg.pinv(fit.jac.T @ fit.jac, 1e-15)[6, 6]))

    def _decode_intrinsics(self, parameters: Array) -> tuple[float, ...]:
        log_focal_ratio, k1, k2, offset_x, offset_y, aspect = list(parameters[6:].tolist()) + [0.0] * (
            len(_TERM_SIGMAS) - self.term_count
        )
        radius = float(np.hypot(*self.initial_lens.size)) / 2
        focal = self.initial_lens.fx * float(np.exp(min(max(log_focal_ratio, -5), 5)))
        cx, cy, focal_per_radius = (
            self.initial_lens.cx + offset_x * radius,
            self.initial_lens.cy + offset_y * radius,
            focal / radius,
        )
        return focal, focal * (1 + aspect), cx, cy, k1 * focal_per_radius**2, k2 * focal_per_radius**4

    def _decode_camera_from_robot(self, parameters: Array) -> Array:
        """Scale the distance with the focal length, since the image fixes only their ratio."""
        focal_ratio = self._decode_intrinsics(parameters)[0] / self.initial_lens.fx if self.term_count else 1.0
        return rigid.from_vector(parameters[:6] * (1, 1, 1, 1, 1, focal_ratio))

    def _compute_residuals(self, parameters: Array, points: Array, pixels: Array) -> Array:
        pose = self._decode_camera_from_robot(parameters)
        residuals = self.decode_lens(parameters).project(rigid.apply(pose, points)) - pixels
        robust_residuals = (
            residuals / (1 + np.square(residuals).sum(1, keepdims=True) / _NOISE.robust_scale_px**2) ** 0.25
        )
        height = (
            []
            if self.camera_z_mm is None
            else [(abs(rigid.invert(pose)[2, 3]) / self.camera_z_mm - 1) / _NOISE.height_sigma]
        )
        return np.concatenate(
            [robust_residuals.ravel() / _NOISE.pixel_sigma, parameters[6:] / _TERM_SIGMAS[: self.term_count], height]
        )


def estimate_initial_pose(lens: Lens, points: Array, pixels: Array) -> Array:
    try:
        found, rotation, translation = cv2.solvePnP(
            points, lens.unproject(pixels)[:, :2].copy(), np.eye(3), np.zeros(5), flags=cv2.SOLVEPNP_SQPNP
        )
    except cv2.error:
        found = False
    if not found:
        raise Underdetermined(NO_SOLUTION_MESSAGE)
    return np.concatenate([rotation, translation]).ravel()
