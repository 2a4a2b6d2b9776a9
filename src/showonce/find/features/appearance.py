"""The part's appearance: its bounding box, a whitening against the teach image, and its cells' descriptors."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from showonce.errors import InputError
from showonce.find.config import SearchRequest
from showonce.find.features.descriptors import DIMENSIONS, DescriptorExtractor
from showonce.find.features.linear_algebra import multiply_planes, normalize_cells
from showonce.find.part_definition import PartDefinition
from showonce.geometry import Array, Pose, Region, wrap_angle
from showonce.nets.views import ImageSampler

MIN_SIDE_PX = 5
COARSE_SIZE_CELLS = 8.0  # the part's size in the coarse search
FINE_SIZE_CELLS = 15.0  # and in the cell fit
_MAX_ELONGATION = 4.0  # a thinner part is sized as if it were this wide, or it would be hundreds of cells long
_OUTLINE_MARGIN = 0.06  # of the part's size: cells this far outside its outline still describe it
_SAMPLES_PER_CELL, _PADDING_SAMPLES = 4, 8  # of the weight map; the padding holds the outline margin
_MAX_BORDER_FRACTION = 0.01
_CENTRE_WEIGHT_SIGMA = 0.8  # in half sides: without an outline, the region's corners are probably background
_SEARCH_MARGIN = 0.15  # of each side, on each side
_CONTEXT_CELLS = 2
_MIN_RADIUS_CELLS = 3  # cells: the fit searches this far round each one
_MAX_BACKGROUND_CELLS = 96
_WHITENING_FLOOR = 0.4
_COLOUR_CAST = 20.0  # Lab units that a change of light may add to a grey part


@dataclass(frozen=True, eq=False)
class OrientedBox:
    """The part's minimum-area bounding box. Its frame has the box's centre as origin, and its axes along the sides."""

    image_from_box: Pose
    sides: tuple[float, float]
    size: float  # in pixels: about the root of the box's area
    is_outlined: bool  # by a mask or against a plain background; otherwise the box is the whole region
    _weights: Array
    _weights_from_box: Pose

    @classmethod
    def from_definition(cls, definition: PartDefinition) -> OrientedBox:
        silhouette = _select_silhouette(definition).astype(np.uint8)
        is_outlined = not silhouette.all()
        bounds = Region(*cv2.boundingRect(silhouette))
        if max(bounds.width, bounds.height) < MIN_SIDE_PX:
            raise InputError(
                f"the part is only {bounds.width}x{bounds.height} pixels; it must be {MIN_SIDE_PX} or more long"
            )
        (x, y), (width, height), rectangle_angle = cv2.minAreaRect(cv2.findNonZero(silhouette))
        angle = wrap_angle(-rectangle_angle, 90)
        if round((angle + rectangle_angle) / 90) % 2:
            width, height = height, width
        margin_px = _OUTLINE_MARGIN * _compute_size(width + 1, height + 1) if is_outlined else 0.0
        sides = width + 1 + 2 * margin_px, height + 1 + 2 * margin_px
        size = _compute_size(*sides)

        step = size / FINE_SIZE_CELLS / _SAMPLES_PER_CELL
        origin = _PADDING_SAMPLES - 0.5
        weights_from_crop = Pose(origin, origin, 0, 1 / step) @ Pose(0.5 - bounds.x, 0.5 - bounds.y)
        grid = round(bounds.width / step) + 2 * _PADDING_SAMPLES, round(bounds.height / step) + 2 * _PADDING_SAMPLES

        def resample(plane: Array) -> Array:
            smooth = cv2.blur(plane.astype(np.float32), (math.ceil(step) | 1,) * 2)
            return cv2.warpAffine(smooth, weights_from_crop.matrix, grid)

        weights = resample(silhouette)
        if is_outlined:
            disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(margin_px / step) + 1,) * 2)
            dilated, mask = cv2.dilate(weights, disc), definition.mask
            weights = dilated if mask is None else np.maximum(dilated * (1 - resample(~mask)), weights)
        else:
            xs, ys = (
                (np.arange(n) - (n - 1) / 2) / ((n / 2 - _PADDING_SAMPLES + 0.5) * _CENTRE_WEIGHT_SIGMA) for n in grid
            )
            weights *= np.exp(-0.5 * (ys[:, None] ** 2 + xs**2))
        crop_from_box = Pose(x, y, angle)
        image_from_box = Pose(definition.region.x, definition.region.y) @ crop_from_box
        return cls(image_from_box, sides, size, is_outlined, weights, weights_from_crop @ crop_from_box)

    def compute_weights(self, box_from_cells: Pose, rows: int, columns: int) -> Array:
        """Return the weight of each cell of a view. The weights sum to 1."""
        pose = self._weights_from_box @ box_from_cells
        blurred = cv2.GaussianBlur(self._weights, (0, 0), 0.3 * pose.scale)
        weights = cv2.warpAffine(blurred, pose.matrix, (columns, rows), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        weights[weights < 0.1 * weights.max()] = 0
        return np.asarray(weights / max(weights.sum(), 1e-9), np.float32)


def _select_silhouette(definition: PartDefinition) -> Array:
    """Return the silhouette, unless it touches the border or is tiny: it may then be a highlight or the background."""
    silhouette = definition.silhouette
    border = np.concatenate([silhouette[0], silhouette[-1], silhouette[:, 0], silhouette[:, -1]])
    is_too_small = max(cv2.boundingRect(silhouette.astype(np.uint8))[2:]) < MIN_SIDE_PX
    return definition.used if is_too_small or border.mean() >= _MAX_BORDER_FRACTION else silhouette


def _compute_size(width: float, height: float) -> float:
    length = max(width, height)
    return math.sqrt(length * max(min(width, height), length / _MAX_ELONGATION))


@dataclass(frozen=True)
class Window:
    """A view of an odd number of cells, of which the central one lies on the box's origin."""

    box_from_centre: Pose
    rows: int
    columns: int

    @classmethod
    def from_sides(cls, sides: tuple[float, float], cell_px: float, angle: float, margin_cells: float) -> Window:
        """Return a window that contains a box of `sides`, rotated by `angle`, in cells of `cell_px` pixels."""
        radii = np.abs(Pose(angle=angle).matrix[:, :2]) @ sides / (2 * cell_px) + margin_cells
        columns, rows = (2 * np.rint(radii).clip(_MIN_RADIUS_CELLS).astype(int) + 1).tolist()
        return cls(Pose(0, 0, -angle, cell_px), rows, columns)

    @property
    def box_from_cells(self) -> Pose:
        return self.box_from_centre @ Pose(-(self.columns // 2), -(self.rows // 2))

    def describe_image(self, extractor: DescriptorExtractor, sampler: ImageSampler, image_from_box: Pose) -> Array:
        return extractor.describe_view(sampler, image_from_box @ self.box_from_cells, self.rows, self.columns)


class AppearanceModel:
    """One rendering of the teach image, such as in colour or in grey."""

    def __init__(self, bgr: Array, box: OrientedBox, extractor: DescriptorExtractor) -> None:
        self.bgr, self.box = bgr, box
        sampler = ImageSampler(bgr)
        self._whitening, self._offset = _compute_whitening(_describe_background(sampler, box, extractor))
        padded_sides = (1 + 2 * _SEARCH_MARGIN) * box.sides[0], (1 + 2 * _SEARCH_MARGIN) * box.sides[1]
        self.window = window = Window.from_sides(padded_sides, box.size / FINE_SIZE_CELLS, 0.0, _CONTEXT_CELLS)
        self.rows, self.columns, self.weights, self.cells, self.raw_cells = self.extract_part_cells(
            extractor, sampler, window
        )
        self._chroma = self._sample_chroma(sampler, box.image_from_box)

    def _sample_chroma(self, sampler: ImageSampler, image_from_box: Pose) -> Array:
        """Return Lab's a and b at each taught cell, as complex numbers."""
        view = sampler.sample(image_from_box @ self.window.box_from_cells, self.window.columns, self.window.rows)
        lab = cv2.cvtColor(cv2.blur(view, (3, 3)), cv2.COLOR_BGR2Lab)[self.rows, self.columns] - 128.0
        return np.asarray(lab[:, 1] + 1j * lab[:, 2])

    def measure_colour_difference(self, sampler: ImageSampler, frame_from_box: Pose) -> float:
        """Return 0 for the taught colours and nearly 1 for opposite ones. The descriptors mostly encode shape."""
        observed = self._sample_chroma(sampler, frame_from_box)
        difference, magnitude = np.abs(observed - self._chroma), np.abs(observed) + np.abs(self._chroma)
        return float((self.weights * difference).sum() / ((self.weights * magnitude).sum() + _COLOUR_CAST))

    def whiten(self, cells: Array) -> Array:
        """Attenuate the directions that are common in the teach image."""
        whitened = multiply_planes(self._whitening, cells)
        whitened += self._offset[:, None, None]
        return whitened

    def extract_part_cells(
        self, extractor: DescriptorExtractor, sampler: ImageSampler, window: Window
    ) -> tuple[Array, Array, Array, Array, Array]:
        """Return the rows, columns, weights, and whitened and raw descriptors of the part's cells in `window`."""
        weights = self.box.compute_weights(window.box_from_cells, window.rows, window.columns)
        rows, columns = np.nonzero(weights)
        raw = window.describe_image(extractor, sampler, self.box.image_from_box)
        whitened = self.whiten(raw)[:, rows, columns]
        # A cell that is typical of the teach image, such as background in a hole, gets a low weight.
        weights = weights[rows, columns] * (np.linalg.norm(whitened, axis=0) + 1e-6)
        return rows, columns, weights / weights.sum(), normalize_cells(whitened), raw[:, rows, columns]


def _describe_background(sampler: ImageSampler, box: OrientedBox, extractor: DescriptorExtractor) -> Array:
    """Return the descriptors of the teach image, up to _MAX_BACKGROUND_CELLS a side, centred on the part."""
    cell_px, extent = box.size / COARSE_SIZE_CELLS, np.array([sampler.width, sampler.height])
    counts = np.minimum(np.ceil(extent / cell_px), _MAX_BACKGROUND_CELLS)
    centre = np.array([box.image_from_box.x, box.image_from_box.y])
    x, y = np.clip(centre - counts * cell_px / 2, 0, np.maximum(extent - counts * cell_px, 0)).tolist()
    cells = extractor.describe_tiled(sampler, Pose(x, y, 0, cell_px), int(counts[1]), int(counts[0]), SearchRequest())
    return cells.reshape(DIMENSIONS, -1)


def _compute_whitening(cells: Array) -> tuple[Array, Array]:
    mean = cells.mean(axis=1)
    variances, directions = np.linalg.eigh(np.cov(cells, bias=True))
    matrix = (directions / np.sqrt(variances + _WHITENING_FLOOR / DIMENSIONS)).T.astype(np.float32)
    return matrix, -matrix @ mean
