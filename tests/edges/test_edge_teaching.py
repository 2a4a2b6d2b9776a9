"""Masks, grasps, the report, and the part file."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from showonce import Finder, Grasp, InputError, Part, Pose, teach
from showonce.demo import PlacedPart, draw_part, render_scene, teach_picture

SAMPLE = Path(__file__).parents[1] / "samples" / "version-1.part"
POSE = Pose(240.4, 209.7, 33.0)
FRAME = render_scene([PlacedPart("bracket", POSE)], (480, 420))


def get_pose(match):
    return match.x, match.y, match.angle


@pytest.mark.field_report(9)
@pytest.mark.parametrize("noise", [0, 2, 10])
def test_a_featureless_region_is_refused(noise):
    with pytest.raises(InputError, match="featureless"):
        teach(render_scene([], (300, 200), noise=noise), (20, 20, 200, 150))


def test_a_lone_straight_edge_is_refused():
    image = render_scene([], (300, 200))
    image[100:] //= 3
    with pytest.raises(InputError, match="could slide"):
        teach(image, (50, 50, 200, 100))


@pytest.mark.field_report(11)
def test_a_speck_beside_the_part_is_not_taught():
    image, region = teach_picture("bracket")
    cv2.circle(image, (420, 295), 3, (255, 255, 255), -1)
    cv2.circle(image, (330, 300), 2, (0, 0, 0), -1)
    points = teach(image, region).report.points
    assert min(np.linalg.norm(points - speck, axis=1).min() for speck in ((420, 295), (330, 300))) > 20


@pytest.mark.field_report(13)
@pytest.mark.parametrize("form", ["image", "region", "polygon"])
def test_a_mask_keeps_a_neighbour_out_at_every_level(form):
    image, region = teach_picture("bracket")
    for x in range(290, 460, 24):
        cv2.rectangle(image, (x, 278), (x + 12, 312), (0, 0, 0), -1)
    polygon = [(182, 167), (458, 167), (458, 270), (275, 270), (275, 313), (182, 313)]
    mask = cv2.fillPoly(np.zeros(image.shape[:2], np.uint8), [np.array(polygon)], 255)
    part = teach(image, region, {"image": mask, "region": region.crop(mask) > 0, "polygon": polygon}[form])
    (match,) = Finder(part).find(FRAME)
    (unmasked,) = Finder(teach(image, region), min_score=0).find(FRAME, max_matches=1)
    assert get_pose(match) == pytest.approx(get_pose(POSE), abs=0.03)
    assert match.coverage > 0.97 > 0.8 > unmasked.coverage
    pattern = part.model.template.patterns[0]
    for level in range(pattern["top_level"] + 1):
        x, y = pattern["points"][level, :2, : pattern["count"][level]] - part.model.template.centres[0][:, None]
        assert not ((x > -20) & (y > 45)).any()


@pytest.mark.parametrize("negative_table", [False, True])
def test_a_cut_out_is_found_on_light_and_dark_tables(negative_table):
    alpha = cv2.resize(draw_part("bracket"), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    part = teach(np.dstack([np.full((*alpha.shape, 3), 110, np.uint8), alpha]))
    (match,) = Finder(part).find(255 - FRAME if negative_table else FRAME)
    assert get_pose(match) == pytest.approx(get_pose(POSE), abs=0.05)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(np.ones((5, 7)), "must match"), (np.zeros((480, 640)), "leaves nothing"), ([(1, 2)], "three or more")],
)
def test_a_bad_mask_is_named(mask, cause):
    with pytest.raises(InputError, match=cause):
        teach(*teach_picture("nut"), mask)


@pytest.mark.parametrize(("name", "symmetry"), [("bracket", 1), ("plate", 1), ("gear", 1), ("nut", 6), ("washer", 0)])
def test_symmetry_is_detected(taught, name, symmetry):
    assert taught(name).report.symmetry == symmetry


def test_the_report_warns_of_half_turns_and_mirrors_where_they_threaten(taught):
    assert "half turn" in str(taught("plate").report) and "mirror" in str(taught("plate").report)
    assert taught("bracket").report.warnings == ()


def test_a_stated_symmetry_overrides_the_detected_one():
    part = teach(*teach_picture("plate"), symmetry=2)
    (match,) = Finder(part).find(render_scene([PlacedPart("plate", Pose(240, 210, 160))], (480, 420)))
    assert get_pose(match) == pytest.approx((240, 210, -20), abs=0.3) and match.margin > 0.5


def test_the_proposed_grasp_crosses_the_narrow_side(taught):
    (grasp,) = taught("spanner").geometry.grasps
    assert abs(grasp.angle) == pytest.approx(90, abs=3)
    assert abs(grasp.x) < 20 and abs(grasp.y) < 3 and 24 < grasp.opening < 45


def test_grasps_and_the_outline_move_with_the_match():
    image, region = teach_picture("bracket")
    part = teach(image, region, grasps=[(region.centre[0] + 50, region.centre[1] - 35, 90, 80, 20)])
    (match,) = Finder(part).find(FRAME)
    assert match.grasps[0].corners == pytest.approx(Grasp(50, -35, 90, 80, 20).transform(POSE).corners, abs=0.05)
    assert np.linalg.norm(match.outline - POSE.apply((-130, 65)), axis=1).min() < 3
    with pytest.raises(AttributeError):
        match.x = 0
    with pytest.raises(InputError, match="opening"):
        part.with_grasps([(0, 0, 0, -5, 1)])


def test_a_saved_part_gives_the_same_matches(tmp_path):
    image, region = teach_picture("bracket")
    part = teach(image, region, np.arange(640) < np.full((480, 1), 430), name="Träger =1")
    image[:] = 0  # the caller's array is theirs to reuse
    part.save(tmp_path / "a.part")
    loaded = Part.load(tmp_path / "a.part")
    assert (loaded.name, loaded.grasps) == (part.name, part.grasps)
    assert Finder(loaded).find(FRAME) == Finder(part).find(FRAME) != []


def test_a_version_1_file_still_opens():
    part = Part.load(SAMPLE)
    (match,) = Finder(part).find(render_scene([PlacedPart("bracket", Pose(100, 90, 40, 0.3))], (200, 180)))
    assert (part.name, part.grasps, part.definition.symmetry) == ("sample", (Grasp(60, 30, 90, 30, 8),), 1)
    assert get_pose(match) == pytest.approx((100, 90, 40), abs=0.1)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=4), st.booleans()
)
def test_a_damaged_file_opens_unchanged_or_is_named(tmp_path_factory, changes, truncate):
    data, path = bytearray(SAMPLE.read_bytes()), tmp_path_factory.getbasetemp() / "damaged.part"
    for where, byte in changes:
        data[int(where**0.1 * (len(data) - 1))] = byte  # most often in the index, at the end
    path.write_bytes(data[: int(changes[0][0] * len(data))] if truncate else data)
    try:
        part = Part.load(path)
    except InputError as error:
        assert "damaged.part" in str(error)
    else:
        assert np.array_equal(part.report.points, Part.load(SAMPLE).report.points)
