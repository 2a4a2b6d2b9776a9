from dataclasses import replace

import cv2
import numpy as np
import pytest
from synthetic_cell import ROBOT_FROM_CAMERA, TABLE_CENTRE, TABLE_Z, SceneObject, measure_errors, project_points

import showonce
from showonce.calibration import rigid
from showonce.geometry import Region
from showonce.images import read_image, write_image
from showonce.station import BackgroundState, Outcome, Reason
from showonce.station.perception.rectification import create_grasp_from_jaws
from showonce.station.repeatability import measure_repeatability

ELL = SceneObject("ell", heading=35)
CORNERS = [(400, -90), (595, -10), (370, 60), (560, 150)]


def get_heading_deg(pick):
    return np.degrees(np.arctan2(pick.robot_from_tool[1, 0], pick.robot_from_tool[0, 0]))


def place_pebble(scene_object, x, y, **appearance):
    return SceneObject("pebble", *scene_object.to_robot(x, y)[:2], **appearance)


def test_distortion_and_tilt_reduce_neither_recall_nor_precision(cell):
    with cell.open_station() as station:
        for angle_deg in range(0, 360, 90):
            objects = [SceneObject("ell", x, y, angle_deg + 23 * n) for n, (x, y) in enumerate(CORNERS)]
            cell.objects = objects
            result = station.find("ell")
            assert len(result.picks) == 4, result.refusals
            for scene_object in objects:
                pick = min(result.picks, key=lambda pick: measure_errors(pick, scene_object))
                error_mm, degrees = measure_errors(pick, scene_object)
                assert error_mm < 0.1 and degrees < 0.1 and error_mm < pick.error_mm < 0.3
                assert pick.score > 0.9 and pick.robot_from_tool[2, 2] == -1


@pytest.mark.field_report(23)
def test_each_part_is_placed_at_its_own_height(cell, run_find):
    cell.teach_part("bone", height=60)
    low, tall = SceneObject("ell", 420, -70), SceneObject("bone", 540, 80, 50, height=60)
    picks = {pick.part: pick for pick in run_find(low, tall, parts=["ell", "bone\nheight_mm = 60"]).picks}
    assert measure_errors(picks["ell"], low)[0] < 0.1 and measure_errors(picks["bone"], tall)[0] < 0.1


@pytest.mark.field_report(23)
def test_depth_gives_the_height_of_a_raised_part(cell, run_find):
    cell.has_depth = True
    raised = SceneObject("ell", 430, 60, 70, height=34)
    settings = {"parts": ["ell\nscale = [0.95, 1.1]"], "picking": 'order = "highest"'}
    result = run_find(SceneObject("ell", 540, -20), raised, **settings)
    assert len(result.picks) == 2
    assert result.picks[0].robot_from_tool[:3, 3] == pytest.approx(raised.to_robot(0, 0) - (0, 0, 5), abs=0.15)
    assert run_find(raised, **settings, camera="use_depth = false").picks[0].robot_from_tool[2, 3] == TABLE_Z + 5


def test_depth_detects_an_obstacle_of_the_table_colour_and_missing_depth_is_refused(cell, run_find):
    table_grey_pebble = place_pebble(ELL, 0, 15, grey=70)
    assert run_find(ELL, table_grey_pebble).picks
    cell.has_depth = True
    assert run_find(ELL, table_grey_pebble).reason is Reason.FINGERS_BLOCKED
    frame = cell.capture_scene(ELL)
    with cell.open_station() as station:
        assert station.find(frame=replace(frame, depth_mm=frame.depth_mm * np.nan)).reason is Reason.NO_DEPTH


@pytest.mark.field_report(24)
@pytest.mark.parametrize("axis", "xy")
def test_jogged_tilted_grasp_follows_the_part_and_persists(cell, axis):
    upright = rigid.make_tool_down_pose(14, 0.5, TABLE_Z + 4, 0 if axis == "y" else 90)
    tilt = np.radians([0, 25, 0] if axis == "y" else [25, 0, 0])
    part_from_tool = upright @ rigid.from_vector([*tilt, 0, 0, 0])
    gripper = f'symmetric = false\ncloses_along = "{axis}"'
    cell.objects = [ELL]
    with cell.open_station(gripper=gripper) as station:
        assert station.teach_grasp(ELL.pose @ part_from_tool).reason is Reason.GRASP_REFUSED
        station.find()
        off_part = station.teach_grasp(rigid.make_tool_down_pose(300, 200, 0, 0))
        assert off_part.reason is Reason.GRASP_REFUSED
        assert station.teach_grasp(ELL.pose @ part_from_tool).subject == "ell"
        cell.objects = [moved := SceneObject("ell", 420, 70, -140)]
        before_restart = station.find().picks[0]
    with cell.open_station(gripper=gripper) as station:
        for pick in before_restart, station.find().picks[0]:
            expected = moved.pose @ part_from_tool
            assert np.linalg.norm(pick.robot_from_tool[:3, 3] - expected[:3, 3]) < 0.1
            assert rigid.compute_angle_deg(pick.robot_from_tool, expected) < 0.15
            assert 16 < pick.opening_mm < 22


def test_jogged_grasp_is_rejected_after_the_part_is_taught_again(cell, run_find):
    cell.objects = [ELL]
    with cell.open_station() as station:
        station.find()
        station.teach_grasp(ELL.pose @ rigid.make_tool_down_pose(0, 0, TABLE_Z + 5, 0))
    cell.teach_part("ell")
    result = run_find(ELL)
    assert result.reason is Reason.NOT_LOADED and "ell.grasp.json" in result.detail


@pytest.mark.field_report(26)
def test_the_wrist_stays_within_its_limits_at_every_angle_of_the_part(cell):
    with cell.open_station(gripper="wrist_deg = [89, 271]") as station:
        for angle_deg in range(-180, 180, 30):
            cell.objects = [scene_object := SceneObject("ell", heading=angle_deg)]
            (pick,) = station.find().picks
            assert 89 <= get_heading_deg(pick) % 360 <= 271 and measure_errors(pick, scene_object)[1] < 0.1


@pytest.mark.field_report(26)
def test_narrow_wrist_range_uses_part_symmetry_or_is_refused(run_find):
    narrow = "wrist_deg = [-46, 46]\nsymmetric = false"
    cross = SceneObject("cross", heading=160)
    (pick,) = run_find(cross, parts=["cross"], gripper=narrow).picks
    assert abs(get_heading_deg(pick)) <= 46
    assert min(measure_errors(pick, cross, grasp_xy)[0] for grasp_xy in [(20, 0), (-20, 0)]) < 0.1
    assert run_find(SceneObject("ell", heading=90), gripper=narrow).reason is Reason.WRIST_LIMIT


@pytest.mark.field_report(27)
@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("grey", [15, 200])
def test_unknown_obstacle_under_either_finger_is_refused(run_find, side, grey):
    assert run_find(ELL, place_pebble(ELL, 3, side * 19, grey=grey)).reason is Reason.FINGERS_BLOCKED
    assert run_find(ELL, place_pebble(ELL, 3, side * 26, grey=grey)).picks


@pytest.mark.field_report(27)
def test_the_opening_is_in_millimetres_wherever_the_part_lies(run_find):
    result = run_find(*(SceneObject("ell", x, y) for x, y in CORNERS), gripper="tolerance_mm = 1.5")
    assert [pick.opening_mm for pick in result.picks] == pytest.approx([23] * 4, abs=0.05)
    assert run_find(ELL, parts=["ell\nopening_mm = 30"]).picks[0].opening_mm == 30
    assert run_find(ELL, gripper="max_opening_mm = 18").reason is Reason.TOO_WIDE


def test_fingers_are_checked_in_other_light_and_without_a_background(cell, run_find):
    cell.gain = 0.6
    for _ in "with a background", "without":
        assert run_find(ELL).picks
        assert run_find(ELL, place_pebble(ELL, 0, 17)).reason is Reason.FINGERS_BLOCKED
        (cell.directory / "background.png").unlink(missing_ok=True)


def test_round_part_is_gripped_at_an_unobstructed_angle(run_find):
    coin = SceneObject("coin")
    (pick,) = run_find(coin, place_pebble(coin, 0, 25), place_pebble(coin, 25, 0), parts=["coin"]).picks
    assert measure_errors(pick, coin)[0] < 0.1 and pick.error_deg == 0
    assert 25 < get_heading_deg(pick) % 90 < 65


@pytest.mark.parametrize(("order", "xs"), [("x", [370, 400, 560, 595]), ("-y", [560, 370, 595, 400])])
def test_picks_follow_the_configured_order(run_find, order, xs):
    result = run_find(*(SceneObject("ell", x, y) for x, y in CORNERS), picking=f'order = "{order}"')
    assert [round(pick.robot_from_tool[0, 3]) for pick in result.picks] == xs


def test_confusable_part_competes_when_not_requested(run_find):
    assert run_find(SceneObject("hook"), part="ell", parts=["ell", "hook"]).picks == ()
    result = run_find(SceneObject("hook", 430, -50), SceneObject("ell", 540, 60), part=1, parts=["ell", "hook"])
    assert [round(pick.robot_from_tool[0, 3]) for pick in result.picks] == [540]


def test_an_empty_table_is_none_and_not_a_refusal(run_find):
    result = run_find()
    assert (result.outcome, result.reason, result.refusals) == (Outcome.NONE, Reason.NONE, ())


@pytest.mark.field_report(14)
def test_a_covered_part_is_refused(run_find):
    result = run_find(ELL, SceneObject("slab", *ELL.to_robot(38, 0)[:2], 35, height=14, grey=130))
    assert (result.outcome, result.reason, result.picks) == (Outcome.REFUSED, Reason.COVERED, ())


@pytest.mark.field_report(14)
def test_a_part_on_the_border_is_refused_unless_allowed(run_find):
    scene_object = SceneObject("ell", 633, 60, 25)
    assert project_points(scene_object.to_robot(36, 0))[0, 0] > 640 > project_points(scene_object.to_robot(25, 0))[0, 0]
    assert run_find(scene_object).reason is Reason.CUT
    assert run_find(scene_object, picking="allow_cut = true\nmin_coverage = 0.5").picks


def test_outside_the_workspace_is_refused(run_find):
    result = run_find(ELL, workspace="x_mm = [250, 480]")
    assert result.reason is Reason.OUTSIDE_WORKSPACE and "x=490.0" in result.detail
    assert run_find(ELL, parts=["ell\ngrip_depth_mm = 12"]).reason is Reason.OUTSIDE_WORKSPACE


def test_outside_the_calibrated_region_is_refused_unless_allowed(cell, run_find):
    cell.write_calibration(covered=((0, 0), (200, 0), (200, 480), (0, 480)))
    assert run_find(ELL).reason is Reason.OUTSIDE_CALIBRATION
    assert run_find(ELL, picking="allow_outside_calibration = true").picks


def test_error_bar_over_the_gripper_tolerance_is_refused(cell, run_find):
    assert run_find(ELL, gripper="tolerance_deg = 0.0001").reason is Reason.UNCERTAIN
    assert run_find(ELL, parts=["ell\nheight_tolerance_mm = 5"]).reason is Reason.UNCERTAIN
    cell.write_calibration(error_mm=0.6)
    assert run_find(ELL).reason is Reason.UNCERTAIN
    assert run_find(ELL, gripper="tolerance_mm = 1.5").picks[0].error_mm == pytest.approx(1.2, abs=0.1)


@pytest.mark.parametrize("shift_mm", [1, 40])
def test_moved_camera_stops_picking_until_it_is_restored(cell, shift_mm):
    cell.objects = [ELL]
    with cell.open_station() as station:
        assert station.find().background is BackgroundState.STILL
        cell.robot_from_camera = rigid.from_vector([0, 0, 0, shift_mm, 0, 0]) @ ROBOT_FROM_CAMERA
        assert station.find().reason is Reason.CAMERA_MOVED
        assert station.teach_background().reason is Reason.CAMERA_MOVED
        cell.is_plain = True
        assert station.find().reason is Reason.CAMERA_MOVED
        cell.is_plain, cell.robot_from_camera = False, ROBOT_FROM_CAMERA
        assert station.find().picks and station.get_status().ready


def test_a_plain_background_is_reported_as_unchecked(cell):
    cell.is_plain = True
    write_image(cell.directory / "background.png", cell.capture_scene().image)
    cell.objects = [ELL]
    with cell.open_station() as station:
        result, status = station.find(), station.get_status()
    assert result.picks and result.background is BackgroundState.UNCHECKED
    assert status.ready and status.problems["background"].startswith("unchecked")


def test_wrist_camera_uses_the_pose_sent_with_the_request(cell):
    capture_pose = rigid.make_tool_down_pose(*TABLE_CENTRE, 300, 10)
    cell.write_calibration(mount="wrist", mount_from_camera=rigid.invert(capture_pose) @ ROBOT_FROM_CAMERA)
    move = rigid.make_tool_down_pose(TABLE_CENTRE[0] + 30, TABLE_CENTRE[1] - 20, 300, 55) @ rigid.invert(capture_pose)
    cell.robot_from_camera, cell.objects = move @ ROBOT_FROM_CAMERA, [ELL]
    with cell.open_station() as station:
        assert station.find().reason is Reason.BAD_REQUEST
        assert max(measure_errors(station.find(1, move @ capture_pose).picks[0], ELL)) < 0.1


def test_a_left_handed_gantry_gets_the_mirrored_pose(cell, run_find):
    mirror = np.diag([1.0, -1, 1, 1])
    cell.write_calibration(mount_from_camera=mirror @ ROBOT_FROM_CAMERA)
    assert max(measure_errors(run_find(ELL).picks[0], replace(ELL, y=-ELL.y, heading=-ELL.heading))) < 0.1


def test_single_plane_calibration_is_valid_only_at_its_height(cell, run_find):
    cell.write_calibration(plane_only=True, table_z_mm=TABLE_Z + 10)
    assert run_find(ELL).reason is Reason.NOT_LOADED
    assert measure_errors(run_find(ELL, workspace=f"table_z_mm = {TABLE_Z}").picks[0], ELL)[0] < 0.1


@pytest.mark.field_report(4)
def test_repeatability_measures_noise_and_find_is_deterministic(cell):
    cell.objects = [ELL]
    with cell.open_station(journal="enabled = false") as station:
        (quiet,) = measure_repeatability(station, 10)
        cell.noise = 6
        (noisy,) = measure_repeatability(station, 10)
        frame = cell.capture()
        first, second = (station.find(frame=frame).picks[0].robot_from_tool for _ in range(2))
    assert quiet.seen == noisy.seen == 10 and (first == second).all()
    assert 0 < 2 * quiet.rms_mm < noisy.rms_mm < noisy.worst_mm < 0.1 and noisy.worst_deg < 0.2


def test_weak_match_on_the_background_is_not_reported(cell, run_find):
    fixture = ELL, SceneObject("slab", *ELL.to_robot(38, 0)[:2], 35, height=14, grey=130)
    write_image(cell.directory / "background.png", cell.capture_scene(*fixture).image)
    assert run_find(*fixture).outcome is Outcome.NONE


def test_part_below_the_foreground_threshold_is_found_by_the_full_search(cell, run_find):
    cell.is_plain, cell.noise = True, 0.3
    write_image(cell.directory / "background.png", cell.capture_scene().image)
    faint, other = SceneObject("ell", 420, -50, grey=78), SceneObject("ell", 550, 70)
    assert len(run_find(faint, replace(other, shape="coin")).picks) == 1
    assert len(run_find(faint, other, picking="search_everywhere = true").picks) == 2


def test_side_wall_filter_finds_a_thick_dark_part(cell, run_find):
    def build_prism(x, y, heading):
        return [SceneObject("bone", x, y, heading, height, grey=10) for height in np.linspace(0, 16, 17)]

    write_image(frame := cell.directory / "frame.png", cell.capture_scene(*build_prism(545, -20, 20)).image)
    box = cv2.boundingRect((read_image(frame) < 40).astype(np.uint8))
    left, right = project_points([build_prism(545, -20, 20)[-1].to_robot(0, side * 13) for side in (-1, 1)])
    grasp = create_grasp_from_jaws(np.array([left, right]), 0.5)
    showonce.teach(frame, Region(*box).expand(8, (480, 640)), grasps=[grasp]).save(cell.directory / "bone.part")
    far = build_prism(400, 60, 75)
    assert measure_errors(run_find(*far, parts=["bone\nheight_mm = 16"]).picks[0], far[-1])[0] < 0.3
    assert not run_find(*far, parts=["bone\nheight_mm = 16\ndark_walls = false"]).picks


def test_thin_object_across_a_part_is_refused(run_find):
    result = run_find(ELL, SceneObject("cross", *ELL.to_robot(20, 31)[:2], 35, height=14, grey=130))
    assert result.reason is Reason.COVERED and "_in_contact=" in result.detail


@pytest.mark.field_report(4)
def test_static_symmetric_part_always_gets_the_same_grasp(cell):
    cell.teach_part("bone", grasp_xy=(3, 0))
    cell.objects = [SceneObject("bone", heading=40)]
    with cell.open_station(parts=["bone"], journal="enabled = false") as station:
        (scatter,) = measure_repeatability(station, 12)
    assert scatter.seen == 12 and scatter.worst_mm < 0.05
