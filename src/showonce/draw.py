"""Results drawn over images. Every function returns a new 8-bit BGR image."""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np

from showonce.find.match import Explanation, Match
from showonce.find.part import Part
from showonce.geometry import Array, Pose
from showonce.grasp import Grasp
from showonce.images import ImageLike, read_image, to_bgr8

Colour = tuple[int, int, int]
FOUND: Colour = (70, 220, 60)
CUT: Colour = (0, 200, 255)
REJECTED: Colour = (70, 70, 255)
GRASP: Colour = (255, 170, 30)
OUTLINE: Colour = (255, 80, 230)
_TEXT_COLOUR: Colour = (20, 20, 20)
_SUBPIXEL_BITS = 4
_REPORT_SIDE = 900


class _Canvas:
    """Lines and text keep their look whatever the image's size."""

    def __init__(self, image: Array) -> None:
        self.image = image
        self.unit = max(max(image.shape[:2]) / 1280, 0.75)

    def draw_line(self, points: Array, colour: Colour, width: float = 2.0, closed: bool = False) -> None:
        fixed = np.rint(np.clip(points, -1e6, 1e6) * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.polylines(
            self.image, [fixed], closed, colour, max(round(width * self.unit), 1), cv2.LINE_AA, _SUBPIXEL_BITS
        )

    def draw_cross(self, x: float, y: float, colour: Colour) -> None:
        for arm in np.array([(7, 7), (7, -7)]) * self.unit:
            self.draw_line(np.array([-arm, arm]) + np.array([x, y]), colour)

    def draw_label(self, text: str, x: float, y: float, colour: Colour) -> None:
        font, size, pad = cv2.FONT_HERSHEY_SIMPLEX, 0.55 * self.unit, round(4 * self.unit)
        weight = max(round(self.unit), 1)
        (width, height), _ = cv2.getTextSize(text, font, size, weight)
        left = max(min(round(x - width / 2), self.image.shape[1] - width - pad), pad)
        base = min(max(round(y) - 2 * pad, height + pad), self.image.shape[0] - pad)
        cv2.rectangle(self.image, (left - pad, base - height - pad), (left + width + pad, base + pad), colour, -1)
        cv2.putText(self.image, text, (left, base), font, size, _TEXT_COLOUR, weight, cv2.LINE_AA)

    def draw_grasp(self, grasp: Grasp) -> None:
        corners = grasp.corners
        self.draw_line(grasp.jaws, GRASP, 1)
        self.draw_line(corners[[0, 3]], GRASP, 4)
        self.draw_line(corners[[1, 2]], GRASP, 4)

    def draw_outline(self, match: Match, colour: Colour, text: str) -> None:
        outline = match.outline
        self.draw_line(outline, colour, closed=True)
        drawn = np.vstack([outline, *(grasp.corners for grasp in match.grasps)])
        self.draw_label(text, outline[:, 0].mean(), drawn[:, 1].min(), colour)

    def draw_matches(self, matches: Iterable[Match]) -> None:
        for match in matches:
            for grasp in match.grasps:
                self.draw_grasp(grasp)
            self.draw_outline(
                match, CUT if match.cut else FOUND, f"{match.name} {match.angle:.1f} deg {match.score:.2f}"
            )


def draw_matches(image: ImageLike, matches: Iterable[Match]) -> Array:
    """Each match's outline, grasps, name, angle and score. A match that the border cuts is amber."""
    canvas = _Canvas(to_bgr8(read_image(image)).copy())
    canvas.draw_matches(matches)
    return canvas.image


def draw_explanation(image: ImageLike, explanation: Explanation) -> Array:
    """The matches, the rejected candidates in red with the numbers that their text has, and the stages below."""
    canvas = _Canvas(to_bgr8(read_image(image)).copy())
    for number, rejection in enumerate(explanation.rejected, 1):
        canvas.draw_outline(rejection.match, REJECTED, f"{number}: {rejection.match.score:.2f}")
        if rejection.location:
            canvas.draw_cross(*rejection.location, REJECTED)
    canvas.draw_matches(explanation.matches)
    if not explanation.stages:
        return canvas.image
    height, width = canvas.image.shape[:2]
    tile_size = max(width // 2, 1), max(height // 2, 1)
    sheet = np.zeros((height + -(-len(explanation.stages) // 2) * tile_size[1], max(width, 2), 3), np.uint8)
    sheet[:height, :width] = canvas.image
    for index, (title, stage) in enumerate(explanation.stages.items()):
        tile = _Canvas(cv2.resize(stage, tile_size, interpolation=cv2.INTER_AREA))
        tile.draw_label(title, 0, 0, (255, 255, 255))
        top, left = height + index // 2 * tile_size[1], index % 2 * tile_size[0]
        sheet[top : top + tile_size[1], left : left + tile_size[0]] = tile.image
    return sheet


def draw_report(part: Part) -> Array:
    """The taught region close up: the outline, the points in use, the grasps, and what is masked out, darkened."""
    definition, region = part.definition, part.region
    box = region.expand(max(region.width, region.height) // 8, definition.image.shape)
    image = to_bgr8(box.crop(definition.image)).copy()
    inside = image[region.y - box.y :, region.x - box.x :][: region.height, : region.width]
    inside[~definition.used] //= 3
    zoom = _REPORT_SIDE / max(box.width, box.height)
    size = max(round(box.width * zoom), 1), max(round(box.height * zoom), 1)
    canvas = _Canvas(cv2.resize(image, size, interpolation=cv2.INTER_LINEAR if zoom > 1 else cv2.INTER_AREA))
    view_from_image = Pose((0.5 - box.x) * zoom - 0.5, (0.5 - box.y) * zoom - 0.5, 0, zoom)
    canvas.draw_line(view_from_image.apply(region.corners), CUT, 1, closed=True)
    outline = Pose(*region.centre).apply(part.geometry.outline)
    canvas.draw_line(view_from_image.apply(outline), OUTLINE, 1.5, closed=True)
    for point in view_from_image.apply(part.report.points):
        canvas.draw_line(np.array([point, point]), FOUND, 3)
    for grasp in part.grasps:
        canvas.draw_grasp(grasp.transform(view_from_image))
    return canvas.image
