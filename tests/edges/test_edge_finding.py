"""What is found, what is not, and why."""

import json
import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from showonce import DeadlineExceeded, Finder, InputError, Pose, teach
from showonce.demo import PARTS, PlacedPart, generate_cluttered_scene, render_scene
from showonce.find.edges import refiner
from showonce.geometry import wrap_angle

pytestmark = pytest.mark.kernels
SIZE = (480, 420)
POSE = Pose(240.4, 209.7, 33.0)


def render_part(name, pose=POSE, mirrored=False):
    return render_scene([PlacedPart(name, pose, mirrored)], SIZE)


def is_at(match, pose, px=0.1):
    symmetry = match.geometry.symmetry
    rotation = wrap_angle(match.angle - pose.angle, 360 / symmetry) if symmetry else 0
    return math.hypot(match.x - pose.x, match.y - pose.y) < px and abs(rotation) < 2 * px


def finds_exactly(matches, placed, px=0.1):
    return len(matches) == len(placed) and all(
        any(m.name == p.name and is_at(m, p.pose, px) for m in matches) for p in placed
    )


@pytest.mark.parametrize("seed", range(4))
def test_several_parts_share_a_frame(taught, seed):
    placed = generate_cluttered_scene(list(PARTS) * 2, seed=seed)
    matches = Finder([taught(name) for name in PARTS]).find(render_scene(placed, seed=seed))
    assert finds_exactly(matches, placed)
    assert [m.score for m in matches] == sorted((m.score for m in matches), reverse=True)


def test_hundreds_of_instances_and_a_limit_on_them(taught):
    placed = generate_cluttered_scene(["bracket"] * 300, (1600, 1200), scale=0.25)
    finder, frame = Finder(taught("bracket", 0.25)), render_scene(placed, (1600, 1200))
    assert len(placed) == 300
    assert finds_exactly(finder.find(frame), placed, 0.2)
    assert len(finder.find(frame, max_matches=7)) == 7


@pytest.mark.field_report(7)
@pytest.mark.parametrize("name", PARTS)
def test_an_absent_part_gives_no_match(taught, name):
    others = [other for other in PARTS if other != name] * 3
    assert Finder(taught(name)).find(render_scene(generate_cluttered_scene(others, seed=5))) == []


@pytest.mark.parametrize("name", ["bracket", "plate"])
def test_a_mirror_image_is_refused_and_named(taught, name):
    explanation = Finder(taught(name)).explain(render_part(name, mirrored=True))
    assert explanation.matches == []
    assert explanation[0].code == "mirrored"


def test_a_limit_on_matches_looks_past_mirror_images(taught):
    placed = [p._replace(mirrored=index > 0) for index, p in enumerate(generate_cluttered_scene(["plate"] * 8))]
    assert finds_exactly(Finder(taught("plate")).find(render_scene(placed), max_matches=1), placed[:1])


@pytest.mark.field_report(8)
def test_a_part_beats_a_piece_of_itself_only_where_it_is_whole(taught):
    image, region = taught("bracket").definition.image, taught("bracket").region
    stump = image.copy()
    stump[:, 380:] = image[:, :1]
    finder = Finder([teach(stump, region, name="stump"), taught("bracket")])
    assert [match.name for match in finder.find(image)] == ["bracket"]
    assert [match.name for match in finder.find(stump)] == ["stump"]


@pytest.mark.field_report(8)
def test_clutter_is_reported_apart_from_coverage(taught):
    frame = render_part("plate", Pose(240, 210))
    (clean,) = Finder(taught("plate")).find(frame)
    for x in range(200, 281, 8):
        cv2.line(frame, (x, 185), (x, 245), (220, 220, 220), 2)
    (marked,) = Finder(taught("plate")).find(frame)
    assert clean.clutter < 0.03 and marked.clutter > 0.15 and marked.coverage > 0.95


@pytest.mark.field_report(8)
def test_a_hidden_notch_leaves_a_narrow_margin(taught):
    frame = render_part("plate", Pose(240, 210))
    (clear,) = Finder(taught("plate")).find(frame)
    for centre in ((270, 165), (210, 255), (210, 165), (270, 255)):
        cv2.circle(frame, centre, 18, (250, 250, 250), -1)
    (hidden,) = Finder(taught("plate")).find(frame)
    assert clear.margin > 0.5 and hidden.margin < 0.05


def test_a_keyway_decides_the_angle_of_a_gear(taught):
    finder = Finder(taught("gear"))
    for angle in range(-180, 180, 23):
        pose = Pose(240.2, 210.6, angle)
        (match,) = finder.find(render_part("gear", pose))
        assert is_at(match, pose) and match.margin > 0.3


def test_symmetric_parts_report_the_angle_nearest_the_middle_of_the_range(taught):
    (nut,) = Finder(taught("nut")).find(render_part("nut", Pose(200, 200, 130)))
    (ranged,) = Finder(taught("nut"), angle=(60, 80)).find(render_part("nut", Pose(200, 200, 130)))
    (washer,) = Finder(taught("washer")).find(render_part("washer"))
    assert (nut.angle, ranged.angle, washer.angle) == pytest.approx((10, 70, 0), abs=0.05)


@pytest.mark.field_report(10)
@pytest.mark.field_report(16)
@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (8, 8), (77, 131), (333, 259)])
def test_odd_and_empty_frames_give_no_match_and_finite_scores(taught, shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for frame in (np.zeros(shape, np.uint8), np.full(shape, 255, np.uint8), noise):
        assert Finder(taught("spanner")).find(frame) == []
        for match in Finder(taught("spanner"), min_score=0).find(frame):
            assert 0 <= match.score < 0.5 and np.isfinite([match.x, match.y, match.angle, match.sigma_x]).all()


def test_min_score_zero_answers_whatever_is_there(taught):
    (match,) = Finder(taught("bracket"), min_score=0).find(render_part("nut"), max_matches=1)
    assert match.score < 0.5


@pytest.mark.field_report(12)
def test_a_covered_part_is_found_until_too_little_is_left(taught):
    frame = render_part("bracket", Pose(240, 210))
    frame[:, 280:] = 90
    (match,) = Finder(taught("bracket")).find(frame)
    assert is_at(match, Pose(240, 210)) and 0.5 < match.coverage < 0.85
    frame[:, 165:] = 90
    explanation = Finder(taught("bracket")).explain(frame)
    assert not explanation.matches
    assert "of the taught edges are there" in str(explanation) and "features" in explanation.advice


@pytest.mark.field_report(14)
def test_a_part_cut_by_the_border_is_found_and_flagged(taught):
    (cut,) = Finder(taught("bracket")).find(render_part("bracket", Pose(410, 210, 5)))
    (whole,) = Finder(taught("bracket")).find(render_part("bracket", Pose(345, 210)))
    assert is_at(cut, Pose(410, 210, 5)) and cut.cut and cut.coverage < 0.9
    assert not whole.cut and whole.coverage > 0.97


@pytest.mark.field_report(15)
def test_a_locked_scale_refuses_a_smaller_look_alike(taught):
    explanation = Finder(taught("bracket")).explain(render_part("bracket", Pose(240, 210, 10, 0.94)))
    assert not explanation.matches
    assert explanation[0].code == "scale" and explanation[0].match.scale == pytest.approx(0.94, abs=0.002)


def test_the_angle_range_holds_and_may_cross_the_half_turn(taught):
    finder = Finder(taught("bracket"), angle=(170, 190))
    assert is_at(finder.find(render_part("bracket", Pose(240, 210, -173)))[0], Pose(240, 210, -173))
    assert finder.find(render_part("bracket", Pose(240, 210, 166))) == []


def test_a_search_region_answers_in_frame_pixels(taught):
    placed = [PlacedPart("nut", Pose(100, 100)), PlacedPart("nut", Pose(350.5, 300.25, 9))]
    assert finds_exactly(
        Finder(taught("nut")).find(render_scene(placed, SIZE), region=(251, 203, 200, 200)), placed[1:]
    )


def test_the_overlap_limit_decides_between_stacked_parts(taught):
    placed = [PlacedPart("washer", Pose(200, 200)), PlacedPart("washer", Pose(245, 205))]
    frame = render_scene(placed, SIZE)
    assert finds_exactly(Finder(taught("washer")).find(frame), placed)
    explanation = Finder(taught("washer"), max_overlap=0.1).explain(frame)
    assert len(explanation.matches) == 1 and explanation[0].code == "overlap"


def test_reversed_contrast_is_opt_in(taught):
    negative = 255 - render_part("bracket")
    assert Finder(taught("bracket")).find(negative) == []
    (match,) = Finder(taught("bracket"), reversed_contrast=True).find(negative)
    assert is_at(match, POSE)


@pytest.mark.field_report(18)
def test_a_deadline_has_its_own_error(taught):
    with pytest.raises(DeadlineExceeded):
        Finder(taught("bracket")).find(render_part("bracket"), deadline_s=1e-9)
    assert Finder(taught("bracket")).find(render_part("bracket"), deadline_s=600)


def test_too_many_candidates_are_refused(taught, monkeypatch):
    monkeypatch.setattr(refiner, "MAX_CANDIDATES", 5)
    with pytest.raises(InputError, match="more than 5 positions"):
        Finder(taught("nut")).find(render_scene(generate_cluttered_scene(["nut"] * 12)))


@pytest.mark.field_report(4)
def test_the_answer_is_the_same_on_any_threads_and_after_pickling(taught):
    frame = render_scene(generate_cluttered_scene(["bracket"] * 80, scale=0.3))
    threads_before, finder = cv2.getNumThreads(), Finder(taught("bracket", 0.3), threads=3)
    expected = Finder(taught("bracket", 0.3), threads=1).find(frame)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(finder.find, [frame] * 8)) == [expected] * 8
    assert pickle.loads(pickle.dumps(finder)).find(frame) == finder.explain(frame).matches == expected
    assert len(expected) == 80 and cv2.getNumThreads() == threads_before


@pytest.mark.field_report(17)
@pytest.mark.parametrize("scale", [0.15, 1.0])
def test_a_20_megapixel_frame_adds_under_100_megabytes(taught, scale):
    tile = render_scene([PlacedPart("bracket", Pose(320, 240, 20, scale))], (640, 480))
    frame = np.tile(cv2.resize(tile[:8, :8], (640, 480)), (8, 8, 1))
    frame[960:1440, 1280:1920] = tile
    finder = Finder(taught("bracket", scale), threads=2)
    finder.find(tile)
    tracemalloc.start()
    (match,) = finder.find(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert is_at(match, Pose(1600, 1200, 20)) and peak < 100e6


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"min_score": 50}, "min_score"),
        ({"threads": 0}, "threads"),
        ({"angle": 30}, "angle"),
        ({"scale": (2, 1)}, "scale"),
    ],
)
def test_bad_settings_are_named(taught, settings, cause):
    with pytest.raises(InputError, match=cause):
        Finder(taught("nut"), **settings)


def test_real_photographs_give_every_part_and_no_other(shared_data):
    directory = shared_data / "photos"
    for case in map(json.loads, (directory / "cases.jsonl").read_text().splitlines()):
        part = teach(directory / case["teach"], case["region"])
        whole = [match for match in Finder(part).find(directory / case["scene"]) if not match.cut]
        reach = max(4, 0.06 * min(part.region[2:]))
        assert len(whole) == len(case["truth"]), case["name"]
        assert all(any(math.hypot(m.x - x, m.y - y) < reach for m in whole) for x, y, _ in case["truth"]), case["name"]


@pytest.mark.field_report(8)
def test_a_longer_screw_is_not_a_shorter_one_with_its_tip_covered():
    def screw(length, covered_from=None):
        image = np.full((200, 500), 200, np.uint8)
        cv2.rectangle(image, (60, 70), (100, 130), 50, -1)
        cv2.rectangle(image, (100, 85), (100 + length, 115), 50, -1)
        if covered_from:
            cv2.circle(image, (covered_from + 60, 100), 60, 120, -1)
        return cv2.GaussianBlur(image, (0, 0), 0.8)

    finder = Finder(teach(screw(160), (50, 60, 220, 80)))
    explanation = finder.explain(screw(240))
    assert not explanation.matches and explanation[0].code == "variant"
    assert len(finder.find(screw(160, covered_from=230))) == 1


def test_left_and_right_handed_parts_in_one_finder_keep_apart(taught):
    right = taught("plate")
    left = teach(right.definition.image[:, ::-1], right.region, name="left")
    placed = [p._replace(mirrored=index % 2 == 1) for index, p in enumerate(generate_cluttered_scene(["plate"] * 10))]
    matches = Finder([right, left]).find(render_scene(placed))
    assert finds_exactly(matches, [p._replace(name="left" if p.mirrored else "plate") for p in placed])
    assert min(match.margin for match in matches) > 0.5
