import math
import subprocess
import sys

import cv2
import numpy as np
import pytest

import showonce
from showonce.demo.scenes import PlacedPart, render_scene, teach_picture
from showonce.find.features.descriptors import DescriptorExtractor
from showonce.find.features.edge_refinement import EdgeRefiner
from showonce.find.match import RejectionCode
from showonce.geometry import Pose, wrap_angle

SIZE = (640, 480)
REGION = (200, 170, 240, 140)
TEACH_POSE = Pose(319.5, 239.5)


def make_soft_sprite(seed, bend=0.0, rng=None):
    """Return a textured BGRA sprite, deformed by about `bend` pixels with a mean displacement of zero."""
    colours = np.random.default_rng(seed).integers(0, 200, (5, 8, 3), np.uint8)
    sprite = np.dstack([cv2.resize(colours, REGION[2:], interpolation=cv2.INTER_CUBIC), np.zeros((140, 240), np.uint8)])
    alpha = cv2.ellipse(np.zeros((140, 240), np.uint8), ((105, 75), (170, 70), 0), 255, -1)
    sprite[..., 3] = cv2.circle(alpha, (185, 58), 36, 255, -1)
    if not bend:
        return sprite
    grid = np.dstack(np.meshgrid(np.arange(240), np.arange(140))).astype(np.float32)
    field = cv2.resize(rng.normal(0, bend, (4, 6, 2)).astype(np.float32), REGION[2:], interpolation=cv2.INTER_CUBIC)
    return cv2.remap(sprite, grid + field - field[sprite[..., 3] > 0].mean(axis=0), None, cv2.INTER_LINEAR)


def render_frame(*placed, size=SIZE):
    frame = np.full((*size[::-1], 3), 205, np.float32)
    for sprite, pose in placed:
        warped = cv2.warpAffine(sprite, (pose @ Pose(-119.5, -69.5)).matrix, size).astype(np.float32)
        frame += (warped[..., :3] - frame) * warped[..., 3:] / 255
    return np.uint8(cv2.GaussianBlur(frame, (0, 0), 0.7) + np.random.default_rng(1).integers(0, 4, (*size[::-1], 1)))


def compute_errors(match, pose):
    return math.hypot(match.x - pose.x, match.y - pose.y), abs(wrap_angle(match.angle - pose.angle))


def assert_single_match(matches, pose, px=4.0, degrees=4.0):
    (match,) = matches
    distance, angle_error = compute_errors(match, pose)
    assert distance < px
    assert angle_error < degrees


def make_finder(part, **settings):
    return showonce.Finder(part, **{"threads": 1} | settings)


def teach_demo_part(name, **settings):
    return showonce.teach(*teach_picture(name), method="features", name=name, **settings)


@pytest.fixture(scope="module")
def part():
    return showonce.teach(render_frame((make_soft_sprite(0), TEACH_POSE)), REGION, method="features")


@pytest.fixture(scope="module")
def finder(part):
    return make_finder(part)


@pytest.fixture(scope="module")
def bracket():
    return teach_demo_part("bracket")


@pytest.mark.field_report(1)
def test_the_teach_image_gives_the_taught_pose(part, finder):
    assert_single_match(finder.find(part.definition.image), TEACH_POSE, 0.002, 0.002)


@pytest.mark.field_report(12)
def test_a_rigid_part_is_refined_over_the_full_circle(bracket):
    finder = make_finder(bracket)
    for angle in range(-173, 180, 47):
        pose = Pose(300.3 + angle / 9, 240.6, angle)
        matches = finder.find(render_scene([PlacedPart("bracket", pose)], SIZE))
        assert_single_match(matches, pose, 0.1, 0.05)
        assert matches[0].refined
        assert matches[0].sigma_x < 0.2


@pytest.mark.field_report(5)
def test_a_bent_part_is_found_and_its_sigmas_bound_the_error(finder):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(16):
        pose = Pose(*rng.uniform(200, 280, 2), rng.uniform(-180, 180))
        (match,) = finder.find(
            render_frame((make_soft_sprite(0, 7, rng), pose), (make_soft_sprite(1), Pose(520, 240, 90)))
        )
        assert not match.refined
        assert_single_match([match], pose, 8, 8)
        ratios.append(
            [
                (match.x - pose.x) / match.sigma_x,
                (match.y - pose.y) / match.sigma_y,
                compute_errors(match, pose)[1] / match.sigma_angle,
            ]
        )
    rms_ratios = np.sqrt(np.mean(np.square(ratios), axis=0))
    # A zero-mean deformation is the mildest change of appearance, so the sigmas should overestimate the error.
    assert ((rms_ratios > 0.15) & (rms_ratios < 1)).all()


def test_without_edges_the_pose_still_falls_between_the_grid_steps(monkeypatch, finder):
    monkeypatch.setattr(EdgeRefiner, "refine_pose", lambda *_: None)
    for step in range(6):
        pose = Pose(300 + 2.7 * step, 240 - 1.9 * step, 30 + 2.5 * step)
        assert_single_match(finder.find(render_frame((make_soft_sprite(0), pose))), pose, 1.2, 1.2)


@pytest.mark.field_report(7)
def test_other_objects_are_rejected_with_a_code(part, finder):
    frame = render_frame((make_soft_sprite(1), Pose(160, 200, 70)), (make_soft_sprite(2), Pose(450, 280, -20)))
    explanation = finder.explain(frame)
    assert explanation.matches == finder.find(frame) == []
    assert explanation[0].code == RejectionCode.COLOUR
    other_shape = render_scene([PlacedPart("spanner", Pose(320, 240, 30))], SIZE)
    assert finder.find(other_shape) == []
    assert finder.explain(other_shape)[0].code == RejectionCode.LOW_SCORE
    assert all(image.dtype == np.uint8 and image.ndim == 3 for image in explanation.stages.values())
    assert explanation.stages
    assert make_finder(part, min_score=0).find(frame, 1)[0].score == explanation[0].match.score


def test_an_overturned_part_is_rejected_as_mirrored(bracket):
    finder = make_finder(bracket)
    for angle in (0, 50, 200):
        pose = Pose(320, 240, angle)
        explanation = finder.explain(render_scene([PlacedPart("bracket", pose, mirrored=True)], SIZE))
        assert explanation.matches == []
        assert explanation[0].code == RejectionCode.MIRRORED
        assert_single_match([explanation[0].match], pose, 0.2, 0.1)


def test_the_report_states_the_precision_of_an_unrefined_match(part, finder):
    rng, position_errors = np.random.default_rng(3), []
    for _ in range(6):
        pose = Pose(*rng.uniform(200, 280, 2), rng.uniform(-180, 180))
        (match,) = finder.find(render_frame((make_soft_sprite(0, 7, rng), pose)))
        position_errors.append(compute_errors(match, pose)[0])
        assert 0.5 < part.report.sigma_px / math.hypot(match.sigma_x, match.sigma_y) * math.sqrt(2) < 2
        assert compute_errors(match, pose)[1] < 3 * part.report.sigma_deg
    assert np.sqrt(np.mean(np.square(position_errors))) < part.report.sigma_px


@pytest.mark.field_report(9)
@pytest.mark.parametrize(("region", "cause"), [((10, 10, 120, 90), "featureless"), ((300, 220, 4, 40), "5 pixels")])
def test_unusable_regions_raise_at_teaching(part, region, cause):
    with pytest.raises(showonce.ShowOnceError, match=cause):
        showonce.teach(part.definition.image, region, method="features")


def test_a_region_of_five_pixels_is_found():
    image = np.full((60, 80, 3), 200, np.uint8)
    image[21:24, 31:34] = (0, 0, 180)
    part = showonce.teach(image, (30, 20, 5, 5), method="features")
    assert_single_match(make_finder(part, angle=(0, 0)).find(np.roll(image, (9, 20), (0, 1))), Pose(52, 31), 1)


def test_every_instance_is_found_best_first(finder):
    poses = [Pose(140 + 260 * (i % 4), 140 + 260 * (i // 4), 41 * i - 170) for i in range(8)]
    frame = render_frame(*[(make_soft_sprite(0), pose) for pose in poses], size=(1060, 540))
    matches = finder.find(frame)
    assert [m.score for m in matches] == sorted((m.score for m in matches), reverse=True)
    for pose in poses:
        assert_single_match([m for m in matches if compute_errors(m, pose)[0] < 100], pose, 0.3, 0.3)
    assert len(matches) == 8
    assert finder.find(frame, 3) == matches[:3]


@pytest.mark.field_report(8)
def test_parts_of_similar_size_share_one_descriptor_map(bracket, monkeypatch):
    finder = make_finder([bracket, teach_demo_part("plate"), teach_demo_part("spanner")])
    placed = [
        PlacedPart(name, Pose(170 + 310 * i, 200, 65 * i)) for i, name in enumerate(["plate", "spanner", "bracket"])
    ]
    calls, describe_tiled = [], DescriptorExtractor.describe_tiled
    monkeypatch.setattr(
        DescriptorExtractor, "describe_tiled", lambda *arguments: calls.append(1) or describe_tiled(*arguments)
    )
    matches = sorted(finder.find(render_scene(placed, (960, 400))), key=lambda match: match.x)
    assert [match.name for match in matches] == ["plate", "spanner", "bracket"]
    assert len(calls) == 1


@pytest.mark.field_report(15)
def test_scale_is_measured_and_can_be_locked(part, finder):
    wide = make_finder(part, angle=(0, 40), scale=(0.5, 2))
    for scale in (0.52, 0.9, 1.4, 1.9):
        frame = render_frame((make_soft_sprite(0), pose := Pose(320, 240, 20, scale)))
        assert_single_match(matches := wide.find(frame), pose)
        assert matches[0].scale == pytest.approx(scale, rel=0.01)
        assert finder.find(frame) == []


def test_a_scale_clipped_to_its_range_does_not_shift_an_off_centre_part(monkeypatch, part):
    monkeypatch.setattr(EdgeRefiner, "refine_pose", lambda *_: None)
    off_centre = showonce.teach(part.image, (200, 170, 430, 300), method="features")
    frame = render_frame((make_soft_sprite(0), Pose(300, 250, 0, 1.08)))
    (match,) = make_finder(off_centre, angle=(0, 0), min_score=0).find(frame, 1)
    sprite_centre = match.pose.apply(np.subtract((TEACH_POSE.x, TEACH_POSE.y), off_centre.region.centre))
    assert match.scale == 1
    assert math.dist(sprite_centre, (300, 250)) < 2


def test_a_notch_resolves_a_180_degree_ambiguity():
    finder = make_finder(teach_demo_part("plate"))
    for angle in (-160, -40, 20, 140):
        assert_single_match(
            finder.find(render_scene([PlacedPart("plate", pose := Pose(320, 240, angle))], SIZE)), pose, 0.2, 0.1
        )


def test_symmetry_is_kept_unless_colour_breaks_it():
    nut = teach_demo_part("nut")
    assert nut.report.symmetry == 6
    assert_single_match(
        make_finder(nut).find(render_scene([PlacedPart("nut", Pose(200, 200, 130))], (400, 400))),
        Pose(200, 200, 10),
        0.2,
        0.2,
    )
    bar = np.zeros((140, 240, 4), np.uint8)
    bar[40:100, 20:120], bar[40:100, 120:220] = (0, 0, 200, 255), (0, 102, 0, 255)  # of one grey level
    part = showonce.teach(render_frame((bar, TEACH_POSE)), REGION, method="features")
    assert part.report.symmetry == 1
    assert_single_match(make_finder(part).find(render_frame((bar, pose := Pose(300, 250, 170)))), pose, 0.3, 0.3)


@pytest.mark.field_report(13)
def test_a_mask_excludes_a_neighbour():
    image = render_frame((make_soft_sprite(0), Pose(320, 170)), (make_soft_sprite(3), Pose(320, 310)))
    mask = np.zeros(image.shape[:2], np.uint8)
    mask[:235] = 255
    frame = render_frame((make_soft_sprite(0), pose := Pose(200, 240, 90)), (make_soft_sprite(3), Pose(500, 240, 60)))
    masked = showonce.teach(image, (200, 100, 240, 280), mask, "features")
    assert masked.report.points[:, 1].max() < 235
    assert_single_match(matches := make_finder(masked).find(frame), pose @ Pose(-0.5, 69.5), 0.5, 0.3)
    assert matches[0].score > 0.85


def test_a_cut_out_is_taught_without_its_hidden_pixels():
    part = showonce.teach(make_soft_sprite(0), method="features")
    assert_single_match(make_finder(part).find(render_frame((make_soft_sprite(0), pose := Pose(300, 250, -100)))), pose)


@pytest.mark.field_report(14)
def test_a_cut_part_is_found_at_the_default_threshold(finder):
    assert_single_match(
        matches := finder.find(render_frame((make_soft_sprite(0), pose := Pose(55, 240, 10)))), pose, 6, 6
    )
    assert matches[0].cut
    assert matches[0].coverage < 0.95


def test_colour_and_bit_depth_need_not_match_the_teach_image(part, finder):
    frame = render_frame((make_soft_sprite(0), pose := Pose(300, 250, 77)))
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    for variant in (grey, np.dstack([grey] * 3), grey.astype(np.uint16) * 16, np.float32(frame) / 255):
        assert_single_match(matches := finder.find(variant), pose)
        assert matches[0].score > 0.8
    taught_in_grey = showonce.teach(cv2.cvtColor(part.definition.image, cv2.COLOR_BGR2GRAY), REGION, method="features")
    assert_single_match(make_finder(taught_in_grey, angle=(60, 90)).find(frame), pose)


def test_reversed_contrast_is_opt_in(part, finder):
    frame = 255 - render_frame((make_soft_sprite(0), pose := Pose(300, 250, 5)))
    assert finder.find(frame) == []
    assert_single_match(make_finder(part, angle=(-10, 10), reversed_contrast=True).find(frame), pose)


@pytest.mark.field_report(4)
def test_an_unrefined_match_is_reproducible(part, finder, tmp_path):
    frame = render_frame((make_soft_sprite(0, 6, np.random.default_rng(2)), Pose(300, 250, 33)))
    expected = finder.find(frame)
    assert expected
    part.save(tmp_path / "toy.part")
    assert make_finder(showonce.Part.load(tmp_path / "toy.part")).find(frame) == expected
    assert_single_match(make_finder(part, threads=3).find(frame), expected[0].pose, 0.01, 0.01)


MEMORY_SCRIPT = """
import re, cv2, numpy, showonce
from showonce.demo.scenes import teach_picture
image, region = teach_picture("bracket", 0.4)
finder = showonce.Finder(showonce.teach(image, region, method="features"), threads=1)
for width, height in (2592, 1944), (4000, 3000), (5472, 3648):
    frame = cv2.copyMakeBorder(image, height - 480, 0, width - 640, 0, cv2.BORDER_REPLICATE)
    (match,) = finder.find(frame)
    assert abs(match.x - (width - 320.5)) + abs(match.y - (height - 240.5)) < 0.1
    print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


@pytest.mark.field_report(17)
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_peak_memory_is_bounded_at_5_12_and_20_megapixels(bracket):
    make_finder(bracket).find(bracket.definition.image)  # compiling takes memory of its own, so it is done here
    peaks_mb = [int(line) for line in subprocess.check_output([sys.executable, "-c", MEMORY_SCRIPT], text=True).split()]
    assert len(peaks_mb) == 3
    assert (np.array(peaks_mb) < [600, 700, 800]).all()


def test_a_thin_part_is_taught_and_a_2_pixel_part_raises():
    image = np.full((200, 640, 3), 200, np.uint8)
    image[99:102, 30:610] = (20, 20, 160)
    wire = showonce.teach(image, (20, 97, 600, 7), method="features")
    assert abs(make_finder(wire, angle=(0, 0)).find(np.roll(image, 30, 0))[0].y - 130) < 2
    mask = np.zeros((200, 640), np.uint8)
    mask[98:100, 29:31] = 255
    with pytest.raises(showonce.ShowOnceError, match="only 2x2"):
        showonce.teach(image, mask=mask, method="features")


def test_a_low_threshold_adds_no_false_matches_on_a_real_part(bracket):
    explanation = make_finder(bracket, scale=(0.4, 1), min_score=0.45).explain(bracket.definition.image)
    assert_single_match(explanation.matches, TEACH_POSE)
