"""Resampling of an image for a network: scaled, rotated, or in tiles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2

from showonce.geometry import Array, Pose

_MAX_BILINEAR_REDUCTION = 1.7  # bilinear sampling aliases beyond this; the pyramid does the rest
_TILE_PX = 576


class ImageSampler:
    """Samples anti-aliased views of one BGR image. Its pyramid is built lazily, so it is not thread-safe."""

    def __init__(self, bgr: Array) -> None:
        self.height, self.width = bgr.shape[:2]
        self._pyramid = [bgr]

    def sample(self, image_from_view: Pose, width: int, height: int) -> Array:
        """Sample a `width` by `height` view. Outside the image, its border is replicated."""
        level = max(math.ceil(math.log2(image_from_view.scale / _MAX_BILINEAR_REDUCTION)), 0)
        while len(self._pyramid) <= level:
            self._pyramid.append(cv2.pyrDown(self._pyramid[-1]))
        matrix, flags = image_from_view.matrix / 2**level, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        source = self._pyramid[level]
        return cv2.warpAffine(source, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)


class TileSpan(NamedTuple):
    """Along one axis of a tile, in cells."""

    input_cells: slice  # of the whole map: what the network is shown
    output_cells: slice  # of the whole map: what this tile supplies

    @property
    def output_in_tile(self) -> slice:
        """`output_cells`, counted within the tile."""
        return slice(self.output_cells.start - self.input_cells.start, self.output_cells.stop - self.input_cells.start)


def iter_tiles(rows: int, columns: int, cell_px: int, margin_px: int) -> Iterator[tuple[TileSpan, TileSpan]]:
    """Yield overlapping tiles of a feature map as (row span, column span), so that memory stays bounded."""

    def split_axis(cells: int) -> list[TileSpan]:
        count, margin = math.ceil(cells * cell_px / _TILE_PX), margin_px // cell_px
        # Even starts keep the maps of twice the stride in step from tile to tile.
        ends = [cells * index // count // 2 * 2 for index in range(count)] + [cells]
        return [
            TileSpan(slice(max(a - margin, 0), min(b + margin, cells)), slice(a, b))
            for a, b in itertools.pairwise(ends)
        ]

    return itertools.product(split_axis(rows), split_axis(columns))
