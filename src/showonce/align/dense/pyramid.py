"""An image pyramid for dense alignment, and the tiling of its levels."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from showonce.align.dense import sampling
from showonce.geometry import Array
from showonce.images import to_grey

EMPTY_MASK = np.zeros((0, 0), np.uint8)
MIN_SIDE_PX = 8
_SPLINE_SUPPORT = np.ones((5, 5), np.uint8)
_REGIONS_PER_SIDE = 6  # tiles are taken round-robin from a grid of this many regions per side


class PyramidLevel(NamedTuple):
    pixels: Array  # uint16
    ignored: Array  # nonzero where a sample would touch an ignored pixel; empty for none

    def to_float(self, window: tuple[slice, slice] = np.s_[:, :]) -> Array:
        """Return the pixels in `window` as float32 from 0 to 255."""
        grey: Array = self.pixels[window] * np.float32(1 / 257)
        return grey


class ImagePyramid:
    """A grey image and its lazily built pyramid. Level n has pixel (x, y) at (x, y) / 2**n."""

    def __init__(self, image: Array, ignore: Array | None = None) -> None:
        grey = to_grey(image)
        if grey.dtype == np.uint8:  # in 8 bits, downsampling would round away faint detail; a repeated byte is x257
            grey = cv2.merge([grey, grey]).view(np.uint16)[..., 0]
        self.height, self.width = grey.shape
        self.size = math.sqrt(self.width * self.height)
        self.centre = complex(self.width - 1, self.height - 1) / 2
        self.top_level = max(int(math.log2(min(grey.shape) / MIN_SIDE_PX)), 0)
        self._ignore: dict[int, Array] = {} if ignore is None else {0: ignore.view(np.uint8) * np.uint8(255)}
        self._levels = {0: PyramidLevel(grey, self._build_ignore_mask(0))}

    def __getitem__(self, level: int) -> PyramidLevel:
        if level not in self._levels:
            pixels = cv2.pyrDown(self[level - 1].pixels)
            if self._ignore:
                self._ignore[level] = cv2.pyrDown(self._ignore[level - 1])
            self._levels[level] = PyramidLevel(pixels, self._build_ignore_mask(level))
        return self._levels[level]

    def _build_ignore_mask(self, level: int) -> Array:
        if not self._ignore:
            return EMPTY_MASK
        return cv2.dilate((self._ignore[level] > 25).view(np.uint8), _SPLINE_SUPPORT)

    def estimate_noise(self) -> float:
        """Return the noise's standard deviation in grey levels, from the median second difference."""
        step = max(int(self.size) // 100, 1)
        rows = [self[0].to_float(np.s_[i : self.height - 2 + i : step, :]) for i in range(3)]
        curvature = rows[0] - 2 * rows[1] + rows[2]
        second_difference = curvature[:, :-2:step] - 2 * curvature[:, 1:-1:step] + curvature[:, 2::step]
        return max(float(np.median(np.abs(second_difference))) / (6 * 0.6745), 0.3)


class Tiling(NamedTuple):
    corners: Array  # of the tiles, most useful first
    energy: Array  # each tile's squared gradient per pixel
    noise_energy: float  # the energy of a tile that shows only noise
    texture_energy: float  # a tile with this much more counts as half textured


def build_tiling(pyramid: ImagePyramid, level: int, tile_size: int, noise_sigma: float) -> Tiling:
    """Order a level's tiles so that every prefix is both textured and spread over the image."""
    pixels, ignored = pyramid[level]
    height, width = pixels.shape
    xs, ys = (np.arange((side - 1) % tile_size // 2 - tile_size, side, tile_size) for side in (width, height))
    corners = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2).astype(np.int64)
    records = np.empty((len(corners), sampling.COLUMN_COUNT))
    count = sampling.compare_tiles(pixels, ignored, pixels, EMPTY_MASK, corners, tile_size, np.eye(3), records)
    records = records[:count]
    corners = np.rint(records[:, [sampling.X, sampling.Y]] - tile_size / 2).astype(np.int64)
    energy = records[:, sampling.BASE_ENERGY] / records[:, sampling.PIXEL_COUNT]
    typical, white_noise_energy = (
        0.02 * float(energy.sum()) / max(count, 1),
        2 * compute_noise_energy(noise_sigma, level),
    )
    # Demosaicing and compression correlate the noise; in a mostly plain scene the lowest-energy tiles measure it.
    noise_energy = (
        max(white_noise_energy, min(2.5 * float(np.quantile(energy, 0.1)), typical)) if count else white_noise_energy
    )
    texture_energy = white_noise_energy + typical
    region = (corners[:, 0] + tile_size // 2) * _REGIONS_PER_SIDE // width * _REGIONS_PER_SIDE + (
        corners[:, 1] + tile_size // 2
    ) * _REGIONS_PER_SIDE // height
    by_region = np.lexsort((-energy, region))
    rank = np.empty(count)
    rank[by_region] = np.arange(count) - np.searchsorted(region[by_region], region[by_region])
    order = np.argsort(
        (rank + 1) * (1 + texture_energy / (energy + 1e-9)) / np.sqrt(np.sqrt(energy + 1e-9)), kind="stable"
    )
    return Tiling(np.ascontiguousarray(corners[order]), energy[order], noise_energy, texture_energy)


def compute_noise_energy(noise_sigma: float, level: int) -> float:
    """Return the squared gradient per pixel that white noise gives a tile at `level`."""
    return noise_sigma**2 * (0.39 if level == 0 else 0.15 / 4**level)
