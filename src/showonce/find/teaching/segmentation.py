"""Separating the part from the rest of the taught region."""

from __future__ import annotations

import cv2
import numpy as np

from showonce.align.sampling import make_pyramid, make_window_matrices, sample_windows
from showonce.geometry import Array, Region
from showonce.images import to_bgr8, to_grey
from showonce.nets.verifier import segment_part
from showonce.nets.verifier_geometry import MAX_CROP_ASPECT, SEGMENTER_FILL, SEGMENTER_PX

_WORKING_SIDE_PX = 320
_MIN_LOGIT = -0.6  # a pin that is left out of the outline is worse than some shadow inside it
_MAX_THIN_WIDTH = 0.04  # of the region's longer side
_MIN_PIECE_FRACTION = 0.05  # of the largest piece's area
_MIN_AREA_FRACTION = 0.01  # of the region


def shrink_image(image: Array, max_side_px: int) -> Array:
    zoom = max_side_px / max(image.shape[:2])
    size = max(round(image.shape[1] * zoom), 1), max(round(image.shape[0] * zoom), 1)
    return image if zoom >= 1 else cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def segment_by_network(image: Array, region: Region) -> Array | None:
    """Return the part's pixels in the region, without its shadow, holder and neighbours; None if there is no part."""
    longer_px = max(region.width, region.height)
    box = region.expand(longer_px // 4 + 1, image.shape)
    half_x, half_y = (max(side, longer_px / MAX_CROP_ASPECT) / 2 / SEGMENTER_FILL for side in region[2:])
    centre = complex(region.centre[0] - box.x, region.centre[1] - box.y)
    matrices = make_window_matrices(np.array([centre]), np.array([half_x + 0j]), np.array([half_y * 1j]), SEGMENTER_PX)
    pyramid = make_pyramid(to_grey(box.crop(image)), 2 * max(half_x, half_y) / SEGMENTER_PX)
    distances = np.abs(np.arange(SEGMENTER_PX) - (SEGMENTER_PX - 1) / 2) * (4 / SEGMENTER_PX)
    region_mask = np.outer(distances * half_y < region.height, distances * half_x < region.width).astype(np.float32)
    window = sample_windows(pyramid, matrices, SEGMENTER_PX, SEGMENTER_PX)[0]
    # Each of these views is its own inverse, and the network errs differently on each.
    views = (np.asarray, np.flip, np.transpose, lambda each: np.flip(each).T)
    logits = np.mean([view(segment_part(view(window).copy(), view(region_mask).copy())) for view in views], axis=0)
    region_from_window = matrices[0] - [[0, 0, region.x - box.x], [0, 0, region.y - box.y]]
    mask = cv2.warpAffine(logits, region_from_window, region[2:], borderMode=cv2.BORDER_REPLICATE) > _MIN_LOGIT
    mask |= _find_extensions(region.crop(image), mask)
    filled = _fill_large_pieces(mask.view(np.uint8))
    return None if filled is None else mask & (filled > 0)


def _find_extensions(crop: Array, mask: Array) -> Array:
    """Return what adjoins the mask, stands out from the crop's border, and cannot be a shadow: it is bright or thin.

    The network overlooks faint pins, and a part taught without them could be gripped by them or found reversed.
    """
    grey = cv2.GaussianBlur(to_grey(shrink_image(crop, _WORKING_SIDE_PX)), (3, 3), 0).astype(np.float32)
    small_mask = cv2.resize(mask.view(np.uint8), grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    low, table, high = np.quantile(_get_border(grey), (0.02, 0.5, 0.98))
    element = np.ones((2 * round(_MAX_THIN_WIDTH / 2 * max(grey.shape)) + 1,) * 2, np.uint8)
    ridges = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, element) - cv2.morphologyEx(grey, cv2.MORPH_OPEN, element)
    is_thin = ridges > max(3 * np.quantile(_get_border(ridges), 0.9), 0.06 * np.ptp(grey))
    is_bright = grey > table + max(3 * (high - low), 0.1 * np.ptp(grey))
    extensions = np.zeros(grey.shape, np.uint8)
    for is_candidate in (is_bright, is_thin):
        count, labels = cv2.connectedComponents((is_candidate & (small_mask == 0)).view(np.uint8))
        is_extension = np.bincount(labels[cv2.dilate(small_mask, np.ones((5, 5))) > 0], minlength=count) > 0
        is_extension[0] = is_extension[_get_border(labels)] = False
        extensions |= is_extension[labels]
    if extensions.any():  # close the gap to the mask
        extensions |= cv2.dilate(extensions, np.ones((5, 5))).view(bool) & cv2.dilate(small_mask, np.ones((5, 5))).view(
            bool
        )
    return cv2.resize(extensions, mask.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0


def _get_border(image: Array) -> Array:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def segment_by_contrast(crop: Array, used: Array) -> Array:
    """Return what differs from the colour of the crop's border, holes filled; `used` if that border is not plain."""
    colour = cv2.blur(shrink_image(to_bgr8(crop), _WORKING_SIDE_PX), (3, 3))
    allowed = shrink_image(used.astype(np.uint8), _WORKING_SIDE_PX)
    border = _get_border(colour)
    table = np.median(border, axis=0)
    blue, green, red = cv2.split(cv2.absdiff(colour, np.array([*table, 0.0])))
    distance = np.maximum(np.maximum(blue, green), red) * allowed
    border_spread = float(np.quantile(np.abs(border - table).max(axis=1), 0.7))
    threshold = cv2.threshold(distance, 0, 1, cv2.THRESH_OTSU)[0]
    if border_spread >= threshold / 2:
        return used
    mask = (distance > min(threshold, max(4 * border_spread, 0.6 * threshold))).astype(np.uint8)
    filled = _fill_large_pieces(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3))))
    return used if filled is None else cv2.resize(filled, used.shape[::-1]) > 127


def _fill_large_pieces(mask: Array) -> Array | None:
    """Return 255 inside the outlines of the mask's pieces, without specks; None if it has only specks."""
    pieces = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    areas = [cv2.contourArea(piece) for piece in pieces]
    if max(areas, default=0) < _MIN_AREA_FRACTION * mask.size:
        return None
    kept = [piece for piece, area in zip(pieces, areas, strict=True) if area > _MIN_PIECE_FRACTION * max(areas)]
    return cv2.drawContours(np.zeros_like(mask), kept, -1, 255, cv2.FILLED)


def fill_holes(mask: Array) -> Array:
    pieces = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), pieces, -1, 1, cv2.FILLED) > 0


def trace_outline(silhouette: Array) -> Array:
    """Return one polygon round the silhouette, in its own pixels: the hull, if it is in several pieces."""
    pieces = cv2.findContours(silhouette.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    contour = pieces[0] if len(pieces) == 1 else cv2.convexHull(np.concatenate(list(pieces)))
    return cv2.approxPolyDP(contour, max(silhouette.shape) / 300, closed=True)[:, 0].astype(float)
