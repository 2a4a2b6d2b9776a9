"""Images at the scale at which the networks work, and their feature maps."""

from __future__ import annotations

import copy
import itertools

import cv2
import numpy as np

from showonce.find.config import SearchRequest
from showonce.geometry import Array, Pose
from showonce.nets.backbone import CHANNELS, Backbone
from showonce.nets.srl import CELL_PX, STAGE, WINDOW_PX

_TILE_CELLS = 58
_TILE_MARGIN_CELLS = 6  # pixels further away than this do not reach a cell
_DITHER_LEVELS = 10
_DITHER_PATTERN = (
    np.random.default_rng(0).integers(0, _DITHER_LEVELS + 1, (CELL_PX, CELL_PX, 1), np.uint8).repeat(3, axis=2)
)


class ScaledImage:
    """A BGR image at `zoom` network pixels per image pixel. Only the requested views are resampled."""

    def __init__(self, bgr: Array, zoom: float) -> None:
        self.zoom = zoom
        self._size = np.array(bgr.shape[1::-1])
        self._pixels, pyramid_scale = bgr, 1.0
        while zoom <= pyramid_scale / 2:
            self._pixels, pyramid_scale = cv2.pyrDown(self._pixels), pyramid_scale / 2
        self._pixels_from_image = np.diag([pyramid_scale, pyramid_scale])
        self.image_from_cells = Pose(scale=CELL_PX / zoom)

    def make_mirrored(self) -> ScaledImage:
        """Return the image reflected in its x axis, which maps (x, y) to (x, -y)."""
        mirror = copy.copy(self)
        mirror._pixels_from_image = self._pixels_from_image * (1, -1)
        return mirror

    def _sample_view(self, image_from_view: Pose, size: tuple[int, int]) -> Array:
        matrix = self._pixels_from_image @ image_from_view.matrix
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return _add_dither(cv2.warpAffine(self._pixels, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))

    def sample_window(
        self, x: float, y: float, angle: float = 0.0, zoom: float | None = None, rows: int = WINDOW_PX
    ) -> Array:
        """Return a window of `rows` by WINDOW_PX pixels centred on (x, y), with the image rotated by `angle`."""
        centre_from_window = Pose(-(WINDOW_PX - 1) / 2, -(rows - 1) / 2)
        return self._sample_view(Pose(x, y, -angle, 1 / (zoom or self.zoom)) @ centre_from_window, (WINDOW_PX, rows))

    def compute_features(self, backbone: Backbone, request: SearchRequest) -> Array:
        """Return the whole image's feature map, computed in tiles so that memory does not grow with the frame."""
        columns, rows = np.ceil(self._size * self.zoom / CELL_PX).astype(int).tolist()
        features = np.empty((CHANNELS[STAGE], rows, columns), np.float32)
        for (top, bottom), (left, right) in itertools.product(_split_into_tiles(rows), _split_into_tiles(columns)):
            request.check_deadline()
            x, y = max(left - _TILE_MARGIN_CELLS, 0), max(top - _TILE_MARGIN_CELLS, 0)
            tile_columns, tile_rows = (
                min(right + _TILE_MARGIN_CELLS, columns) - x,
                min(bottom + _TILE_MARGIN_CELLS, rows) - y,
            )
            image_from_tile = self.image_from_cells @ Pose(x, y, 0, 1 / CELL_PX)
            (tile,) = backbone(self._sample_view(image_from_tile, (tile_columns * CELL_PX, tile_rows * CELL_PX)))
            features[:, top:bottom, left:right] = tile[:, top - y : bottom - y, left - x : right - x]
        return features


def _add_dither(view: Array) -> Array:
    """Add the same low-amplitude noise pattern to every cell.

    On plain surfaces the backbone's features follow the camera's noise, so a change of gain would look like another
    part. A fixed pattern masks that noise.
    """
    height, width = view.shape[:2]
    dither = np.tile(_DITHER_PATTERN, (height // CELL_PX + 1, width // CELL_PX + 1, 1))[:height, :width]
    return cv2.addWeighted(view, 1 - _DITHER_LEVELS / 255, dither, 1, 0)


def _split_into_tiles(cell_count: int) -> list[tuple[int, int]]:
    tile_count = -(-cell_count // _TILE_CELLS)
    return list(itertools.pairwise(cell_count * index // tile_count for index in range(tile_count + 1)))
