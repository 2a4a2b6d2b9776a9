"""What `Finder` guarantees for every method."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest

import showonce
from showonce.demo.scenes import PlacedPart, render_scene, teach_picture
from showonce.errors import DeadlineExceeded
from showonce.find.match import RejectionCode
from showonce.find.registry import METHODS
from showonce.geometry import Pose, wrap_angle


class Limits(NamedTuple):
    position_px: float
    angle_deg: float
    is_refined: bool
    max_blank_score: float
    out_of_range_deg: float  # a part this far outside the angle range is rejected


LIMITS = {
    "edges": Limits(0.1, 0.05, True, 0.5, 20),
    "features": Limits(0.1, 0.05, True, 0.3, 20),
    "ltm": Limits(12, 8, False, 0.5, 25),
}
PART_NAME = "bracket"
POSE = Pose(330.3, 250.6, 40)
# ltm needs parts that lie apart: a neighbour inside the window of SRL biases its angle.
ROW_POSES = [Pose(180.2, 200.5, 70), Pose(600.7, 220.1, -115), Pose(1020.4, 190.8, 100)]


def render_frame(*poses, size=(640, 480)):
    return render_scene([PlacedPart(PART_NAME, pose) for pose in poses], size)


def assert_poses(matches, expected_poses):
    """`expected_poses` are sorted by x."""
    assert len(matches) == len(expected_poses)
    for match, expected in zip(sorted(matches, key=lambda match: match.x), expected_poses, strict=True):
        limits = LIMITS[match.geometry.method]
        assert math.hypot(match.x - expected.x, match.y - expected.y) < limits.position_px
        assert abs(wrap_angle(match.angle - expected.angle)) < limits.angle_deg


@pytest.fixture(scope="module", params=METHODS)
def part(request):
    return showonce.teach(*teach_picture(PART_NAME), method=request.param, name=PART_NAME)


@pytest.fixture(scope="module")
def finder(part):
    return showonce.Finder(part, threads=1)


@pytest.fixture(scope="module")
def zero_threshold_finder(part):
    return showonce.Finder(part, min_score=0, threads=1)


@pytest.fixture(scope="module")
def frame():
    return render_frame(POSE)


@pytest.fixture(scope="module")
def row_frame():
    return render_frame(*ROW_POSES, size=(1200, 420))


def test_the_taught_instance_is_found(part, finder):
    assert_poses(finder.find(part.image), [Pose(*part.region.centre)])


def test_a_match_has_valid_fields(part, finder, frame):
    assert_poses(matches := finder.find(frame), [POSE])
    (match,) = matches
    assert (match.name, match.scale, match.cut) == (PART_NAME, 1, False)
    assert match.refined == LIMITS[part.method].is_refined
    assert all(0 <= value <= 1 for value in (match.score, match.coverage, match.clutter, match.margin))
    assert min(match.sigma_x, match.sigma_y, match.sigma_angle) > 0
    assert not match.covariance.flags.writeable


def test_an_empty_frame_gives_no_match(finder):
    assert finder.find(render_frame()) == []


@pytest.mark.field_report(10)
@pytest.mark.field_report(16)
@pytest.mark.parametrize("shape", [(1, 1), (1, 403), (8, 8), (3, 900), (203, 317)])
@pytest.mark.parametrize("level", [0, 255])
def test_a_uniform_frame_of_any_size_gives_no_match(part, finder, shape, level):
    assert finder.find(np.full(shape, level, np.uint8)) == []
    explanation = finder.explain(np.full((*shape, 3), (level, level, level // 2), np.uint8))
    assert explanation.matches == []
    for rejection in explanation:
        assert 0 <= rejection.match.score < LIMITS[part.method].max_blank_score
        assert np.isfinite(rejection.match.covariance).all()


def test_every_instance_is_found_best_first(finder, row_frame):
    assert_poses(matches := finder.find(row_frame), ROW_POSES)
    scores = [match.score for match in matches]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("max_matches", [1, 2, 5])
def test_max_matches_limits_the_match_count(finder, row_frame, max_matches):
    matches = finder.find(row_frame, max_matches)
    expected = [pose for pose in ROW_POSES if any(abs(match.x - pose.x) < 50 for match in matches)]
    assert len(matches) == min(max_matches, len(ROW_POSES))
    assert_poses(matches, expected)


def test_a_search_region_gives_matches_in_frame_pixels(finder, row_frame):
    assert_poses(matches := finder.find(row_frame, region=(390, 20, 420, 395)), ROW_POSES[1:2])
    assert not matches[0].cut


def test_the_angle_range_may_cross_180_degrees(part):
    finder = showonce.Finder(part, angle=(170, 200), threads=1)
    assert_poses(finder.find(render_frame(pose := Pose(320, 240, -165))), [pose])
    for angle in (170 - LIMITS[part.method].out_of_range_deg, 10):
        assert finder.find(render_frame(Pose(320, 240, angle))) == []


def test_an_angle_outside_the_range_is_the_rejection_code(part):
    angle = 170 - LIMITS[part.method].out_of_range_deg
    explanation = showonce.Finder(part, angle=(170, 200), threads=1).explain(render_frame(Pose(320, 240, angle)))
    assert explanation[0].code == RejectionCode.ANGLE


@pytest.mark.field_report(18)
def test_a_passed_deadline_raises(finder, frame):
    with pytest.raises(DeadlineExceeded):
        finder.find(frame, deadline_s=1e-6)
    assert finder.find(frame, deadline_s=600) == finder.find(frame)


@pytest.mark.parametrize("max_matches", [None, 1])
def test_explain_gives_the_same_matches_as_find(finder, row_frame, max_matches):
    explanation = finder.explain(row_frame, max_matches)
    assert explanation.matches == finder.find(row_frame, max_matches) != []
    assert all(stage.dtype == np.uint8 and stage.shape[2] == 3 for stage in explanation.stages.values())


@pytest.mark.field_report(4)
def test_concurrent_calls_give_the_same_matches(finder, frame):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(finder.find, [frame] * 4)) == [finder.find(frame)] * 4


def test_a_pickled_finder_gives_the_same_matches(finder, frame):
    assert pickle.loads(pickle.dumps(finder)).find(frame) == finder.find(frame) != []


def test_a_saved_and_loaded_part_gives_the_same_matches(part, finder, frame, tmp_path):
    part.save(tmp_path / "saved.part")
    loaded = showonce.Part.load(tmp_path / "saved.part")
    assert loaded.method == part.method
    assert showonce.Finder(loaded, threads=1).find(frame) == finder.find(frame) != []


def test_min_score_zero_gives_the_best_candidate(finder, zero_threshold_finder, frame):
    assert_poses(zero_threshold_finder.find(frame, 1), [POSE])
    other_part_frame = render_scene([PlacedPart("gear", POSE)], (640, 480))
    assert finder.find(other_part_frame) == []
    assert len(zero_threshold_finder.find(other_part_frame, 1)) == 1


@pytest.mark.parametrize("level", [0, 255])
def test_min_score_zero_gives_a_low_score_on_a_uniform_frame(part, zero_threshold_finder, level):
    matches = zero_threshold_finder.find(np.full((301, 403), level, np.uint8), 1)
    assert len(matches) == 1 or part.method == "edges"  # without a gradient, `edges` has no candidate
    assert all(0 <= match.score < 0.5 for match in matches)


@pytest.mark.field_report(14)
def test_a_part_past_the_frame_or_the_region_is_cut(part, zero_threshold_finder):
    half_width = part.region.width // 2
    (match,) = zero_threshold_finder.find(render_frame(Pose(half_width - 40, 240)), 1)
    assert match.cut
    left = 320 - half_width + 40
    (match,) = zero_threshold_finder.find(render_frame(Pose(320, 240)), 1, region=(left, 0, 640 - left, 480))
    assert match.cut
