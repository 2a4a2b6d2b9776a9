"""The coarse search: thumbnails of the two views, correlated at every angle and scale in range."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from showonce.align.dense.aligner import make_anchored_pose
from showonce.align.dense.pyramid import ImagePyramid
from showonce.geometry import Array, Pose
from showonce.motion.peaks import find_peaks

THUMBNAIL_SIZES = (24, 36, 54, 80)


@dataclass(frozen=True)
class _SearchParameters:
    """The step size and the budgets of the coarse search."""

    min_overlap: float = 0.25  # of the smaller view; with less, chance correlations win
    step_cells: float = 3.6  # neighbouring angles or scales displace a thumbnail's opposite sides by this many cells
    # Correlation cells, about 6 ns each: if the second size is this cheap, the first is skipped.
    cheap_cost: int = 80_000
    max_retry_cost: int = 15_000_000  # costlier searches are not cached, and run only as the first
    max_cost: int = 400_000_000  # above this, only keypoints are used
    max_memory_bytes: int = 200_000_000  # of one bank of spectra


_PARAMETERS = _SearchParameters()


class _Thumbnail(NamedTuple):
    band: Array
    valid: Array  # 1 where the image is used, otherwise 0


class _SpectrumBank(NamedTuple):
    """The base's spectra at one cell size and every angle."""

    spectra: Array
    valid: Array  # the spectrum of its mean footprint
    area: float


class _ScaleStep(NamedTuple):
    """The sampling for one scale."""

    scale: float
    cell: float  # in base pixels
    shape: tuple[int, int]  # of the correlation


def normalise_band(thumbnail: Array, valid: Array | float, sigma: float = 0.55) -> Array:
    """Band-pass and normalise local contrast, so that faint and strong texture weigh alike."""
    band = (thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), sigma)) * valid
    energy = cv2.GaussianBlur(band * band, (0, 0), 2 * sigma)
    normalised: Array = band / np.sqrt(energy + np.float32(0.002 * cv2.mean(energy)[0] + 1e-5))
    return normalised


def _make_thumbnail(pyramid: ImagePyramid, cell: float) -> _Thumbnail:
    """Resample `pyramid` to cells of `cell` pixels, keeping its centre."""
    level = min(max(math.floor(math.log2(cell / 1.5)), 0), pyramid.top_level)
    source, ratio = pyramid[level], cell / 2**level
    size = max(round(pyramid.width / cell), 2), max(round(pyramid.height / cell), 2)
    corner = pyramid.centre / 2**level - ratio * complex(size[0] - 1, size[1] - 1) / 2
    warp = np.array([[ratio, 0, corner.real], [0, ratio, corner.imag]])

    def downsample(values: Array) -> Array:
        blurred = cv2.GaussianBlur(values.astype(np.float32, copy=False), (0, 0), 0.5 * ratio)
        return cv2.warpAffine(blurred, warp, size, None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)

    valid = (
        (downsample(source.ignored) < 0.5).astype(np.float32)
        if source.ignored.size
        else np.ones(size[::-1], np.float32)
    )
    return _Thumbnail(normalise_band(downsample(source.to_float()), valid), valid)


def _compute_spectrum(values: Array, shape: tuple[int, int]) -> Array:
    padded = np.zeros(shape, np.float32)
    padded[: len(values), : values.shape[1]] = values
    return cv2.dft(padded, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64)[..., 0]


def _invert_spectrum(spectrum: Array) -> None:
    pairs = spectrum.view(np.float32).reshape(*spectrum.shape, 2)
    cv2.dft(pairs, pairs, cv2.DFT_INVERSE | cv2.DFT_SCALE)


def _split_range(low: float, high: float, step: float) -> Array:
    """Return the midpoints of equal intervals no longer than `step`."""
    count = max(math.ceil((high - low) / step - 1e-9), 1)
    return low + (np.arange(count) + 0.5) * (high - low) / count


class CoarseSearch:
    """Proposes poses for new images of one size. The smaller view spans `thumbnail_size` cells."""

    def __init__(
        self,
        base: ImagePyramid,
        size: tuple[int, int],
        angle: tuple[float, float],
        scale: tuple[float, float],
        thumbnail_size: float,
    ) -> None:
        self._base, self._thumbnail_size = base, thumbnail_size
        step = _PARAMETERS.step_cells / thumbnail_size
        self._angles = _split_range(*angle, math.degrees(step))
        self._scale_steps = []
        angles_rad = np.radians(self._angles)
        cos, sin = np.abs(np.cos(angles_rad)), np.abs(np.sin(angles_rad))
        base_shape = np.array([base.height, base.width])
        extent = np.array([base.height * cos + base.width * sin, base.width * cos + base.height * sin]).max(axis=1)
        extent = np.minimum(extent, 1.1 * base_shape.max())  # a rotated image's corners have little area
        for log_scale in _split_range(math.log(scale[0]), math.log(scale[1]), step):
            step_scale = math.exp(log_scale) if scale[0] < scale[1] else scale[0]
            view = np.array(size[::-1]) / step_scale
            smaller = min(base.size, math.sqrt(view.prod()))
            # Few sizes: few banks.
            cell = base.size / thumbnail_size / 2 ** (round(3 * math.log2(base.size / smaller)) / 3)
            sides = (np.maximum(extent, view) + 0.35 * np.minimum(extent, view)) / cell
            height, width = (cv2.getOptimalDFTSize(math.ceil(side / 4)) * 4 for side in sides)
            self._scale_steps.append(_ScaleStep(step_scale, cell, (height, width)))
        self.cost = len(self._angles) * sum(math.prod(scale_step.shape) for scale_step in self._scale_steps)
        self.memory = 4 * len(self._angles) * max(math.prod(scale_step.shape) for scale_step in self._scale_steps)
        self._banks: dict[tuple[float, tuple[int, int]], _SpectrumBank] = {}

    def prepare(self) -> None:
        """Precompute the base's spectra."""
        for scale_step in self._scale_steps if self.cost <= _PARAMETERS.max_retry_cost else ():
            self._get_bank(scale_step)

    def _get_bank(self, scale_step: _ScaleStep) -> _SpectrumBank:
        if bank := self._banks.get(scale_step[1:]):
            return bank
        thumbnail = _make_thumbnail(self._base, scale_step.cell)
        height, width = scale_step.shape
        centre = complex(*(np.array(thumbnail.valid.shape[::-1]) - 1)) / 2
        # Two angles share each complex transform, as its real and imaginary parts.
        rotated = np.zeros(((len(self._angles) + 1) // 2, height, width, 2), np.float32)
        valid = np.zeros(scale_step.shape, np.float32)
        for index, angle in enumerate(self._angles.tolist()):
            warp = make_anchored_pose(centre, complex(width - 1, height - 1) / 2, angle, 1).matrix
            rotated[index // 2, ..., index % 2] = cv2.warpAffine(
                thumbnail.band, warp, (width, height), None, cv2.INTER_CUBIC
            )
            valid += cv2.warpAffine(thumbnail.valid, warp, (width, height))
        for pair in rotated:
            cv2.dft(pair, pair)
        footprint = _compute_spectrum(valid / len(self._angles), scale_step.shape)
        bank = _SpectrumBank(rotated.view(np.complex64)[..., 0], footprint, float(thumbnail.valid.sum()))
        if self.cost <= _PARAMETERS.max_retry_cost:
            self._banks[scale_step[1:]] = bank
        return bank

    def propose(self, new: ImagePyramid, count: int) -> list[Pose]:
        """Return up to `count` distinct new_from_base poses, best first."""
        peaks = np.concatenate([self._correlate(new, scale_step) for scale_step in self._scale_steps])
        peaks = peaks[np.argsort(-peaks[:, 0].real, kind="stable")[: 12 * count]]
        heights, centres, log_factors = peaks[:, 0].real, peaks[:, 1], peaks[:, 2]
        poses: list[Pose] = []
        remaining = np.ones(len(peaks), bool)
        while remaining.any() and len(poses) < count:
            best = int(remaining.argmax())
            if heights[best] < 0.55 * heights[0]:
                break
            change = log_factors - log_factors[best]
            change.imag = (change.imag + math.pi) % math.tau - math.pi
            cell = min(self._base.size, new.size / math.exp(log_factors[best].real)) / self._thumbnail_size
            is_same_peak = (
                remaining
                & (np.abs(centres - centres[best]) < 2 * cell)
                & (np.abs(change) < 1.6 * _PARAMETERS.step_cells / self._thumbnail_size)
            )
            # The same peak shows at neighbouring angles and scales, and their mean lies between the steps.
            weights = np.maximum(heights - 0.6 * heights[best], 0) * is_same_peak
            weights /= weights.sum()
            log_factor = log_factors[best] + weights @ change
            angle = -math.degrees(log_factor.imag) if len(self._angles) > 1 else float(self._angles[0])
            scale = math.exp(log_factor.real) if len(self._scale_steps) > 1 else self._scale_steps[0].scale
            poses.append(make_anchored_pose(complex(weights @ centres), new.centre, angle, scale))
            remaining &= ~is_same_peak
        return poses

    def _correlate(self, new: ImagePyramid, scale_step: _ScaleStep) -> Array:
        """Return a row per peak: its height, the new centre in the base, and the log of the pose's factor."""
        bank, thumbnail = self._get_bank(scale_step), _make_thumbnail(new, scale_step.cell * scale_step.scale)
        height, width = scale_step.shape
        overlap = bank.valid * _compute_spectrum(thumbnail.valid, scale_step.shape).conj()
        _invert_spectrum(overlap)
        min_overlap = max(_PARAMETERS.min_overlap * min(bank.area, float(thumbnail.valid.sum())), 1)
        # Chance correlation grows as the square root of the overlap.
        weights = (overlap.real >= min_overlap) / np.sqrt(np.maximum(overlap.real, 1))
        spectrum = _compute_spectrum(thumbnail.band, scale_step.shape).conj()
        product = np.empty(scale_step.shape, np.complex64)
        pairs = product.view(np.float32).reshape(height, width, 2)
        peaks, count = np.zeros((96, 4)), 0
        for index, rotated in enumerate(bank.spectra):
            np.multiply(rotated, spectrum, product)
            cv2.dft(pairs, pairs, cv2.DFT_INVERSE)
            count = find_peaks(pairs, weights, 2 * index, peaks, count)
        heights, x, y, index = peaks[:count][peaks[:count, 3] < len(self._angles)].T
        rows, columns = thumbnail.valid.shape
        x = (x + (columns - 1) / 2 + 0.5) % width - width / 2
        y = (y + (rows - 1) / 2 + 0.5) % height - height / 2
        angles_rad = np.radians(self._angles[index.astype(int)])
        centres = self._base.centre + scale_step.cell * (x + 1j * y) * np.exp(1j * angles_rad)
        return np.column_stack([heights / (height * width), centres, math.log(scale_step.scale) - 1j * angles_rad])


def plan_searches(
    base: ImagePyramid, angle: tuple[float, float], scale: tuple[float, float], width: int, height: int
) -> list[CoarseSearch]:
    """Return searches of increasing resolution, without those too coarse to save time or over budget."""
    searches = [CoarseSearch(base, (width, height), angle, scale, thumbnail_size) for thumbnail_size in THUMBNAIL_SIZES]
    first, *later = searches[1:] if searches[1].cost <= _PARAMETERS.cheap_cost else searches
    if first.cost > _PARAMETERS.max_cost or first.memory > _PARAMETERS.max_memory_bytes:
        return []
    return [first, *(search for search in later if search.cost <= _PARAMETERS.max_retry_cost)]
