import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from motion_views import SIZE, add_sensor_noise, apply_uneven_light, capture_view, generate_surface, render_view
from PIL import Image

from showonce import InputError, NoMatch, Optics, Reference
from showonce.geometry import wrap_angle


@pytest.fixture(scope="module")
def reference():
    return Reference(capture_view(seed=0))


def assert_motion(motion, dx, dy, angle=0.0, scale=1.0, px=0.01):
    """Angle and scale are held to the same error at the rim of the view."""
    assert (motion.dx, motion.dy) == pytest.approx((dx, dy), abs=px)
    assert np.radians(wrap_angle(motion.angle - angle)) == pytest.approx(0, abs=px / 100)
    assert motion.scale == pytest.approx(scale, rel=px / 100)


@pytest.mark.field_report(32)
@pytest.mark.parametrize(
    "pose", [(0.5, 0, 0, 1), (70.3, -51.8, 0, 1), (-20, 9, 33.3, 1.2), (5, 40, -179.99, 0.75), (0, 0, 90, 1.39)]
)
def test_signs_and_precision(reference, pose):
    motion = reference.measure(capture_view(*pose))
    assert_motion(motion, *pose)
    assert -180 <= motion.angle < 180 and 0.9 < motion.score <= 1


@pytest.mark.field_report(32)
@pytest.mark.parametrize("size", [(321, 241), (97, 203), (64, 48)])
def test_any_size(size):
    motion = Reference(capture_view(seed=0, size=size)).measure(capture_view(0.5, -3.25, size=size))
    assert (motion.dx, motion.dy) == pytest.approx((0.5, -3.25), abs=0.03)


def test_base_itself_has_not_moved(reference):
    motion = reference.measure(reference.base)
    assert_motion(motion, 0, 0, px=1e-4)
    assert motion.overlap == pytest.approx(1, abs=1e-3) and motion.sigma_x > 0


@pytest.mark.field_report(31)
def test_fractions_of_pixel_and_scale_have_no_bias(reference):
    poses = [(0.1 * n, -0.05 * n, 0, 1 + 0.02 * (n % 2)) for n in range(10)]
    noise_free = Reference(render_view(generate_surface()))
    motions = [noise_free.measure(render_view(generate_surface(), *pose)) for pose in poses]
    errors = np.array([(m.dx, m.dy, m.angle, m.scale) for m in motions]) - poses
    assert np.abs(errors[:, :2]).max() < 0.002 and np.abs(errors[:, 3]).max() < 8e-6


def test_standard_deviations_match_scatter():
    base, view, pose = (
        render_view(generate_surface()),
        render_view(generate_surface(), 31.3, 20.6, 10, 1.1),
        (31.3, 20.6, 10, 1.1),
    )
    scores = []
    for seed in range(30):
        m = Reference(add_sensor_noise(base, seed, 6), angle=(5, 15), scale=(1, 1.2)).measure(
            add_sensor_noise(view, 100 + seed, 6)
        )
        errors = np.subtract((m.dx, m.dy, m.angle, m.scale), pose)
        scores.append(errors / (m.sigma_x, m.sigma_y, m.sigma_angle, m.sigma_scale))
    rms_scores = np.sqrt(np.mean(np.square(scores), axis=0))
    assert (rms_scores > 0.6).all() and (rms_scores < 1.5).all()


def test_shadow_glare_and_covered_fifth(reference):
    view = apply_uneven_light(render_view(generate_surface(), -30, 12, 140, 0.9))
    view[110:230, 60:190] = render_view(generate_surface(1))[:120, :130]
    assert_motion(reference.measure(add_sensor_noise(view)), -30, 12, 140, 0.9, px=0.03)


def test_part_of_base_whether_cropped_or_enlarged(reference):
    motion = reference.measure(capture_view(90, -60, size=(100, 80)))
    assert (motion.dx, motion.dy, motion.overlap) == pytest.approx((90, -60, 1), abs=0.03)
    assert_motion(
        Reference(reference.base, scale=(2, 3)).measure(capture_view(-70, 40, 20, 2.5)), -70, 40, 20, 2.5, px=0.03
    )


def test_overlap(reference):
    assert reference.measure(capture_view(80, 60)).overlap == pytest.approx(0.75**2, abs=0.002)


def test_tilt_does_not_bias_centre(reference):
    to_centre = np.array([[1, 0, -999.5], [0, 1, -999.5], [0, 0, 1]])
    keystone = np.linalg.inv(to_centre) @ [[1.004, 0, 0], [0, 0.996, 0], [2e-5, -1e-5, 1]] @ to_centre
    motion = reference.measure(capture_view(world=cv2.warpPerspective(generate_surface(), keystone, (2000, 2000))))
    assert_motion(motion, 0, 0, px=0.03)


def test_mask_excludes_objects_attached_to_camera():
    base, moved, gripper = capture_view(seed=0), capture_view(9, -4), np.zeros(SIZE[::-1], bool)
    gripper[:, :220] = True
    base[gripper] = moved[gripper] = capture_view(world=generate_surface(1))[gripper]
    assert_motion(Reference(base).measure(moved), 0, 0, px=0.05)
    assert_motion(Reference(base).measure(moved, ignore=gripper), 9, -4, px=0.05)
    assert_motion(Reference(base, ignore=[(0, 0), (219, 0), (219, 239), (0, 239)]).measure(moved), 9, -4, px=0.05)


def test_small_mark_on_plain_table_is_aligned():
    table = cv2.putText(np.full((2000, 2000), 180, np.uint8), "F7", (880, 1060), cv2.FONT_HERSHEY_SIMPLEX, 6, 40, 14)
    motion = Reference(capture_view(world=table, seed=0)).measure(capture_view(25, -10, 50, 1.1, world=table))
    assert_motion(motion, 25, -10, 50, 1.1, px=0.2)


def test_marker_board_is_not_ambiguous():
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100)
    board = 30 + 0.8 * cv2.aruco.CharucoBoard((10, 10), 1, 0.72, markers).generateImage((2000, 2000))
    assert_motion(
        Reference(capture_view(world=board, seed=0)).measure(capture_view(31, -22, 35, 1.1, world=board)),
        31,
        -22,
        35,
        1.1,
        px=0.03,
    )


def generate_patterns():
    y, x = np.indices((2000, 2000))
    return {
        "plain": np.full(x.shape, 150),
        "chessboard": 50 + 150 * ((x // 90 + y // 90) % 2),
        "fine grid": 128 + 60 * np.cos(x / 4.3) * np.cos(y / 4.3),
        "two tiles": np.tile(generate_surface()[:, :600], (1, 4))[:, :2000],
        "edge": 60 + 120 * (x + 0.2 * y > 1200),
        "disc": 60 + 120 * (np.hypot(x - 1000, y - 1000) < 250),
    }


@pytest.mark.field_report(31)
@pytest.mark.parametrize("method", ["align", "dcn"])
def test_ambiguous_or_featureless_views_are_rejected_with_reason(method):
    for name, world in generate_patterns().items():
        if (name, method) == ("disc", "dcn"):  # only its roll is open, which the network does not measure
            continue
        with pytest.raises(NoMatch, match="^featureless: the base" if name == "plain" else "^ambiguous"):
            Reference(capture_view(world=world, seed=0), method).measure(
                capture_view(60 * (name == "two tiles"), 2, world=world)
            )
    reference = Reference(capture_view(seed=0), method)
    with pytest.raises(NoMatch, match=r"^featureless: the new"):
        reference.measure(np.zeros(SIZE[::-1], np.uint8))
    for other in (capture_view(world=generate_surface(1)), capture_view()[:, ::-1]):
        with pytest.raises(NoMatch, match=r"^unrelated"):
            reference.measure(other)


@pytest.mark.field_report(31)
def test_unrelated_views_with_common_gripper_are_rejected(reference):
    other = capture_view(world=generate_surface(1))
    other[:, :80] = capture_view()[:, :80]
    with pytest.raises(NoMatch, match="unrelated"):
        reference.measure(other)


def test_identical_dots_give_correct_pose_or_rejection():
    rng = np.random.default_rng(0)
    for count in (2, 3, 4, 5):
        table = np.full((2000, 2000), 180, np.uint8)
        for spot in rng.integers((450, 600), (1550, 1400), (count, 2)).tolist():
            cv2.circle(table, spot, 16, 30, -1)
        try:
            motion = Reference(capture_view(world=table, seed=0)).measure(capture_view(20, -15, 100, 1, world=table))
        except NoMatch:
            continue
        assert count > 2
        assert_motion(motion, 20, -15, 100, px=0.3)


def test_ranges_lock_values_and_reject_outside(reference):
    locked = Reference(reference.base, angle=(10, 10), scale=(1.1, 1.1))
    motion = locked.measure(capture_view(3, 4, 10, 1.1))
    assert (motion.angle, motion.scale, motion.sigma_angle, motion.sigma_scale) == (10, 1.1, 0, 0)
    for pose in ((3, 4, 11, 1.1), (3, 4, 10, 1.12)):
        with pytest.raises(NoMatch, match="out of range"):
            locked.measure(capture_view(*pose))
    assert_motion(Reference(reference.base, angle=(170, 190)).measure(capture_view(0, 0, -175)), 0, 0, -175)


def test_network_estimate_is_returned_unchanged(reference):
    from showonce.motion.dcn import DcnEstimator

    frame = capture_view(30, -20, 0, 1.1)
    motion = Reference(reference.base, "dcn", threads=1).measure(frame)
    estimate = DcnEstimator(reference.base, (0.7, 1.4), threads=1).estimate(frame)
    assert (motion.dx, motion.dy, motion.scale, motion.angle) == pytest.approx((*estimate[:3], 0), abs=1e-9)


def test_wrong_result_from_network_is_rejected(reference, monkeypatch):
    from showonce.motion.dcn import DcnEstimate, DcnEstimator

    monkeypatch.setattr(DcnEstimator, "estimate", lambda *_: DcnEstimate(0, 0, 1, 1, 1, 0.01))
    with pytest.raises(NoMatch, match="unconfirmed"):
        Reference(reference.base, "dcn").measure(capture_view(40, 0))


def render_pinhole_view(camera_mm, roll_deg, centre):
    """A camera with a 500 px lens, 400 mm from a wall that carries the surface at 0.2 mm a sample."""
    rotation = cv2.Rodrigues(np.radians([0.0, 0.0, roll_deg]))[0]
    lens = np.array([[500, 0, centre[0]], [0, 500, centre[1]], [0, 0, 1]])
    samples = np.array([[0, 0], [1999, 0], [0, 1999], [1999, 1999]], np.float32)
    wall = np.column_stack([0.2 * (samples - 999.5), np.full(4, 400)])
    projected = (wall - camera_mm) @ rotation @ lens.T
    warp = cv2.getPerspectiveTransform(samples, (projected[:, :2] / projected[:, 2:]).astype(np.float32))
    return cv2.warpPerspective(cv2.blur(generate_surface(), (5, 5)), warp, SIZE)


@pytest.mark.parametrize("centre", [None, (140.0, 131.0)])
def test_millimetres_from_rendered_camera(centre):
    axis = centre or (159.5, 119.5)
    reference = Reference(render_pinhole_view((0, 0, 0), 0, axis), optics=Optics(500, 400, centre))
    for pose, roll in (((12, -7, 30), 20), ((-25, 4, -60), -5)):
        move = reference.measure(render_pinhole_view(pose, roll, axis)).camera
        assert (move.x_mm, move.y_mm, move.z_mm, move.roll_deg) == pytest.approx((*pose, roll), abs=0.01)
        assert move.base_from_camera[:3, :3] == pytest.approx(cv2.Rodrigues(np.radians([0.0, 0, roll]))[0], abs=1e-4)
        assert 0 < move.sigma_x_mm < move.sigma_z_mm < 0.02


def test_every_kind_of_image_gives_same_result(reference):
    frame = capture_view(7.5, 3, 5)
    colour = cv2.cvtColor(frame, cv2.COLOR_GRAY2BGRA)
    for form in (colour, colour[..., :3], frame.astype(np.uint16) * 4, frame / 255, Image.fromarray(frame)):
        assert_motion(reference.measure(form), 7.5, 3, 5)


def test_threads_pickles_and_files_agree_exactly(tmp_path):
    base, frame = capture_view(seed=0), capture_view(-12, 30, 70)
    reference = Reference(
        base, scale=(0.9, 1.2), ignore=[(0, 0), (60, 0), (0, 60)], optics=Optics(500, 400, (150, 120))
    )
    base[:] = 0
    with ThreadPoolExecutor(4) as pool:
        (expected,) = set(pool.map(reference.measure, 8 * [frame]))
    reference.save(tmp_path / "a.reference")
    pickled = pickle.dumps(reference)
    assert len(pickled) < 2.1 * base.nbytes
    for copy in (pickle.loads(pickled), Reference.load(tmp_path / "a.reference")):
        assert copy.measure(frame) == expected
    assert pickle.loads(pickle.dumps(expected)) == expected and json.dumps(expected.to_dict(), allow_nan=False)


def test_first_file_format_still_opens(tmp_path):
    sample = Path(__file__).parents[1] / "samples" / "view-v1.reference"
    reference = Reference.load(sample)
    assert reference.measure(capture_view(4, -2, size=(96, 72))).camera.x_mm == pytest.approx(4 * 400 / 500, abs=0.03)
    (tmp_path / "cut.reference").write_bytes(sample.read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        Reference.load(tmp_path / "cut.reference")


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"method": "ecc"}, "'align' or 'dcn'"),
        ({"scale": (1.4, 0.7)}, "lowest to highest"),
        ({"method": "dcn", "angle": (80, 100)}, "no roll"),
        ({"threads": 0}, "threads"),
        ({"weights": "mine.onnx"}, "belong to method 'dcn'"),
        ({"ignore": np.ones(SIZE[::-1])}, "whole image"),
        ({"ignore": np.ones((10, 10))}, "must match"),
        ({"optics": (500, 400)}, "Optics"),
        ({"optics": Optics(16, 400)}, "pixel size"),
        ({"optics": Optics(500, -1)}, "distance_mm"),
        ({"base": np.zeros((20, 500))}, "32 px"),
    ],
)
def test_bad_settings_name_cause(reference, settings, message):
    with pytest.raises(InputError, match=message):
        Reference(**{"base": reference.base} | settings)


def test_real_pairs(shared_data):
    limits = {"boat-5.jpg": 1, "bikes-6.jpg": 1, "leuven-6.jpg": 0.3, "speckle-0.3.png": 0.005, "leaves-6.png": 0.3}
    cases = [json.loads(line) for line in (shared_data / "motion/cases.jsonl").read_text().splitlines()]
    for case in (case for case in cases if case["image"] in limits):
        reference = Reference(shared_data / "motion" / case["base"], scale=(0.3, 1.2))
        motion = reference.measure(shared_data / "motion" / case["image"])
        assert np.hypot(motion.dx - case["dx"], motion.dy - case["dy"]) < limits.pop(case["image"])
    assert not limits


def test_real_move_toward_chessboard_is_rejected(shared_data):
    far, near = (shared_data / f"calibration/kuka-wrist/{number}.jpg" for number in (25, 26))
    with pytest.raises(NoMatch, match="ambiguous"):
        Reference(far).measure(near)
