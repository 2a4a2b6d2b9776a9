"""Flat metal parts, drawn as supersampled sprites."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from showonce.geometry import Array

SUPERSAMPLING = 4  # sprite pixels to a frame pixel, at scale 1
_SIZE = (300, 200)  # of every sprite, in frame pixels


class _SpriteCanvas:
    """Shapes in frame pixels from the sprite's centre, added as metal or cut out."""

    def __init__(self) -> None:
        self.metal = np.zeros((_SIZE[1] * SUPERSAMPLING, _SIZE[0] * SUPERSAMPLING), np.uint8)

    def draw_polygon(self, points: Array, metal: bool = True) -> None:
        fine = np.asarray(points, float) * SUPERSAMPLING + (np.array(self.metal.shape[::-1]) - 1) / 2
        cv2.fillPoly(self.metal, [np.rint(fine * 16).astype(np.int32)], 255 * metal, cv2.LINE_AA, 4)

    def draw_box(self, left: float, top: float, right: float, bottom: float, metal: bool = True) -> None:
        self.draw_polygon(np.array([(left, top), (right, top), (right, bottom), (left, bottom)]), metal)

    def draw_disc(self, x: float, y: float, radius: float | Array, metal: bool = True, sides: int = 360) -> None:
        rim = complex(x, y) + radius * np.exp(2j * np.pi * np.arange(sides) / sides)
        self.draw_polygon(np.c_[rim.real, rim.imag], metal)


def _draw_bracket(canvas: _SpriteCanvas) -> None:
    canvas.draw_polygon(np.array([(-130, -65), (100, -65), (100, -5), (-50, -5), (-70, 15), (-70, 65), (-130, 65)]))
    canvas.draw_disc(100, -35, 30)
    canvas.draw_box(10, -10, 40, 22)
    for x, y, radius in ((100, -35, 13), (-100, 38, 11), (-100, -35, 11), (-30, -35, 8), (20, -35, 8)):
        canvas.draw_disc(x, y, radius, metal=False)
    canvas.draw_box(-30, -43, 20, -27, metal=False)


def _draw_spanner(canvas: _SpriteCanvas) -> None:
    canvas.draw_box(-110, -11, 110, 11)
    canvas.draw_disc(-115, 0, 28)
    canvas.draw_disc(110, 0, 33)
    canvas.draw_disc(-115, 0, 17, metal=False, sides=6)
    canvas.draw_polygon(np.array([(100, -11), (146, -25), (149, 4), (108, 17)]), metal=False)


def _draw_gear(canvas: _SpriteCanvas) -> None:
    canvas.draw_disc(
        0, 0, 70 + 7 * np.clip(2 * np.cos(18 * np.linspace(0, 2 * np.pi, 1440, endpoint=False)), -1, 1), sides=1440
    )
    canvas.draw_disc(0, 0, 22, metal=False)
    canvas.draw_box(0, -6, 31, 6, metal=False)


def _draw_nut(canvas: _SpriteCanvas) -> None:
    canvas.draw_disc(0, 0, 44, sides=6)
    canvas.draw_disc(0, 0, 21, metal=False)


def _draw_washer(canvas: _SpriteCanvas) -> None:
    canvas.draw_disc(0, 0, 48)
    canvas.draw_disc(0, 0, 22, metal=False)


def _draw_plate(canvas: _SpriteCanvas) -> None:
    canvas.draw_box(-100, -45, 100, 45)
    canvas.draw_disc(-65, 0, 15, metal=False)
    canvas.draw_disc(65, 0, 15, metal=False)
    canvas.draw_disc(30, -45, 11, metal=False)


PARTS: dict[str, tuple[Callable[[_SpriteCanvas], None], tuple[int, int, int]]] = {  # how to draw it, and its BGR colour
    "bracket": (_draw_bracket, (112, 84, 62)),
    "spanner": (_draw_spanner, (84, 80, 78)),
    "gear": (_draw_gear, (48, 102, 130)),
    "nut": (_draw_nut, (70, 68, 66)),
    "washer": (_draw_washer, (56, 82, 138)),
    "plate": (_draw_plate, (72, 96, 70)),
}


@cache
def draw_part(name: str) -> Array:
    """Return the sprite's coverage, from 0 to 255. The part's origin is the sprite's centre."""
    PARTS[name][0](canvas := _SpriteCanvas())
    canvas.metal.flags.writeable = False
    return canvas.metal
