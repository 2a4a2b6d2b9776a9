"""Parts that nearly fit at another pose, or nearly are another part."""

import pytest
from edge_scenes import make_box, make_disc, render_shapes, teach_shapes

from showonce import Finder, Pose
from showonce.demo import PlacedPart, render_scene
from showonce.geometry import wrap_angle

CHIP = [(make_box(70, 70), 40), (make_disc(4, -24, -24), 120)]


@pytest.mark.parametrize("zoom", [1, 1.43])
@pytest.mark.parametrize(("gap", "pocket_grey"), [(7, 110), (7, 170), (12, 110)])
def test_a_pocket_round_a_chip_does_not_decide_its_turn(gap, pocket_grey, zoom):
    chip = [(polygon * zoom, grey) for polygon, grey in CHIP]
    finder, pocket = Finder(teach_shapes(chip)), [(make_box(70 * zoom + 2 * gap, 70 * zoom + 2 * gap), pocket_grey)]
    for pose in (Pose(151, 149), Pose(152, 152, 90), Pose(150, 151, -180), Pose(151, 150, -90)):
        (match,) = finder.find(render_shapes((pocket, Pose(150, 150)), (chip, pose)))
        assert abs(wrap_angle(match.angle - pose.angle)) < 1


@pytest.mark.parametrize("shapes", [CHIP, [(make_box(200, 60), 60), (make_disc(15, 70, 0), 200)]], ids=["chip", "link"])
def test_a_reversed_part_is_not_forced_into_the_angle_range(shapes):
    finder = Finder(teach_shapes(shapes), angle=(-15, 15))
    explanation = finder.explain(render_shapes((shapes, Pose(150, 150, 180))))
    assert not explanation.matches and explanation[0].code == "angle"
    assert len(finder.find(render_shapes((shapes, Pose(150, 150, 5))))) == 1


def test_a_gear_is_not_forced_into_the_angle_range_by_its_teeth(taught):
    finder = Finder(taught("gear"), angle=(-15, 15))
    assert [len(finder.find(render_scene([PlacedPart("gear", Pose(150, 150, a))], (300, 300)))) for a in (7, 100)] == [
        1,
        0,
    ]


@pytest.mark.parametrize(("radius", "grey"), [(3, 90), (7, 70)])
def test_a_faint_mark_breaks_the_symmetry(radius, grey):
    shapes = [(make_box(100, 100), 50), (make_disc(radius, -33, -33), grey)]
    part = teach_shapes(shapes)
    assert part.report.symmetry == 1
    for angle in (33, 118, -71, -140):
        assert Finder(part).find(render_shapes((shapes, Pose(150, 150, angle))))[0].angle == pytest.approx(
            angle, abs=0.5
        )


def test_a_slightly_longer_screw_is_refused():
    short, long = ([(make_box(length, 16), 70), (make_box(14, 32, 7 - length / 2), 70)] for length in (135, 150))
    assert Finder(teach_shapes(short)).find(render_shapes((long, Pose(150, 150, 20)))) == []


def test_parts_packed_two_pixels_apart_are_all_found():
    block = [(make_box(120, 70), 60)]
    placed = [(block, Pose(80 + 122 * i, 60 + 72 * j)) for i in range(4) for j in range(4)]
    assert len(Finder(teach_shapes(block)).find(render_shapes(*placed, size=(540, 340)))) == 16
