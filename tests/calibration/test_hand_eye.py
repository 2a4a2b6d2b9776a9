import json
from dataclasses import replace

import numpy as np
import pytest
from synthetic_calibration import (
    BOARD,
    LENS,
    SMALL_LENS,
    STRAIGHT_DOWN,
    WRIST,
    MiscalibratedArm,
    compute_flange_pose,
    compute_table_error_mm,
    generate_samples,
    make_pose,
    project_board,
    render_board_image,
    sample_board_poses,
)

from showonce import InputError
from showonce.calibration import Board, BoardNotFound, Calibration, PoseFormat, Session, Underdetermined, rigid
from showonce.calibration.adjustment import HandEyeSample
from showonce.calibration.hand_eye import fit_hand_eye
from showonce.calibration.report import compute_rms
from showonce.images import write_image


def transform_poses(originals, change):
    return [replace(sample, robot_from_flange=change(sample.robot_from_flange)) for sample in originals]


@pytest.mark.field_report(20)
@pytest.mark.parametrize("lens", [None, LENS])
def test_fixed_camera_looking_straight_down_is_recovered(lens):
    result = fit_hand_eye(generate_samples("fixed"), BOARD, "fixed", lens)
    assert compute_table_error_mm(result.calibration) < 0.04
    assert result.calibration.mount_from_camera == pytest.approx(STRAIGHT_DOWN, abs=0.3)
    assert result.outliers == ()


def test_wrist_camera_is_recovered():
    calibration = fit_hand_eye(generate_samples("wrist"), BOARD, "wrist").calibration
    truth = Calibration(LENS, "wrist", WRIST)
    assert compute_table_error_mm(calibration, 0, truth, rigid.make_tool_down_pose(400, 0, 600, 0)) < 0.04
    assert calibration.arm_error is None  # this robot has none
    with pytest.raises(InputError, match="must send its pose"):
        calibration.to_robot((1, 1), 0)


@pytest.mark.field_report(19)
def test_held_out_error_predicts_error_on_new_poses():
    samples = generate_samples("fixed", 60, robot_mm=0.3)
    result = fit_hand_eye(samples[:20], BOARD, "fixed")
    flange_from_board, errors = make_pose(-70, 30, 12, 1, 2, 3), []
    for sample in samples[20:]:
        reported = rigid.apply(sample.robot_from_flange @ flange_from_board, sample.view.points)
        errors.append(compute_rms(result.calibration.to_robot(sample.view.pixels, reported[:, 2]) - reported))
    assert result.error_mm == pytest.approx(compute_rms(errors), rel=0.3)


@pytest.mark.field_report(19)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 5}, "at least 6"),
        ({"tilt": 0, "spin": 0}, "one axis"),
        ({"tilt": 1}, "one axis"),
        ({"tilt": 5, "count": 8, "robot_mm": 1.0}, "uncertain"),
        ({"robot_mm": 3.0}, "miss by"),
    ],
)
def test_underdetermined_poses_are_rejected(options, message):
    with pytest.raises(Underdetermined, match=message):
        fit_hand_eye(generate_samples("wrist", **options), BOARD, "wrist", LENS)


@pytest.mark.field_report(21)
def test_scara_poses_suggest_table_calibration():
    with pytest.raises(Underdetermined, match="SCARA or gantry use a table calibration"):
        fit_hand_eye(generate_samples("fixed", tilt=0) + generate_samples("fixed", 1, seed=1), BOARD, "fixed")


@pytest.mark.field_report(22)
def test_outliers_are_reported_and_excluded():
    good = generate_samples("fixed", 18)
    good[2], good[3] = (
        HandEyeSample(good[2].view, good[3].robot_from_flange),
        HandEyeSample(good[3].view, good[2].robot_from_flange),
    )
    good[9] = HandEyeSample(good[9].view, make_pose(1.5, 0, 0) @ good[9].robot_from_flange)
    result = fit_hand_eye(good, BOARD, "fixed")
    assert result.outliers == ("s2", "s3", "s9")
    assert compute_table_error_mm(result.calibration) < 0.05


@pytest.mark.parametrize(
    ("change", "mount", "message"),
    [
        (lambda flange: flange, "wrist", "fit a fixed camera"),
        (lambda flange: PoseFormat.KUKA.decode(PoseFormat.FANUC.encode(flange)), "fixed", "pose format"),
        (lambda flange: rigid.make_transform(flange[:3, :3], flange[:3, 3] / 1000), "fixed", "metres"),
    ],
)
def test_common_mistakes_are_reported(change, mount, message):
    with pytest.raises(Underdetermined, match=message):
        fit_hand_eye(transform_poses(generate_samples("fixed"), change), BOARD, mount)


def test_board_printed_too_small_is_measured_by_robot():
    result = fit_hand_eye(generate_samples("fixed", scale=0.96), BOARD, "fixed")
    assert compute_table_error_mm(result.calibration) < 0.05
    assert any("19.20 mm" in warning for warning in result.warnings)


def test_symmetric_chessboard_is_renumbered():
    board = Board.parse("chessboard:8x6:20")
    mixed = generate_samples("fixed", board=board, spin=180)
    for i in 0, 3, 4, 11:
        mixed[i] = replace(mixed[i], view=replace(mixed[i].view, pixels=mixed[i].view.pixels[::-1].copy()))
    result = fit_hand_eye(mixed, board, "fixed")
    assert (result.outliers, compute_table_error_mm(result.calibration) < 0.05) == ((), True)


def test_arm_error_model_corrects_new_poses(tmp_path):
    rng, robot_from_board = np.random.default_rng(2), rigid.make_tool_down_pose(560, 70, 0, 10)
    arm, samples = MiscalibratedArm(rng), []
    for camera_from_board in sample_board_poses(30, rng, tilt=20):
        reported = robot_from_board @ rigid.invert(WRIST @ camera_from_board)
        samples.append(
            HandEyeSample(
                project_board(rigid.invert(arm.compute_true_pose(reported) @ WRIST) @ robot_from_board, rng), reported
            )
        )
    fit_hand_eye(samples[:22], BOARD, "wrist").calibration.save(tmp_path / "wrist.json")
    calibration = Calibration.load(tmp_path / "wrist.json")

    def compute_scatter_mm(camera):
        positions = np.array([camera.to_robot(s.view.pixels[31], 0, s.robot_from_flange) for s in samples[22:]])
        return compute_rms(positions - positions.mean(0))

    assert compute_scatter_mm(calibration) < 0.6 * compute_scatter_mm(replace(calibration, arm_error=None))
    far = rigid.make_tool_down_pose(5000, 0, 600, 0)
    assert np.abs(calibration.arm_error.correct_pose(far) - far).max() < 30


@pytest.mark.field_report(22)
def test_missed_board_does_not_shift_pairing_on_any_route(cli, tmp_path):
    board, rng = Board.parse("charuco:6x5:30"), np.random.default_rng(1)
    session, rows = Session(board, "fixed", output_directory=tmp_path / "kept"), ["Poses;;", "X;Y;Z;A;B;C"]
    (tmp_path / "plain").mkdir()
    for index, camera_from_board in enumerate(sample_board_poses(11, rng, board=board), 1):
        image, flange = (
            render_board_image(board, camera_from_board, SMALL_LENS) * np.uint8(index != 3),
            compute_flange_pose(camera_from_board, "fixed"),
        )
        write_image(tmp_path / "plain" / f"{index}.png", image)
        rows.append(";".join(f"{value:.4f}".replace(".", ",") for value in PoseFormat.KUKA.encode(flange)))
        if index == 3:
            with pytest.raises(BoardNotFound):
                session.add(image, flange)
        else:
            session.add(image, flange)
    (tmp_path / "poses.csv").write_text("\n".join(rows))
    direct = session.solve()
    assert direct.warnings[0] == "sample-003 was left out: board not found"
    assert direct.calibration.mount_from_camera == pytest.approx(STRAIGHT_DOWN, abs=1.0)

    common = ("--board", board, "--mount", "fixed", "-o", tmp_path / "out.json")
    for source in (
        (session.sample_directory,),
        (tmp_path / "plain", "--poses", tmp_path / "poses.csv", "--format", "kuka"),
    ):
        assert cli("calibrate", "hand-eye", *source, *common)[0] == 0
        again = Calibration.load(tmp_path / "out.json")
        assert again.mount_from_camera == pytest.approx(direct.calibration.mount_from_camera, abs=0.01)
    assert "--poses" in cli("calibrate", "hand-eye", tmp_path / "plain", *common)[2]


def test_real_wrist_camera_matches_published_focal_length(cli, shared_data, tmp_path):
    directory = shared_data / "calibration" / "kuka-wrist"
    poses = ("--poses", directory / "RobotPosesVec.txt", "--format", "matrix-m")
    options = ("--board", "chessboard:28x17:20", "--mount", "wrist", "-o", tmp_path / "kuka.json", "--json")
    record = json.loads(cli("calibrate", "hand-eye", directory, *poses, *options)[1])
    assert (record["used"], record["fx"]) == (30, pytest.approx(2059, rel=0.005))
    assert record["board_spread_mm"] < 1.2
