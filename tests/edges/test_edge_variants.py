"""Near variants, periodic parts, raw sensors and surroundings: what must be refused, and what `explain` says."""

import json
import math
import re
import tracemalloc

import cv2
import numpy as np
import pytest
from edge_scenes import make_box, make_disc, render_shapes, teach_shapes

from showonce import Finder, InputError, Pose, teach
from showonce.demo import PlacedPart, render_scene

PLATE = [(make_box(150, 60), 60), (make_box(40, 50, -55, 45), 60), (make_disc(11, -50, 0), 200)]
EXTRA_HOLE = (make_disc(8, 40, 0), 200)
POSES = [Pose(150, 150, angle) for angle in (20, 105, -140)]


def mirror_shapes(shapes):
    return [(polygon * (-1, 1), grey) for polygon, grey in shapes]


def make_connector(pin_count, omitted_index=None):
    pins = [(make_box(5, 12, 11 * i - 5.5 * (pin_count - 1), 18), 110) for i in range(pin_count) if i != omitted_index]
    return [(make_box(11 * pin_count + 6, 26), 40), *pins]


@pytest.mark.parametrize(
    ("taught_shapes", "shown_shapes"),
    [
        (PLATE, [*PLATE, EXTRA_HOLE]),
        ([*PLATE, EXTRA_HOLE], PLATE),
        (make_connector(10), make_connector(10, omitted_index=3)),
        (make_connector(10), make_connector(9)),
        (make_connector(20), make_connector(24)),
    ],
    ids=["extra hole", "missing hole", "missing pin", "one pin fewer", "four more pins"],
)
def test_a_near_variant_is_rejected(taught_shapes, shown_shapes):
    finder = Finder(teach_shapes(taught_shapes))
    for pose in POSES:
        assert len(finder.find(render_shapes((taught_shapes, pose)))) == 1
        assert finder.find(render_shapes((shown_shapes, pose))) == []


def test_explain_locates_the_difference():
    pose = POSES[0]
    (rejection, *_) = Finder(teach_shapes(PLATE)).explain(render_shapes(([*PLATE, EXTRA_HOLE], pose)))
    assert rejection.code == "variant" and math.dist(rejection.location, pose.apply((40, 0))) < 20


def test_an_overturned_part_is_not_taken_for_a_similar_one():
    first = [(make_box(150, 70), 60), (make_disc(9, -50, -15), 200)]
    second = [*first, (make_disc(6, 50, -15), 200), (make_box(14, 14, 20, 35), 200)]
    finder = Finder([teach_shapes(first), teach_shapes(second)])
    assert all(finder.find(render_shapes((mirror_shapes(second), pose))) == [] for pose in POSES)


def test_two_parts_stacked_out_of_line_are_no_clean_match():
    frame = render_shapes(
        ([(polygon, 90 if grey == 60 else grey) for polygon, grey in PLATE], Pose(146, 147)), (PLATE, Pose(150, 150))
    )
    (single,) = Finder(teach_shapes(PLATE)).find(render_shapes((PLATE, Pose(150, 150))))
    assert all(match.score < single.score for match in Finder(teach_shapes(PLATE)).find(frame))


@pytest.mark.parametrize("x", range(205, 250, 4))
def test_a_periodic_part_with_one_end_outside_is_right_or_ambiguous(x):
    shapes = make_connector(20)
    for match in Finder(teach_shapes(shapes)).find(render_shapes((shapes, Pose(x, 150, 3)))):
        assert math.hypot(match.x - x, match.y - 150) < 1 or match.margin < 0.05


def test_a_raw_bayer_frame_is_taught_and_found():
    gains = np.tile([[0.55, 1], [1, 0.35]], (151, 151))[:301, :301]
    taught_image, frame = (
        (render_shapes((PLATE, pose)) * gains).astype(np.uint8) for pose in (Pose(150, 150), POSES[1])
    )
    (match,) = Finder(teach(taught_image, (65, 70, 171, 161))).find(frame)
    assert (match.x, match.y, match.angle) == pytest.approx((150, 150, 105), abs=0.3)


@pytest.mark.parametrize(
    ("pose", "code"),
    [
        (Pose(480, 260, 31), "angle"),
        (Pose(480, 260, 170), "angle"),
        (Pose(480, 260, 5, 0.85), "scale"),
        (Pose(480, 260, 5, 1.3), "scale"),
    ],
)
def test_explain_names_the_setting_that_finds_the_part(taught, pose, code):
    frame = render_scene([PlacedPart("bracket", pose), PlacedPart("bracket", Pose(170, 520))], (760, 640))
    explanation = Finder(taught("bracket"), angle=(-20, 20)).explain(frame)
    assert len(explanation.matches) == 1 and explanation[0].code == code
    low, high = map(float, re.search(rf"{code}=\((\S+), (\S+)\)", explanation[0].reason).groups())
    assert len(Finder(taught("bracket"), **{"angle": (-20, 20), code: (low, high)}).find(frame)) == 2


def test_a_periodic_surface_gives_ambiguous_matches():
    board = cv2.GaussianBlur((np.indices((480, 640)) // 20).sum(axis=0).astype(np.uint8) % 2 * 150 + 50, (0, 0), 0.8)
    matches = Finder(teach(board, (100, 100, 200, 200))).find(board, deadline_s=60)
    assert matches and max(match.margin for match in matches) < 0.05


def test_a_huge_region_is_refused_before_it_is_modelled():
    image = np.zeros((6000, 8000), np.uint8)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit is 25"):
        teach(image)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2 * image.nbytes


@pytest.mark.parametrize(
    "shadow_grey",
    [165, pytest.param(150, marks=pytest.mark.xfail(strict=True, reason="the segmenter keeps a dark, hard shadow"))],
)
def test_a_neighbour_and_a_shadow_in_the_region_are_not_taught(shadow_grey):
    shadow = [(polygon + np.array([7, 9]), shadow_grey) for polygon, grey in PLATE if grey == 60]
    image = render_shapes(
        (shadow, Pose(150, 130)), (PLATE, Pose(150, 130)), ([(make_disc(40, 0, 0), 90)], Pose(225, 225))
    )
    part = teach(image, (68, 93, 168, 118))
    assert np.linalg.norm(part.report.points - (225, 225), axis=1).min() > 45
    assert part.geometry.outline[:, 1].max() + part.region.centre[1] == pytest.approx(200, abs=4)


def test_the_short_bolt_wins_over_the_long_one(shared_data):
    directory = shared_data / "field"
    cases = map(json.loads, (directory / "cases.jsonl").read_text().splitlines())
    case = next(case for case in cases if case["name"] == "grey-bolts-short")
    frames = {frame["picture"].rsplit("-", 1)[1].split(".")[0]: frame for frame in case["frames"]}
    (label,) = frames["9"]["parts"]
    short = teach(directory / case["teach"]["picture"], case["teach"]["region"], name="short")
    long = teach(directory / frames["9"]["picture"], (label["x"] - 45, label["y"] - 45, 90, 90), name="long")
    assert [match.name for match in Finder([long, short]).find(directory / frames["3"]["picture"])] == ["short"]
