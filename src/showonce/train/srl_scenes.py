"""Long objects on tables, cut from photographs and rotated by known angles, which are SRL's labels."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from showonce.geometry import Array, Pose
from showonce.nets.srl import CELL_PX, PART_PX, WINDOW_PX, compute_principal_axis

_CANVAS = 320
_MIN_ELONGATION = 1.25  # a rounder shape has no axis to learn


def _sample_patch(rng: Generator, photos: Sequence[Array], side: int) -> Array:
    photo = photos[int(rng.integers(len(photos)))]
    size = max(int(min(photo.shape[:2]) * rng.uniform(0.1, 1)), 1)
    y, x = (rng.integers(extent - size + 1) for extent in photo.shape[:2])
    patch = cv2.resize(photo[y : y + size, x : x + size], (side, side))
    return np.ascontiguousarray(np.rot90(patch, int(rng.integers(4))))


def _sample_colour(rng: Generator, low: float, high: float) -> Array:
    return np.clip(rng.uniform(low, high) + rng.normal(0, rng.choice([0, 8, 25, 70]), 3), 0, 255)


def _sample_polygon(rng: Generator, x: float, y: float, length: float, width: float, angle: float) -> Array:
    """A polygon between an ellipse and a rectangle, perhaps tapered, bent or jagged."""
    theta = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    circle = np.c_[np.cos(theta), np.sin(theta)]
    unit = np.sign(circle) * np.abs(circle) ** rng.choice([0.01, 0.01, 0.25, 0.5, 1])
    unit[:, 1] *= 1 + rng.choice([0, 0, 1]) * rng.uniform(-0.9, 0.9) * unit[:, 0]
    if rng.random() < 0.2:
        unit *= 1 + np.interp(theta, np.linspace(0, 2 * np.pi, 12), rng.normal(0, 0.15, 12))[:, None]
    outline = Pose(x + _CANVAS / 2, y + _CANVAS / 2, angle).apply(unit * (length / 2, width / 2))
    return np.rint(outline).astype(np.int32)


def _generate_assembly(rng: Generator, photos: Sequence[Array]) -> Array:
    """A body with heads, arms, labels and holes, as BGRA: tools, bottles and machined parts are made so."""
    length = 0.7 * _CANVAS
    width = length / np.exp(rng.uniform(np.log(1.2), np.log(14 if rng.random() < 0.4 else 5)))
    pieces = [_sample_polygon(rng, 0, 0, length, width, 0)]
    for _ in range(rng.integers(5)):
        along, across = length * rng.uniform(0.08, 0.5, 2)
        angle = rng.choice([0, 0, rng.uniform(0, 180)])
        side = rng.choice([0, -1, 1]) * across * rng.uniform(0.2, 0.5)
        pieces.append(_sample_polygon(rng, length * rng.uniform(-0.48, 0.48), side, along, across * 0.9, angle))
    bgr = np.empty((_CANVAS, _CANVAS, 3), np.uint8)
    cv2.rectangle(
        bgr, (0, 0), (_CANVAS, _CANVAS), _sample_colour(rng, 0, 255 * rng.uniform(0.5, 1)).tolist(), cv2.FILLED
    )
    alpha = np.zeros((_CANVAS, _CANVAS), np.uint8)
    one_material = rng.random() < 0.4
    for index, piece in enumerate(pieces):
        cv2.fillPoly(alpha, [piece], 255)
        if index and not one_material:
            cv2.fillPoly(bgr, [piece], _sample_colour(rng, 0, 255).tolist())
    for _ in range(rng.integers(5) * (rng.random() < 0.5)):
        size = width * rng.uniform(0.15, 0.8)
        mark = _sample_polygon(rng, length * rng.uniform(-0.4, 0.4), 0, size * rng.choice([1, 1, 2, 3]), size, 0)
        if rng.random() < 0.5:
            cv2.fillPoly(alpha, [mark], 0)
        else:
            cv2.fillPoly(bgr, [mark], _sample_colour(rng, 0, 255).tolist())
    printed = rng.choice([0.03, 0.2, 0.5, 1.0])
    return np.dstack([cv2.addWeighted(bgr, 1 - printed, _sample_patch(rng, photos, _CANVAS), printed, 0), alpha])


def _generate_cutout(rng: Generator, photos: Sequence[Array]) -> Array:
    """The largest light or dark region of a photograph, as BGRA: its outline follows the image's own edges."""
    bgr = _sample_patch(rng, photos, _CANVAS)
    grey = cv2.blur(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), (7, 7))
    side = rng.choice([cv2.THRESH_BINARY, cv2.THRESH_BINARY_INV])
    region = cv2.threshold(grey, 0, 255, int(side) | cv2.THRESH_OTSU)[1]
    outline = _sample_polygon(rng, 0, 0, 0.9 * _CANVAS, _CANVAS * rng.uniform(0.2, 0.7), rng.uniform(0, 180))
    region = cv2.bitwise_and(region, cv2.fillPoly(np.zeros_like(region), [outline], 255))
    contours = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = sorted(contours, key=cv2.contourArea)[-1:]
    return np.dstack([bgr, cv2.drawContours(np.zeros_like(region), largest, -1, 255, cv2.FILLED)])


def generate_long_object(rng: Generator, photos: Sequence[Array]) -> Array:
    """A BGRA image of an object lying level, cut to its box, and `PART_PX` long."""
    while True:
        sprite = (_generate_cutout if rng.random() < 0.25 else _generate_assembly)(rng, photos)
        alpha = np.ascontiguousarray(sprite[..., 3])
        if cv2.countNonZero(alpha) < 0.02 * alpha.size:
            continue
        angle, elongation = compute_principal_axis(alpha)
        if elongation >= _MIN_ELONGATION:
            break
    side = round(1.2 * _CANVAS)
    level_from_sprite = Pose(side / 2, side / 2, -angle) @ Pose(-_CANVAS / 2, -_CANVAS / 2)
    level = cv2.warpAffine(sprite, level_from_sprite.matrix, (side, side))
    x, y, w, h = cv2.boundingRect(level[..., 3])
    size = PART_PX, max(round(h * PART_PX / w), 2)
    return cv2.resize(level[y : y + h, x : x + w], size, interpolation=cv2.INTER_AREA)


def _generate_table(rng: Generator, photos: Sequence[Array]) -> Array:
    light = _sample_colour(rng, 140, 235) if rng.random() < 0.7 else _sample_colour(rng, 10, 255)
    corners = np.clip(light * rng.uniform(0.93, 1.07, (2, 2, 1)), 0, 255).astype(np.uint8)
    plain = cv2.resize(corners, (WINDOW_PX, WINDOW_PX))
    pattern = rng.choice([0, 0, 0, 0.05, 0.1, 0.3])
    return cv2.addWeighted(plain, 1 - pattern, _sample_patch(rng, photos, WINDOW_PX), pattern, 0) if pattern else plain


def _composite(table: Array, sprite: Array, pose: Pose, shadow: Array | None = None) -> Array:
    """The table with the sprite's centre at `pose`; `shadow` is (dx, dy, darkness)."""
    matrix = (pose @ Pose(-(sprite.shape[1] - 1) / 2, -(sprite.shape[0] - 1) / 2)).matrix
    size = WINDOW_PX, WINDOW_PX
    cover = cv2.warpAffine(sprite[..., 3].astype(np.float32) / 255, matrix, size)
    if shadow is not None:
        shade = cv2.blur(cv2.warpAffine(cover, Pose(*shadow[:2]).matrix, size), (9, 9)) * np.float32(shadow[2])
        table = cv2.blendLinear(table, np.zeros_like(table), 1 - shade, shade)
    colour = cv2.warpAffine(sprite[..., :3], matrix, size, borderMode=cv2.BORDER_REPLICATE)
    return cv2.blendLinear(table, colour, 1 - cover, cover)


def render_windows(
    rng: Generator, photos: Sequence[Array], sprite: Array, other: Array, angles: Sequence[float]
) -> Array:
    """The object at each angle as LTM would crop it: off centre, a little off size, perhaps beside `other`."""
    images = []
    centre = (WINDOW_PX - 1) / 2
    grain = rng.standard_normal((WINDOW_PX, WINDOW_PX), np.float32)
    for angle in angles:
        image = _generate_table(rng, photos)
        if rng.random() < 0.3:
            x, y = Pose(centre, centre, rng.uniform(0, 360)).apply((PART_PX * rng.uniform(0.85, 1.15), 0))
            image = _composite(image, other, Pose(x, y, rng.uniform(0, 360), rng.uniform(0.6, 1.1)))
        x, y = centre + rng.uniform(-0.5, 0.5, 2) * CELL_PX
        shadow = rng.uniform((-7, -7, 0.1), (7, 7, 0.5)) if rng.random() < 0.3 else None
        image = _composite(image, sprite, Pose(x, y, angle, np.exp(rng.normal(-0.03, 0.08))), shadow)
        if rng.random() < 0.25:
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.5))
        noise = cv2.cvtColor(grain * np.float32(rng.choice([0.5, 1, 1, 2, 4])), cv2.COLOR_GRAY2BGR)
        images.append(cv2.add(image, noise, dtype=cv2.CV_8U))
    return np.stack(images)
