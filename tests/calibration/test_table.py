import json
from dataclasses import replace

import numpy as np
import pytest
from synthetic_calibration import (
    FIXED,
    LENS,
    SMALL_LENS,
    STRAIGHT_DOWN,
    compute_table_error_mm,
    make_pose,
    render_board_image,
)

from showonce import InputError
from showonce.calibration import Board, Calibration, TableSetup, TouchedPoints, Underdetermined, calibrate_table, rigid
from showonce.calibration.table import fit_table
from showonce.images import write_image

PIXELS = np.mgrid[70:1211:380, 60:901:420].reshape(2, -1).T + np.random.default_rng(0).uniform(-20, 20, (12, 2))
UNKNOWN_LENS = TableSetup(LENS.size)


def generate_touches(z_mm=0.0, camera=FIXED):
    return camera.to_robot(PIXELS, z_mm) + np.random.default_rng(1).normal(0, 0.05, (12, 3))


@pytest.mark.parametrize("tilt", [0, 25])
def test_touched_points_alone_map_plane_and_no_other(tilt):
    truth = Calibration(LENS, "fixed", STRAIGHT_DOWN @ make_pose(0, 0, 0, tilt))
    result = fit_table(PIXELS, generate_touches(-35, truth), UNKNOWN_LENS)
    assert compute_table_error_mm(result.calibration, -35, truth) < 0.2
    assert 0.03 < result.error_mm < 0.25
    assert result.calibration.covers([(640, 480), (1279, 0)]).tolist() == [True, False]
    with pytest.raises(InputError, match="holds only at z = -3"):
        result.calibration.to_robot((5, 5), 0)


@pytest.mark.field_report(23)
@pytest.mark.parametrize(
    ("setup", "heights"),
    [(TableSetup(lens=LENS), 0), (TableSetup(LENS.size, camera_height_mm=620), 0), (UNKNOWN_LENS, [0, 70] * 6)],
)
def test_lens_height_or_two_levels_calibrate_other_heights(setup, heights):
    calibration = fit_table(PIXELS, generate_touches(heights), setup).calibration
    assert compute_table_error_mm(calibration, 40) < 0.5  # one scale for all heights would be 14 mm out
    assert calibration.table_z_mm == pytest.approx(0, abs=0.1)


@pytest.mark.field_report(21)
def test_points_without_heights_need_one_touched_height():
    with pytest.raises(InputError, match="touch the table once"):
        fit_table(PIXELS, generate_touches()[:, :2], UNKNOWN_LENS)
    assert fit_table(PIXELS, generate_touches()[:, :2], TableSetup(lens=LENS, z_mm=-120)).calibration.table_z_mm == -120


def test_typing_errors_are_reported():
    robot = generate_touches()
    robot[1, 0] += 9
    robot[7, 1] *= -1
    result = fit_table(PIXELS, robot, UNKNOWN_LENS)
    assert result.outliers == ("point 2", "point 8")
    assert compute_table_error_mm(result.calibration) < 0.3


def test_swapped_axes_are_rejected_unless_machine_is_left_handed(tmp_path):
    swapped = generate_touches()[:, [1, 0, 2]]
    with pytest.raises(Underdetermined, match="swapped"):
        fit_table(PIXELS, swapped, TableSetup(lens=LENS))
    fit_table(PIXELS, swapped, TableSetup(lens=LENS, left_handed=True)).calibration.save(tmp_path / "gantry.json")
    gantry = Calibration.load(tmp_path / "gantry.json")
    assert gantry.to_robot(PIXELS, 30)[:, [1, 0, 2]] == pytest.approx(FIXED.to_robot(PIXELS, 30), abs=0.15)


@pytest.mark.parametrize(
    ("pixels", "robot", "message"),
    [
        (PIXELS[:4], generate_touches()[:4], "at least"),
        (line := np.r_[np.linspace((50, 50), (1200, 900), 7), [(100, 800)]], FIXED.to_robot(line, 0), "one line"),
        (PIXELS, generate_touches() / 1000, "metres"),
        (PIXELS * 2, generate_touches(), "outside the 1280x960"),
        (np.tile(PIXELS[:6], (2, 1)), np.tile(generate_touches()[:6], (2, 1)), "point 7 repeats"),
        (PIXELS, generate_touches()[np.random.default_rng(0).permutation(12)], "belong together"),
        (PIXELS, generate_touches() + np.random.default_rng(0).normal(0, 5, (12, 3)) * (1, 1, 0), "miss by"),
        (PIXELS, generate_touches([0, 4] * 6), "too near one plane"),
    ],
)
def test_underdetermined_points_are_rejected(pixels, robot, message):
    with pytest.raises(InputError, match=message):
        fit_table(pixels, robot, UNKNOWN_LENS)


def test_board_with_three_corners_touched(cli, tmp_path):
    board, truth = Board.parse("charuco:9x7:35"), Calibration(SMALL_LENS, "fixed", STRAIGHT_DOWN)
    robot_from_board = rigid.make_tool_down_pose(350, -125, 0, 87)
    image = render_board_image(board, rigid.invert(STRAIGHT_DOWN) @ robot_from_board, SMALL_LENS)
    corners = [0, 8, 62]
    robot = rigid.apply(robot_from_board, board.points[corners])
    write_image(tmp_path / "board.png", image)
    (tmp_path / "points.csv").write_text(
        "corner,x,y,z\n" + "".join(f"{n},{x},{y},{z}\n" for n, (x, y, z) in zip(corners, robot, strict=True))
    )
    options = ("--board", board, "--picture", tmp_path / "board.png", "-o", tmp_path / "table.json", "--json")
    record = json.loads(cli("calibrate", "table", tmp_path / "points.csv", *options)[1])
    assert record["error_mm"] < 0.05
    inside = np.mgrid[130:511:95, 100:381:70].reshape(2, -1).T
    assert Calibration.load(tmp_path / "table.json").to_robot(inside, 0) == pytest.approx(
        truth.to_robot(inside, 0), abs=0.05
    )

    clicked = TouchedPoints(robot, truth.to_image(robot) + 4)
    calibration = calibrate_table(clicked, TableSetup(lens=SMALL_LENS), image, board).calibration
    assert calibration.to_robot(inside, 20) == pytest.approx(truth.to_robot(inside, 20), abs=0.05)
    with pytest.raises(Underdetermined, match="corner's number"):
        calibrate_table(replace(clicked, pixels=None, corners=[0, 8, 61]), TableSetup(), image, board)


def test_many_outliers_in_long_list_are_reported():
    pixels = np.mgrid[20:1260:60, 20:940:60].reshape(2, -1).T
    robot = FIXED.to_robot(pixels, 0)
    robot[::12, 0] += np.linspace(3, 9, 28)
    assert fit_table(pixels, robot, TableSetup(lens=LENS)).outliers == tuple(f"point {n}" for n in range(1, 337, 12))
