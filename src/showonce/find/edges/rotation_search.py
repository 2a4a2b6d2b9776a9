"""The angle of a nearly round part, which only its details decide, by correlation in polar coordinates."""

from __future__ import annotations

import math

import cv2
import numpy as np

from showonce.align.pyramid import Pyramid
from showonce.align.sampling import make_window_matrices, sample_windows
from showonce.find.edges.appearance import Appearance
from showonce.geometry import Array

_SIDE_PX, _RADIUS_COUNT, _ANGLE_COUNT = 80, 24, 160
_RADIUS_FACTOR = 1.12  # of the box's half length: the window also holds a polygon's corners
_MIN_FREQUENCY = 2  # the first harmonic is mostly the light's direction, or an error in the centre
_POLAR_POINTS = (
    (_SIDE_PX - 1)
    / 2
    * (
        1
        + 1j
        + np.linspace(0.12, 0.97, _RADIUS_COUNT)[:, None]
        * np.exp(1j * np.arange(_ANGLE_COUNT) * math.tau / _ANGLE_COUNT)
    )
)
_POLAR_MAP = np.dstack([_POLAR_POINTS.real, _POLAR_POINTS.imag]).astype(np.float32)


class RotationSearch:
    def __init__(self, appearances: tuple[Appearance, ...]) -> None:
        shape = appearances[0].shape
        self._radius = _RADIUS_FACTOR * shape.box.half_length
        window = np.array([self._radius + 0j]), np.array([self._radius * 1j]), _SIDE_PX
        mask = cv2.dilate(shape.sample_mask(*window)[0], np.ones((3, 3), np.uint8))
        # Rings that lie mostly off the part show the table, which does not rotate with it.
        ring_weights = np.clip(2 * cv2.remap(mask, _POLAR_MAP, None, cv2.INTER_LINEAR).mean(axis=1), 0, 1) ** 2
        spectra = np.mean([_compute_spectra(each.sample_image(*window)[0]) for each in appearances], axis=0)
        self._filter = spectra.conjugate() * ring_weights[:, None]

    def list_rotations(self, pyramid: Pyramid, hypothesis: np.void, symmetry: int, count: int) -> Array:
        """Return the hypothesis at its `count` best angles that differ under the `symmetry`."""
        hypotheses = np.repeat(np.array([hypothesis]), count)
        axes = hypotheses["rotation"][:1] * self._radius
        matrices = make_window_matrices(hypotheses["centre"][:1], axes, 1j * axes, _SIDE_PX)
        spectra = _compute_spectra(sample_windows(pyramid, matrices, _SIDE_PX, _SIDE_PX)[0])
        spectrum = (spectra * self._filter).sum(axis=(0, 1))
        spectrum[np.arange(len(spectrum)) % symmetry > 0] = 0
        scores = np.fft.irfft(spectrum, 4 * _ANGLE_COUNT)
        peaks = np.flatnonzero((scores >= np.roll(scores, 1)) & (scores > np.roll(scores, -1)))
        peaks = peaks[peaks < len(scores) / symmetry]
        peaks = peaks[np.argsort(-scores[peaks], kind="stable")[:count]]
        hypotheses = hypotheses[: len(peaks)]
        hypotheses["rotation"] *= np.exp(1j * peaks * (math.tau / len(scores)))
        return hypotheses


def _compute_spectra(window: Array) -> Array:
    """Return each ring's angular spectrum, of the grey level and of the gradient's magnitude."""
    gradient = cv2.magnitude(cv2.Sobel(window, -1, 1, 0), cv2.Sobel(window, -1, 0, 1))
    rings = np.stack([cv2.remap(each, _POLAR_MAP, None, cv2.INTER_LINEAR) for each in (window, np.sqrt(gradient))])
    spectra = np.fft.rfft(rings)
    spectra[..., :_MIN_FREQUENCY] = 0
    # Partial whitening lets one keyway count against a ring of teeth.
    magnitude = np.abs(spectra)
    spectra /= np.sqrt(magnitude + magnitude.mean(axis=(1, 2), keepdims=True) + 1e-6)
    normalized: Array = spectra / (np.sqrt((np.abs(spectra) ** 2).sum(axis=(1, 2), keepdims=True)) + 1e-9)
    return normalized
