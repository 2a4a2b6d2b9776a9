"""Batches of part descriptions. They are cheap to sample on a CPU and are rendered on the training device."""

from __future__ import annotations

import math
import string
from collections.abc import Sequence
from random import Random
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np

from showonce.geometry import Array
from showonce.nets.verifier_geometry import LOCATOR_MAX_LENGTH_PX, LOCATOR_SIZE_PX
from showonce.train.verifier import families
from showonce.train.verifier.primitives import CANVAS_PX, measure_bounds, pack_primitives

VIEW_PX = 160
LOCATOR_ZOOM = 0.45  # from a rendered view to the locator's input
Values = TypeVar("Values")


class Specimens(NamedTuple, Generic[Values]):
    """Each field has one row for each part. Lengths are in canvas pixels."""

    primitives: Values  # (2, primitive, field): the part and its variant
    centre: Values  # (2,): of the part's bounds, in the primitives' frame
    half_sides: Values  # (2,)
    variant_flip: Values  # (2,): -1 on the axis along which the variant is mirrored
    symmetry_order: Values  # of the rotations under which the part nearly repeats
    is_patch: Values
    is_package: Values
    is_textured: Values  # the decal is a photograph, not text
    decal: Values  # (CANVAS_PX, CANVAS_PX) uint8
    backgrounds: Values  # (2, VIEW_PX, VIEW_PX) uint8
    seed: Values


def sample_specimens(generator: np.random.Generator, count: int, photographs: Sequence[Array]) -> Specimens[Array]:
    rng = Random(int(generator.integers(2**62)))
    rows = [_sample_specimen(rng, photographs) for _ in range(count)]
    return Specimens(*(np.stack(column) for column in zip(*rows, strict=True)))


def _sample_specimen(rng: Random, photographs: Sequence[Array]) -> Specimens[Array]:
    (family,) = rng.choices(list(families.FAMILY_WEIGHTS), list(families.FAMILY_WEIGHTS.values()))
    primitives, is_patch = family(rng), family is families.sample_patch
    left, top, right, bottom = measure_bounds(primitives)
    sides = right - left, bottom - top
    zoom = min(LOCATOR_SIZE_PX / math.sqrt(sides[0] * sides[1]), LOCATOR_MAX_LENGTH_PX / max(sides)) / LOCATOR_ZOOM
    is_mirrored = rng.random() < 0.1
    variant = primitives if is_mirrored else families.make_variant(rng, family, primitives)
    if is_patch:
        surface = primitives[0]._replace(half_length=9.0, half_width=9.0)
        primitives, variant = [surface, *primitives[1:]], [surface, *variant[1:]]
    is_textured = family is families.sample_blob or (is_patch and rng.random() < 0.5)
    has_text = rng.random() < (0.7 if is_patch or family is families.sample_package else 0.12)
    if is_textured:
        decal = _sample_crop(rng, photographs, CANVAS_PX)
    else:
        decal = _draw_text(rng, zoom * sides[0], zoom * sides[1], rng.randint(1, 3) * has_text)
    repeats = [max(each.polar_count, each.side_count) for each in primitives]
    return Specimens(
        np.stack([pack_primitives(primitives, zoom), pack_primitives(variant, zoom)]),
        np.array([left + right, top + bottom], np.float32) * np.float32(zoom / 2),
        np.array(sides, np.float32) * np.float32(zoom / 2),
        np.array(rng.choice([(-1, 1), (1, -1)]) if is_mirrored else (1, 1), np.float32),
        np.array(rng.choice([count for count in repeats if count > 1] or [2]), np.float32),
        np.array(is_patch),
        np.array(family is families.sample_package),
        np.array(is_textured),
        decal,
        np.stack([_sample_crop(rng, photographs, VIEW_PX) for _ in range(2)]),
        np.array(rng.getrandbits(62)),
    )


def _sample_crop(rng: Random, photographs: Sequence[Array], side_px: int) -> Array:
    photograph = rng.choice(photographs)
    size = round(min(photograph.shape) * rng.uniform(0.2, 0.9))
    top, left = (rng.randint(0, extent - size) for extent in photograph.shape)
    return cv2.resize(photograph[top : top + size, left : left + size], (side_px, side_px))


def _draw_text(rng: Random, width_px: float, height_px: float, line_count: int) -> Array:
    decal = np.zeros((CANVAS_PX, CANVAS_PX), np.uint8)
    for line in range(line_count):
        text = "".join(rng.choices(string.digits + string.ascii_uppercase, k=rng.randint(2, 3 + 2 * line_count)))
        font, thickness = rng.choice([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX]), rng.randint(1, 2)
        (width, height), _ = cv2.getTextSize(text, font, 1, thickness)
        zoom = min(width_px / width, height_px / height / line_count) * rng.uniform(0.45, 0.75)
        baseline = CANVAS_PX / 2 + zoom * height * (1.4 * (line - (line_count - 1) / 2) + 0.5)
        origin = round((CANVAS_PX - zoom * width) / 2), round(baseline)
        cv2.putText(decal, text, origin, font, zoom, 255, thickness, cv2.LINE_AA)
    return decal
