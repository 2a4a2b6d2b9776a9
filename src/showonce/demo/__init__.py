"""Drawn parts and scenes with exactly known poses, so that showonce can be tried with no camera and no files."""

from showonce.demo.parts import PARTS, draw_part
from showonce.demo.scenes import PlacedPart, generate_cluttered_scene, render_scene, teach_picture, write_samples

__all__ = [
    "PARTS",
    "PlacedPart",
    "draw_part",
    "generate_cluttered_scene",
    "render_scene",
    "teach_picture",
    "write_samples",
]
