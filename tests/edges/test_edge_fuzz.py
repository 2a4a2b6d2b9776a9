"""Odd images and settings give a clear error or finite answers. With bounds checking on, no kernel strays."""

import math

import cv2
import numpy as np
import pytest

from showonce import Finder, InputError, teach
from showonce.draw import draw_explanation, draw_report

pytestmark = pytest.mark.kernels


def draw_random_image(rng):
    height, width = (int(2 ** rng.uniform(0.5, 8)) for _ in range(2))
    image = np.full((height, width), rng.integers(256), np.uint8)
    for _ in range(rng.integers(6)):
        corners = rng.integers(-5, (width + 5, height + 5), (rng.integers(2, 6), 2)).astype(np.int32)
        cv2.fillPoly(image, [corners], int(rng.integers(256)))
        cv2.circle(image, corners[0].tolist(), int(rng.integers(30)), int(rng.integers(256)), int(rng.choice([-1, 1])))
    return image ^ rng.integers(0, rng.choice([1, 1, 4, 256]), image.shape, np.uint8)


@pytest.mark.parametrize("seed", range(4))
def test_scribbles_are_refused_or_searched(seed):
    rng, searched = np.random.default_rng(seed), 0
    for _ in range(60):
        image = draw_random_image(rng)
        mask = cv2.resize(draw_random_image(rng), image.shape[::-1]) if rng.random() < 0.25 else None
        try:
            part = teach(image, mask=mask, symmetry=rng.choice([None, None, None, 0, 2, 7]))
        except InputError:
            continue
        draw_report(part)
        low, start = rng.choice([0.05, 0.5, 1, 1, 3]), rng.uniform(-400, 400)
        finder = Finder(
            part,
            angle=(start, start + rng.choice([0, 20, 360])),
            scale=(low, low * rng.choice([1, 1.3, 6])),
            min_score=rng.choice([None, 0, 0.3]),
            max_overlap=rng.choice([0, 0.5, 1]),
            reversed_contrast=rng.random() < 0.3,
        )
        for frame in (image, draw_random_image(rng)):
            explanation = finder.explain(frame)
            draw_explanation(frame, explanation)
            for m in [*explanation.matches, *(rejection.match for rejection in explanation)]:
                assert all(map(math.isfinite, (m.x, m.y, m.angle, m.scale, m.sigma_x, m.sigma_y, m.sigma_angle)))
                assert all(0 <= fraction <= 1 for fraction in (m.score, m.coverage, m.clutter, m.margin))
        searched += 1
    assert searched >= 10
