"""Calibration boards: geometry, rendering and corner detection."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np
from scipy.spatial import KDTree

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.images import ImageLike, read_image, to_bgr8, to_grey

MAX_CORNERS_PER_SIDE = 100
MIN_CORNERS = 8
_MARKER_FRACTION = 0.7
_DICTIONARY = "4x4_1000"
# Detection tries these image sizes in order; corners are always refined at full resolution. A chessboard is detected
# entirely or not at all, so a small size comes first; ChArUco would lose markers.
_SEARCH_SIDES_PX = {"chessboard": (1000, 2000, 500, 4000), "charuco": (2000, 4000, 1000)}
_SUBPIXEL_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-3)
_SPEC_PATTERN = re.compile(
    r"(chessboard|charuco):(\d{1,4})[x\u00d7](\d{1,4}):(\d+\.?\d*)(?::(\d+\.?\d*)(?::(?:dict_)?(\w+)(:legacy)?)?)?"
)


class BoardNotFound(InputError):
    """The image does not show enough of the board."""


@dataclass(frozen=True, eq=False)
class BoardView:
    """The board corners detected in one image."""

    name: str
    size: tuple[int, int]  # of the image: width, height
    corner_ids: Array  # (n,), counted along the rows from 0
    points: Array  # (n, 3), millimetres on the board
    pixels: Array  # (n, 2)


@dataclass(frozen=True)
class Board:
    """`columns` and `rows` count inner corners: one fewer than the squares."""

    kind: Literal["chessboard", "charuco"]
    columns: int
    rows: int
    square_mm: float
    marker_mm: float = 0.0  # 0: the size that `showonce calibrate board` prints
    dictionary: str = _DICTIONARY
    legacy: bool = False  # the layout of OpenCV before 4.6

    def __post_init__(self) -> None:
        if not (3 <= self.columns <= MAX_CORNERS_PER_SIDE and 3 <= self.rows <= MAX_CORNERS_PER_SIDE):
            raise InputError(
                f"a board has 3 to {MAX_CORNERS_PER_SIDE} inner corners a side, not {self.columns}x{self.rows}"
            )
        if not 0.2 <= self.square_mm <= 1000 or not 0 <= self.marker_mm < self.square_mm:
            raise InputError(
                f"a board's squares are 0.2 to 1000 mm and larger than its markers, not {self.square_mm:g} mm"
            )
        if self.kind == "charuco" and (self.columns + 1) * (self.rows + 1) // 2 > len(
            self._marker_dictionary.bytesList
        ):
            raise InputError(f"the dictionary {self.dictionary} has too few markers for {self.columns}x{self.rows}")

    @classmethod
    def parse(cls, text: str) -> Board:
        """`chessboard:4x6:30`, `charuco:9x7:20`, or another maker's `charuco:9x7:20:15:5x5_100[:legacy]`."""
        spec = _SPEC_PATTERN.fullmatch(text.lower().replace(" ", "").replace("mm", "").replace(",", "."))
        if spec is None:
            raise InputError(
                f"cannot read the board {text!r}; write chessboard:4x6:30 or charuco:9x7:20 (inner corners, then the "
                "side of a square in millimetres)"
            )
        kind, columns, rows, square, marker, dictionary, legacy = spec.groups()
        return cls(
            "charuco" if kind == "charuco" else "chessboard",
            *(int(columns), int(rows)),
            *(float(square), float(marker or 0)),
            dictionary=dictionary or _DICTIONARY,
            legacy=bool(legacy),
        )

    def __str__(self) -> str:
        text = f"{self.kind}:{self.columns}x{self.rows}:{self.square_mm:g}"
        if self.marker_mm or self.legacy or self.dictionary != _DICTIONARY:
            text += f":{self._marker_fraction * self.square_mm:g}:{self.dictionary}{':legacy' * self.legacy}"
        return text

    @property
    def points(self) -> Array:
        """The inner corners from the first: x along a row, y down the sheet, z into it."""
        y, x = np.mgrid[: self.rows, : self.columns].reshape(2, -1) * self.square_mm
        return np.column_stack([x, y, np.zeros_like(x)])

    @property
    def quarter_turns(self) -> tuple[int, ...]:
        """The rotations, in multiples of 90 degrees, under which the board looks identical."""
        if self.kind == "charuco" or (self.columns + self.rows) % 2:
            return (0,)
        return (0, 1, 2, 3) if self.columns == self.rows else (0, 2)

    @property
    def sheet_mm(self) -> tuple[float, float]:
        """The width and height of `render`'s image: the squares plus a margin of half a square."""
        return (self.columns + 2) * self.square_mm, (self.rows + 2) * self.square_mm

    def render(self, px_per_mm: float) -> Array:
        """Render the board with its margin. `px_per_mm` is rounded to give an even number of pixels per square."""
        square = 2 * max(round(px_per_mm * self.square_mm / 2), 1)
        if self.kind == "charuco":
            pattern = self._charuco.generateImage(((self.columns + 1) * square, (self.rows + 1) * square))
        else:
            white = np.indices((self.rows + 1, self.columns + 1)).sum(0) % 2
            pattern = np.kron(white.astype(np.uint8), np.full((square, square), 255, np.uint8))
        return np.pad(pattern, square // 2, constant_values=255)

    def detect(self, image: ImageLike, name: str = "the image") -> BoardView:
        """Detect the corners with sub-pixel accuracy. A chessboard must be fully visible; ChArUco need not be."""
        full_depth = to_grey(read_image(image))
        grey = full_depth if full_depth.dtype == np.uint8 else to_grey(to_bgr8(full_depth))
        find = self._find_charuco if self.kind == "charuco" else self._find_chessboard
        for scale in dict.fromkeys(min(side / max(grey.shape), 1.0) for side in _SEARCH_SIDES_PX[self.kind]):
            if min(grey.shape) * scale < 32:
                continue
            corner_ids, pixels = find(cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
            if len(corner_ids) >= MIN_CORNERS and _is_nondegenerate(self.points[corner_ids]):
                pixels = self._refine_corners(full_depth, (pixels + 0.5) / scale - 0.5)
                return BoardView(name, (grey.shape[1], grey.shape[0]), corner_ids, self.points[corner_ids], pixels)
        raise BoardNotFound(f"{name} does not show the board {self} (which counts inner corners, not squares)")

    @property
    def _marker_fraction(self) -> float:
        return self.marker_mm / self.square_mm or _MARKER_FRACTION

    @cached_property
    def _marker_dictionary(self) -> cv2.aruco.Dictionary:
        dictionary_id = getattr(cv2.aruco, f"DICT_{self.dictionary.upper()}", None)
        if dictionary_id is None:
            raise InputError(f"unknown marker dictionary {self.dictionary!r}; OpenCV's have names such as 5x5_100")
        return cv2.aruco.getPredefinedDictionary(dictionary_id)

    @cached_property
    def _charuco(self) -> cv2.aruco.CharucoBoard:
        board = cv2.aruco.CharucoBoard(
            (self.columns + 1, self.rows + 1), 1.0, self._marker_fraction, self._marker_dictionary
        )
        board.setLegacyPattern(self.legacy)
        return board

    def _find_charuco(self, grey: Array) -> tuple[Array, Array]:
        pixels, corner_ids, _, _ = cv2.aruco.CharucoDetector(self._charuco).detectBoard(grey)
        return _NO_CORNERS if corner_ids is None else (corner_ids.ravel(), pixels.reshape(-1, 2))

    def _find_chessboard(self, grey: Array) -> tuple[Array, Array]:
        # LARGER detects a corner count that is too small; without it, any sub-grid of the board would match. EXHAUSTIVE
        # detects harder boards, but can mistake print beside the board for an extra row.
        for flags in cv2.CALIB_CB_LARGER, cv2.CALIB_CB_LARGER | cv2.CALIB_CB_EXHAUSTIVE:
            found, pixels, grid = cv2.findChessboardCornersSBWithMeta(grey, (self.columns, self.rows), flags)
            if found and sorted(grid.shape) == sorted((self.rows, self.columns)):
                break
        else:
            return _NO_CORNERS
        corners = pixels.reshape(*grid.shape, 2)
        if grid.shape[0] != self.rows:
            corners = corners.swapaxes(0, 1)
        (a, b), (c, d) = corners[0, -1] - corners[0, 0], corners[-1, 0] - corners[0, 0]
        if a * d < b * c:
            corners = corners[::-1]
        if _is_first_square_light(grey, corners):
            corners = corners[::-1, ::-1]
        return np.arange(self.rows * self.columns), corners.reshape(-1, 2)

    def _refine_corners(self, grey: Array, pixels: Array) -> Array:
        spacing = np.percentile(KDTree(pixels).query(pixels, 2)[0][:, 1], 20)
        # Of a square, holding no other edge.
        clear_fraction = (1 - self._marker_fraction) / 2 if self.kind == "charuco" else 0.3
        half_window_px = int(np.clip(clear_fraction * spacing - 1, 2, 25))
        corners = np.clip(pixels, 0, np.subtract(grey.shape[::-1], 1)).astype(np.float32)
        source = grey if grey.dtype == np.uint8 else grey.astype(np.float32)
        return (
            cv2.cornerSubPix(source, corners, (half_window_px, half_window_px), (-1, -1), _SUBPIXEL_CRITERIA)
            .reshape(-1, 2)
            .astype(float)
        )


_NO_CORNERS = np.empty(0, int), np.empty((0, 2))


def _is_nondegenerate(points: Array) -> bool:
    """Return whether the corners determine a pose even with any one of them removed."""
    return all(np.linalg.matrix_rank(rest - rest[0]) == 2 for rest in (points[1:], points[:-1])) and all(
        np.unique(points[:, axis], return_counts=True)[1].max() <= len(points) - 2 for axis in (0, 1)
    )


def _is_first_square_light(grey: Array, corners: Array) -> bool:
    x, y = np.moveaxis((corners[:-1, :-1] + corners[1:, 1:]) / 2, -1, 0).round().astype(int)
    intensities, is_odd = grey[y, x], np.indices(x.shape).sum(0) % 2 == 1
    return bool(intensities[~is_odd].mean() > intensities[is_odd].mean())
