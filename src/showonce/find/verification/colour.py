"""Whether a candidate has the taught part's colours. Brightness does not count."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from showonce.geometry import Array

_SAMPLE_COUNT = 96
_SATURATED = 0.3  # below this, white balance and reflections decide the hue
_VIVID, _NEUTRAL = 0.5, 0.12  # light does not turn one of these into the other
_MIN_HUE_COSINE = np.cos(np.radians(21))
_DARK_LEVEL = 0.15  # of white: a darker pixel has little measurable colour
_MAX_MISMATCH_FRACTION = 0.65  # more than an occlusion explains
_MIN_COLOURED_FRACTION = 0.25
_CHROMA_FROM_BGR = np.exp(2j * np.pi * np.arange(3) / 3)


@dataclass(frozen=True, eq=False)
class ColourModel:
    points: Array  # (n, 2), in the part's frame
    chromas: Array  # (appearance, n), complex: the angle is the hue and the magnitude the saturation

    @classmethod
    def from_image(cls, image: Array, solid: Array, origin: tuple[float, float]) -> ColourModel | None:
        """Return None for a grey image. The mask `solid` is centred on the image's point `origin`."""
        if not has_colour(image):
            return None
        interior = cv2.erode(solid.view(np.uint8), np.ones((3, 3), np.uint8), iterations=max(solid.shape) // 60 + 1)
        step = max(solid.shape) // 200 + 1
        pixels = np.argwhere((interior if interior[::step, ::step].any() else solid)[::step, ::step])[:, ::-1] * step
        points = np.random.default_rng(0).permutation(pixels)[:_SAMPLE_COUNT] - (np.array(solid.shape[::-1]) - 1) / 2
        return cls(points, _sample_chromas(image, points + origin)[None]) if len(points) else None

    def with_example(self, image: Array, matrix: Array) -> ColourModel:
        if not has_colour(image):
            return self
        return ColourModel(
            self.points, np.vstack([self.chromas, _sample_chromas(image, self.points @ matrix[:, :2].T + matrix[:, 2])])
        )

    def find_mismatches(self, image: Array, matrices: Array) -> Array:
        """Return, for each (2, 3) map from the part into the colour `image`, whether every appearance differs there."""
        points = self.points @ matrices[:, :, :2].mT + matrices[:, None, :, 2]
        seen, taught = _sample_chromas(image, points)[:, None], self.chromas
        low, high = np.minimum(abs(seen), abs(taught)), np.maximum(abs(seen), abs(taught))
        hue_differs = (low > _SATURATED) & ((seen * taught.conjugate()).real < _MIN_HUE_COSINE * low * high)
        mismatch_count = (hue_differs | ((low < _NEUTRAL) & (high > _VIVID))).sum(axis=2)
        # A part that is coloured only in places is judged by those.
        coloured_count = (abs(taught) > _SATURATED).sum(axis=1)
        judged_count = np.where(
            coloured_count > _MIN_COLOURED_FRACTION * len(self.points), coloured_count, len(self.points)
        )
        mismatches: Array = (mismatch_count > _MAX_MISMATCH_FRACTION * judged_count).all(axis=1)
        return mismatches


def has_colour(image: Array) -> bool:
    """A grey camera's frames often arrive as three equal channels."""
    if image.ndim == 2:
        return False
    sample = image[:: max(len(image) // 64, 1), :: max(image.shape[1] // 64, 1)]
    return bool((sample[..., :2] != sample[..., 1:3]).any())


def _sample_chromas(image: Array, points: Array) -> Array:
    columns, rows = (np.clip(np.rint(points[..., axis]), 0, image.shape[1 - axis] - 1).astype(int) for axis in (0, 1))
    colours = image[rows, columns, :3].astype(np.float32)
    white = 255 if image.dtype == np.uint8 else max(float(image[::8, ::8, :3].max()), 1e-9)
    chromas: Array = colours @ _CHROMA_FROM_BGR / np.maximum(colours.max(axis=-1), _DARK_LEVEL * white)
    return chromas
