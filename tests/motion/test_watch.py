import cv2
import numpy as np
import pytest
from motion_views import SIZE, add_sensor_noise, apply_uneven_light, capture_view, generate_surface, render_view

from showonce import InputError
from showonce.motion.watch import Watch


@pytest.fixture(scope="module")
def watch():
    return Watch(capture_view(seed=0), tolerance_px=0.5)


def capture_cluttered_view(*pose):
    view = apply_uneven_light(render_view(generate_surface(), *pose))
    view[:, 160:] = render_view(generate_surface(1))[:, 160:]
    return add_sensor_noise(view)


@pytest.mark.parametrize(
    "pose, state, shift_px",
    [
        ((0, 0), "still", 0),
        ((0.3, 0), "still", 0.3),
        ((0, 0.8), "moved", 0.8),
        ((0, 0, 0.3), "moved", 1.04),
        ((0, 0, 0, 1.005), "moved", 1),
        ((-3, 4), "moved", 5),
        ((30, 40), "moved", 50),
    ],
)
def test_largest_shift_with_half_view_covered_and_other_light(watch, pose, state, shift_px):
    result = watch.check(capture_cluttered_view(*pose))
    assert (result.state, result.shift_px) == (state, pytest.approx(shift_px, abs=0.15))


def test_view_that_no_longer_matches_has_moved(watch):
    for frame in (
        capture_view(0, 0, 90),
        capture_view(world=generate_surface(1)),
        np.zeros(SIZE[::-1], np.uint8),
        capture_view(size=(640, 480)),
    ):
        assert watch.check(frame).state == "moved"


def test_plain_or_striped_background_is_unchecked():
    y, x = np.indices(SIZE[::-1])
    plain = 200 - ((x - 160) ** 2 + (y - 120) ** 2) / 600
    stripes = 128 + 60 * np.sin(x / 3)
    for view in (plain, stripes):
        assert Watch(add_sensor_noise(view, 0)).check(add_sensor_noise(view, 1)).state == "unchecked"
    jpegs = [
        cv2.imdecode(cv2.imencode(".jpg", add_sensor_noise(plain, n, 3), [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 0)
        for n in (0, 1)
    ]
    assert Watch(jpegs[0]).check(jpegs[1]).state == "unchecked"


def test_faint_markings_and_perforated_table_are_sufficient():
    y, x = np.indices((2000, 2000))
    for world in (128 + (generate_surface() - 128) / 8, 200 - 150 * (np.hypot(x % 80 - 40, y % 80 - 40) < 16)):
        watch = Watch(capture_view(world=world, seed=0, size=(480, 360)))
        states = [watch.check(capture_view(dx, 0, world=world, size=(480, 360))).state for dx in (0, 1, 7)]
        assert states == ["still", "moved", "moved"]


def test_ignored_and_covered_regions_are_excluded(watch):
    belt, frame = [(0, 0), (250, 0), (250, 239), (0, 239)], capture_view()
    frame[:, :250] = capture_view(0, 1.2)[:, :250]
    assert watch.check(frame).state == "moved"
    assert watch.check(frame, covered=[belt]).state == "still"
    assert Watch(capture_view(seed=0), ignore=belt).check(frame).state == "still"
    assert (
        watch.check(frame, covered=[[(0, 0), (320, 0), (320, 240)], [(0, 0), (0, 240), (320, 240)]]).state
        == "unchecked"
    )


def test_tolerance_is_checked():
    with pytest.raises(InputError, match="tolerance_px"):
        Watch(capture_view(), tolerance_px=0)
