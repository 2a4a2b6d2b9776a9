"""Detection of periodic texture, such as a grid, a weave or a chessboard, by autocorrelation."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from showonce.align.dense.pyramid import ImagePyramid
from showonce.motion.coarse_search import normalise_band
from showonce.motion.peaks import find_peaks


@dataclass(frozen=True)
class _PeriodParameters:
    """Constants of the period search."""

    window_px: int = 160  # at the pyramid level: bounds the cost of the autocorrelation
    min_period_px: float = 2.5  # at the pyramid level: nearer peaks belong to the central one


_PARAMETERS = _PeriodParameters()


def find_periods(
    pyramid: ImagePyramid, level: int, centre: complex, count: int, min_correlation: float
) -> list[complex]:
    """Return up to `count` shifts, in pixels, at which the autocorrelation near `centre` exceeds `min_correlation`."""
    pixels, ignored = pyramid[level]
    left = min(
        max(round(centre.real / 2**level) - _PARAMETERS.window_px // 2, 0),
        max(pixels.shape[1] - _PARAMETERS.window_px, 0),
    )
    top = min(
        max(round(centre.imag / 2**level) - _PARAMETERS.window_px // 2, 0),
        max(pixels.shape[0] - _PARAMETERS.window_px, 0),
    )
    window = np.s_[top : top + _PARAMETERS.window_px, left : left + _PARAMETERS.window_px]
    valid = (ignored[window] == 0).astype(np.float32) if ignored.size else 1.0
    pattern = normalise_band(cv2.GaussianBlur(pyramid[level].to_float(window), (5, 5), 0.8), valid, sigma=1.0)
    side = cv2.getOptimalDFTSize(max(pattern.shape) * 6 // 5)
    padded = np.zeros((side, side), np.float32)
    padded[: len(pattern), : pattern.shape[1]] = pattern
    spectrum = cv2.dft(padded)
    surface = cv2.idft(cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    threshold = min_correlation * float(surface[0, 0])
    weights = (surface > threshold).astype(np.float32)
    weights[0, 0] = 0
    peaks = np.zeros((count + 8, 4))
    peak_count = find_peaks(cv2.merge([surface, np.zeros_like(surface)]), weights, 0, peaks, 0)
    half = side / 2
    shifts = [complex((x + half) % side - half, (y + half) % side - half) for _, x, y, _ in peaks[:peak_count]]
    return [shift * 2**level for shift in shifts if abs(shift) >= _PARAMETERS.min_period_px][:count]
