"""How close the poses are, and whether the error bars say so."""

import math

import cv2
import numpy as np
import pytest

from showonce import Finder, Pose, teach
from showonce.demo import PlacedPart, render_scene, teach_picture
from showonce.geometry import wrap_angle

SIZE = (400, 400)


def compute_errors(match, pose):
    return match.x - pose.x, match.y - pose.y, wrap_angle(match.angle - pose.angle)


@pytest.mark.field_report(1)
@pytest.mark.parametrize("name", ["bracket", "spanner", "plate", "gear"])
def test_the_teach_image_returns_the_taught_pose(taught, name):
    part = taught(name)
    (match,) = Finder(part).find(part.definition.image)
    assert np.abs(compute_errors(match, Pose(*part.region.centre))).max() < 0.002


@pytest.mark.field_report(2)
@pytest.mark.field_report(5)
def test_a_fine_sweep_of_angle_and_shift_has_no_bad_step(taught):
    finder = Finder(taught("bracket"))
    for step in range(40):
        pose = Pose(200 + step / 37, 199 + step / 23, -1 + step / 20)
        (match,) = finder.find(render_scene([PlacedPart("bracket", pose)], SIZE, step))
        dx, dy, rotation = compute_errors(match, pose)
        assert match.refined and math.hypot(dx, dy) < 0.03 and abs(rotation) < 0.01


@pytest.mark.field_report(3)
def test_every_angle_between_search_steps_is_captured(taught):
    finder = Finder(taught("spanner"))
    for angle in np.arange(-180, 180, 11.3):
        pose = Pose(200.3, 199.6, angle)
        (match,) = finder.find(render_scene([PlacedPart("spanner", pose)], SIZE))
        assert np.abs(compute_errors(match, pose)).max() < 0.03


@pytest.mark.field_report(6)
@pytest.mark.field_report(15)
def test_scale_is_continuous_over_several_octaves(taught):
    finder = Finder(taught("bracket"), scale=(0.3, 2.2))
    for scale in (0.31, 0.52, 0.707, 0.93, 1.17, 1.42, 2.1):
        pose = Pose(350.2, 349.1, 100 * scale, scale)
        (match,) = finder.find(render_scene([PlacedPart("bracket", pose)], (700, 700)))
        assert np.abs(compute_errors(match, pose)).max() < 0.08
        assert match.scale == pytest.approx(scale, rel=2e-3)


@pytest.mark.parametrize(
    ("name", "noise", "blur"), [("bracket", 2, 0), ("spanner", 8, 0), ("plate", 15, 0), ("bracket", 6, 2)]
)
def test_error_bars_are_within_a_factor_of_two_of_the_scatter(taught, name, noise, blur):
    rng, finder, actual, claimed = np.random.default_rng(0), Finder(taught(name)), [], []
    for seed in range(40):
        pose = Pose(*rng.uniform(195, 205, 2), rng.uniform(-180, 180))
        frame = render_scene([PlacedPart(name, pose)], SIZE, seed, 0)[..., 1].astype(float)
        frame = cv2.GaussianBlur(frame, (0, 0), blur) if blur else frame
        (match,) = finder.find(np.clip(frame + rng.normal(0.5, noise, SIZE), 0, 255).astype(np.uint8))
        actual.append(compute_errors(match, pose))
        claimed.append((match.sigma_x, match.sigma_y, match.sigma_angle))
    ratio = np.sqrt(np.mean(np.square(actual), axis=0) / np.mean(np.square(claimed), axis=0))
    assert ((ratio > 0.5) & (ratio < 2)).all(), ratio


@pytest.mark.field_report(6)
def test_a_pen_shape_is_least_certain_along_its_length():
    image = np.full((200, 500), 200, np.uint8)
    cv2.rectangle(image, (50, 95), (450, 105), 40, -1)
    image = np.clip(cv2.GaussianBlur(image, (0, 0), 0.8) + np.random.default_rng(0).normal(0, 3, (2, 200, 500)), 0, 255)
    part = teach(image[0].astype(np.uint8), (40, 85, 420, 30))
    (match,) = Finder(part).find(image[1].astype(np.uint8))
    assert "less certain along" in str(part.report)
    ellipse = match.covariance_at(match.grasps[0].x, match.grasps[0].y)
    assert ellipse[0, 0] > 4 * ellipse[1, 1]
    assert match.covariance_at(match.x + 2000, match.y)[1, 1] > 10 * ellipse[1, 1]


def test_a_tilted_part_is_found_and_says_so(taught):
    frame = render_scene([PlacedPart("bracket", Pose(200, 200, 30))], SIZE)
    (flat,) = Finder(taught("bracket")).find(frame)
    (tilted,) = Finder(taught("bracket")).find(
        cv2.warpAffine(frame, np.array([[0.95, 0, 10], [0, 1, 0]]), SIZE, borderMode=1)
    )
    assert (flat.foreshortening, tilted.foreshortening) == pytest.approx((0, 0.05), abs=0.003)
    assert (tilted.x, tilted.y, tilted.scale) == pytest.approx((200, 200, 1), abs=0.05)


@pytest.mark.parametrize("deepen", [lambda a: a.astype(np.uint16) * 16, lambda a: a / 255], ids=["12-bit", "float"])
def test_depth_and_channels_need_not_match(taught, deepen):
    image, region = teach_picture("bracket")
    pose = Pose(201.3, 198.8, 77)
    frame = render_scene([PlacedPart("bracket", pose)], SIZE)
    for part, searched in ((taught("bracket"), deepen(frame)), (teach(deepen(image[..., 1]), region), frame)):
        (match,) = Finder(part).find(searched)
        assert np.abs(compute_errors(match, pose)).max() < 0.03
