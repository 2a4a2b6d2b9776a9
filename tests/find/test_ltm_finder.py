import math

import cv2
import numpy as np
import onnx
import pytest

import showonce
from showonce.find.match import RejectionCode
from showonce.geometry import Pose, wrap_angle
from showonce.nets.srl import WEIGHTS

TEACH_POSE = Pose(319.5, 239.5)
REGION = (200, 180, 240, 120)


def draw_sprite(kind="hammer"):
    bgra = np.zeros((120, 240, 4), np.uint8)
    if kind == "hammer":
        cv2.rectangle(bgra, (10, 45), (200, 75), (30, 60, 170, 255), -1)
        cv2.rectangle(bgra, (175, 15), (228, 105), (70, 70, 70, 255), -1)
    elif kind == "bracket":
        cv2.rectangle(bgra, (10, 15), (228, 60), (70, 70, 70, 255), -1)
        cv2.rectangle(bgra, (10, 15), (60, 105), (70, 70, 70, 255), -1)
    elif kind == "bar":
        cv2.rectangle(bgra, (10, 40), (229, 79), (60, 60, 60, 255), -1)
    else:
        cv2.circle(bgra, (120, 60), 50, (40, 150, 30, 255), -1)
    return bgra


def render_frame(*placed, size=(640, 480)):
    frame = np.full((*size[::-1], 3), 190, np.float32)
    for kind, pose in placed:
        warped = cv2.warpAffine(draw_sprite(kind), (pose @ Pose(-119.5, -59.5)).matrix, size)
        frame = frame * (1 - warped[..., 3:] / np.float32(255)) + warped[..., :3]
    return np.uint8(frame + np.random.default_rng(len(placed)).integers(0, 5, (*size[::-1], 1)))


def assert_near(match, pose, px=12, degrees=8):
    assert math.hypot(match.x - pose.x, match.y - pose.y) < px
    assert abs(wrap_angle(match.angle - pose.angle)) < degrees


@pytest.fixture(scope="module")
def part():
    return showonce.teach(render_frame(("hammer", TEACH_POSE)), REGION, method="ltm")


@pytest.fixture(scope="module")
def finder(part):
    return showonce.Finder(part, threads=1)


@pytest.mark.parametrize("angle", [-180, -135, -90, -20, 0, 40, 90, 110, 160])
def test_the_angle_is_resolved_over_the_full_circle(finder, angle):
    pose = Pose(400.3, 200.8, angle)
    (match,) = finder.find(render_frame(("hammer", pose), ("disc", Pose(110, 380))))
    assert_near(match, pose, px=3 * match.sigma_x, degrees=3 * match.sigma_angle)
    assert_near(match, pose)
    assert (match.refined, match.cut, match.margin > 0.4) == (False, False, True)


def test_a_part_taught_rotated_and_off_centre_is_found():
    taught = Pose(300, 250, 55)
    part = showonce.teach(render_frame(("hammer", taught)), (180, 60, 330, 330), method="ltm")
    placed = Pose(330, 220, -100)
    (match,) = showonce.Finder(part, threads=1).find(render_frame(("hammer", placed)))
    assert_near(match, placed @ taught.inverse() @ Pose(*part.region.centre), px=15)


def test_several_instances_of_several_parts_are_found(part):
    bar = showonce.teach(render_frame(("bar", TEACH_POSE)), REGION, method="ltm", name="bar")
    poses = Pose(160, 170, 30), Pose(520, 200, -110), Pose(350, 500, 10)
    frame = render_frame(*zip(("hammer", "hammer", "bar"), poses, strict=True), size=(720, 640))
    matches = sorted(showonce.Finder([part, bar], threads=1).find(frame), key=lambda match: match.y)
    assert [match.name for match in matches] == ["part", "part", "bar"]
    for match, pose in zip(matches[:2], poses, strict=False):
        assert_near(match, pose)
    assert (bar.report.symmetry, part.report.symmetry) == (2, 1)


@pytest.mark.field_report(15)
@pytest.mark.parametrize("scale", [0.55, 1.25])
def test_the_scale_is_estimated_within_its_range(part, scale):
    pose = Pose(300, 250, 25, scale)
    (match,) = showonce.Finder(part, scale=(0.5, 1.4), threads=1).find(render_frame(("hammer", pose)))
    assert_near(match, pose)
    assert match.scale == pytest.approx(scale, rel=0.15)


@pytest.mark.field_report(7)
def test_other_objects_are_rejected_for_a_low_score(part, finder):
    frame = render_frame(("disc", Pose(200, 200)), ("bar", Pose(430, 300, 70)))
    explanation = finder.explain(frame)
    assert explanation.matches == []
    assert explanation[0].code == RejectionCode.LOW_SCORE
    assert len(showonce.Finder(part, min_score=0, threads=1).find(frame, max_matches=1)) == 1


@pytest.mark.field_report(8)
def test_an_overturned_part_is_rejected_as_mirrored():
    part = showonce.teach(render_frame(("bracket", TEACH_POSE)), REGION, method="ltm")
    frame = render_frame(("bracket", Pose(300, 250, 70)))
    low_threshold_finder = showonce.Finder(part, min_score=0.6, threads=1)
    assert len(low_threshold_finder.find(frame, max_matches=1)) == 1
    explanation = low_threshold_finder.explain(frame[::-1], max_matches=1)
    assert explanation.matches == []
    assert explanation[0].code == RejectionCode.MIRRORED
    assert_near(explanation[0].match, Pose(300, 479 - 250, 180 - 70))


def test_a_part_does_not_lose_to_the_mirror_image_of_its_opposite_handed_variant():
    image = render_frame(("bracket", TEACH_POSE))
    left, right = (
        showonce.teach(each, REGION, method="ltm", name=name)
        for each, name in ((image, "left"), (image[::-1], "right"))
    )
    finder = showonce.Finder([left, right], min_score=0.6, threads=1)
    for angle in (70, -150):
        frame = render_frame(("bracket", Pose(300, 250, angle)))
        assert [match.name for each in (frame, frame[::-1]) for match in finder.find(each)] == ["left", "right"]


def test_a_part_rotated_by_180_degrees_is_rejected_for_its_angle(part):
    finder = showonce.Finder(part, angle=(150, 210), threads=1)
    explanation = finder.explain(render_frame(("hammer", pose := Pose(300, 250, 10))))
    assert explanation.matches == []
    assert explanation[0].code == RejectionCode.ANGLE
    assert_near(explanation[0].match, pose, px=3 * explanation[0].match.sigma_x)


@pytest.mark.field_report(9)
def test_unusable_regions_raise_at_teaching():
    image = render_frame(("hammer", TEACH_POSE))
    with pytest.raises(showonce.ShowOnceError, match="featureless"):
        showonce.teach(image, (10, 10, 120, 90), method="ltm")
    with pytest.raises(showonce.ShowOnceError, match="at least 5 px"):
        showonce.teach(image, (370, 190, 4, 30), method="ltm")


def test_a_region_of_five_pixels_is_found():
    image = np.full((60, 80, 3), 200, np.uint8)
    image[21:24, 31:34] = 0, 0, 255
    part = showonce.teach(image, (30, 20, 5, 5), method="ltm")
    (match,) = showonce.Finder(part, angle=(0, 0), threads=1).find(np.roll(image, (9, -7), (0, 1)), max_matches=1)
    assert_near(match, Pose(25, 31), px=1)


def test_a_round_part_gets_a_warning(part):
    disc = showonce.teach(render_frame(("disc", TEACH_POSE)), REGION, method="ltm")
    assert ("long outline" in disc.report.warnings[0], part.report.warnings) == (True, ())


@pytest.mark.field_report(13)
def test_masked_pixels_have_no_effect():
    mask = np.ones((120, 240), bool)
    mask[:30, :100] = False
    clean = render_frame(("hammer", TEACH_POSE))
    cluttered = clean.copy()
    cluttered[182:208, 205:295] = 255, 0, 0
    frame = render_frame(("hammer", Pose(300, 260, 75)))
    first, second = (showonce.Finder(showonce.teach(p, REGION, mask, "ltm")).find(frame) for p in (clean, cluttered))
    assert len(first) == 1
    assert first == second


def test_a_transparent_cut_out_is_found_in_a_16_bit_frame():
    pose = Pose(300, 260, -60)
    finder = showonce.Finder(showonce.teach(draw_sprite(), method="ltm"), threads=1)
    assert_near(finder.find(render_frame(("hammer", pose)).astype(np.uint16) * 16)[0], pose)


def test_explain_draws_every_stage(finder):
    frame = render_frame(("hammer", Pose(400, 200, 40)), ("disc", Pose(110, 380)))
    explanation = finder.explain(frame)
    assert explanation.matches == finder.find(frame)
    assert list(explanation.stages) == ["similarity map", "scores removed", "window", "angle"]
    assert len({image.tobytes() for image in explanation.stages.values()}) == 4
    heat_map = cv2.blur(explanation.stages["window"][..., 2], (99, 99))
    assert math.dist(np.array(cv2.minMaxLoc(heat_map)[3]) * 640 / heat_map.shape[1], (400, 200)) < 110


def test_custom_weights_are_used_and_stored_in_the_part_file(part, tmp_path):
    model = onnx.load(WEIGHTS)
    for tensor in model.graph.initializer:
        if tensor.name.startswith("representation.2"):
            tensor.CopyFrom(onnx.numpy_helper.from_array(0 * onnx.numpy_helper.to_array(tensor) + 1, tensor.name))
    onnx.save(model, tmp_path / "constant.onnx")
    showonce.teach(part.definition.image, REGION, method="ltm", weights=tmp_path / "constant.onnx").save(
        tmp_path / "a.part"
    )
    (tmp_path / "constant.onnx").unlink()
    assert showonce.Part.load(tmp_path / "a.part").report.sigma_deg > 30 > 5 * part.report.sigma_deg


def test_other_files_are_rejected_as_weights(part, tmp_path):
    model = onnx.load(WEIGHTS)
    onnx.helper.set_model_props(model, {"network": "dcn"})
    for content in (model.SerializeToString(), b"not a network", b""):
        (tmp_path / "other.onnx").write_bytes(content)
        with pytest.raises(showonce.ShowOnceError, match="showonce train srl"):
            showonce.teach(part.definition.image, REGION, method="ltm", weights=tmp_path / "other.onnx")
