import gc
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from synthetic_cell import SceneObject

import showonce
from showonce.calibration import rigid
from showonce.images import write_image
from showonce.nets import backbone, backbone_file
from showonce.station import Outcome, Pick, Reason, Station, counters, load_config
from showonce.station.pipeline import PickPipeline

ELL = SceneObject("ell")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_disconnected_camera_is_a_fault_and_reconnects(cell):
    cell.objects = [ELL]
    with cell.open_station() as station:
        assert station.find().picks
        cell.unplugged = True
        result, status = station.find(), station.get_status()
        assert (result.outcome, result.reason, result.picks) == (Outcome.FAULT, Reason.CAMERA, ())
        assert (
            status.reason is Reason.CAMERA
            and "cable" in status.problems["camera"]
            and status.counts.faults == {"camera": 1}
        )
        cell.unplugged = False
        assert station.find().picks and station.get_status().ready


def test_polling_the_status_retries_a_fault(cell):
    cell.unplugged = True
    with cell.open_station() as station:
        assert not station.warm_up().ready
        cell.unplugged = False
        wait_until(lambda: station.get_status().ready)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ell.part", Reason.NOT_LOADED),
        ("calibration.json", Reason.NOT_CALIBRATED),
        ("background.png", Reason.NOT_CALIBRATED),
    ],
)
def test_corrupt_file_is_named_and_recovery_needs_no_restart(cell, name, reason):
    path, cell.objects = cell.directory / name, [ELL]
    original_bytes = path.read_bytes()
    path.write_bytes(original_bytes[: len(original_bytes) // 2])
    with cell.open_station() as station:
        assert station.warm_up().reason is reason
        result = station.find()
        assert result.reason is reason and name in result.detail
        path.write_bytes(original_bytes)
        assert station.find().picks and station.get_status().problems == {}


def test_corrupt_model_cache_is_named_and_recovery_needs_no_restart(cell, tmp_path, monkeypatch):
    cell.teach_part("ell", method="features")
    original_bytes = backbone_file.load_weights()
    monkeypatch.setenv(backbone_file.DIRECTORY_VARIABLE, str(tmp_path))
    monkeypatch.setattr(backbone, "_shared_backbone", backbone.Backbone)
    (tmp_path / backbone_file.FILE_NAME).write_bytes(original_bytes[:1000])
    cell.objects = [ELL]
    with cell.open_station(gripper="tolerance_mm = 12\ntolerance_deg = 90") as station:
        result = station.find()
        assert result.reason is station.get_status().reason is Reason.NOT_LOADED and "models fetch" in result.detail
        (tmp_path / backbone_file.FILE_NAME).write_bytes(original_bytes)
        assert station.find().picks and station.get_status().ready


def test_a_frame_or_part_of_another_size_is_a_fault(cell):
    frame = cell.capture_scene(ELL)
    write_image(cell.directory / "frame.png", frame.image[:400])
    with Station.open(cell.write_config()) as station:
        result = station.find()
        assert result.reason is station.get_status().reason is Reason.NOT_CALIBRATED and "640x400" in result.detail
    showonce.teach(frame.image[100:400, 100:500]).save(cell.directory / "ell.part")
    with cell.open_station() as station:
        result = station.find()
        assert result.reason is Reason.NOT_LOADED and "640x480" in result.detail


def test_invalid_requests_are_faults_that_leave_the_station_ready(cell):
    with cell.open_station() as station:
        result = station.find("bolt")
        assert result.reason is Reason.UNKNOWN_NAME and "1 ell" in result.detail
        assert station.find(2).reason is station.offset().reason is Reason.UNKNOWN_NAME
        assert station.add_sample(np.eye(4)).reason is station.begin_calibration().reason is Reason.BAD_REQUEST
        assert station.teach_grasp(np.full((4, 4), np.nan)).reason is Reason.BAD_REQUEST
        assert station.get_status().ready
    assert station.find().outcome is Outcome.FAULT


def test_failed_calibration_keeps_the_current_one(cell):
    before, cell.objects = (cell.directory / "calibration.json").read_bytes(), [ELL]
    with cell.open_station(calibration='board = "charuco:8x6:20"') as station:
        assert station.begin_calibration().outcome is Outcome.OK
        assert station.add_sample(np.eye(4)).reason is Reason.BOARD_NOT_SEEN
        assert station.solve_calibration().reason is Reason.CALIBRATION_REFUSED
        assert station.find().picks and (cell.directory / "calibration.json").read_bytes() == before


def test_deadline_and_internal_error_are_faults(cell, run_find, monkeypatch):
    assert run_find(ELL, picking="deadline_s = 1e-9").reason is Reason.DEADLINE
    monkeypatch.setattr(PickPipeline, "find_picks", lambda *_: 1 / 0)
    assert run_find(ELL).reason is Reason.INTERNAL


@pytest.mark.field_report(29)
def test_frame_is_captured_after_settle_s_and_its_age_is_reported(cell):
    with cell.open_station(camera="settle_s = 0.1") as station:
        station.warm_up()
        cell.objects, request_time = [ELL], time.time()
        result = station.find()
        assert result.picks and 0 < result.frame_age_ms <= 1000 * (time.time() - request_time - 0.099)
        assert station.find(frame=replace(cell.capture(), time=time.time() - 2)).frame_age_ms > 2000


@pytest.mark.field_report(30)
def test_concurrent_callers_get_their_own_results(cell):
    frames = {x: cell.capture_scene(SceneObject("ell", x)) for x in (430, 470, 510, 550)}
    with cell.open_station(journal="enabled = false") as station, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: station.find(frame=frames[x]), [*frames] * 20))
    assert [round(result.picks[0].robot_from_tool[0, 3]) for result in results] == [*frames] * 20
    assert sorted(result.number for result in results) == list(range(1, 81))


def test_replace_config_takes_effect_without_a_restart(cell):
    cell.objects = [ELL]
    with cell.open_station() as station:
        assert station.find().picks
        assert station.replace_config(load_config(cell.write_config(workspace="x_mm = [0, 1]"))).ready
        assert station.find().reason is Reason.OUTSIDE_WORKSPACE
        assert station.get_status().counts.refusals == {"outside_workspace": 1} and station.last_result.number == 2


def test_memory_is_constant(cell, monkeypatch):
    monkeypatch.setattr(counters, "MAX_CYCLE_COUNT", 10)
    frame = cell.capture_scene(ELL)
    with cell.open_station(journal="budget_mb = 1") as station:

        def measure_memory_after(requests):
            for _ in range(requests):
                station.find(frame=frame)
                station.journal.flush()
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        measure_memory_after(2)
        tracemalloc.start()
        try:
            before, after = measure_memory_after(15), measure_memory_after(40)
        finally:
            tracemalloc.stop()
    assert after - before < 30_000  # forty results alone would hold 80 kB


def test_set_recipe_changes_the_parts_and_keeps_the_camera_and_drift_state(cell, monkeypatch):
    cell.objects = [SceneObject("bone")]
    recipe = load_config(cell.write_config(parts=["bone"])).to_recipe()
    with cell.open_station() as station:
        assert station.find().outcome is Outcome.NONE
        with monkeypatch.context() as patch:
            patch.setattr(cell, "close", lambda: pytest.fail("the camera was closed"))
            assert station.set_recipe(recipe).ready
        assert isinstance(station.pick_queue.find_first_pick("robot", station.find), Pick)
        cell.robot_from_camera = rigid.from_vector([0, 0, 0, 5, 0, 0]) @ cell.robot_from_camera
        assert station.find().reason is Reason.CAMERA_MOVED
        cell.is_plain = True  # the drift check can no longer see the move
        assert station.set_recipe(recipe).reason is Reason.CAMERA_MOVED
        assert station.pick_queue.take_next_pick("robot") is Reason.NO_QUEUE


def test_find_result_has_the_time_of_its_frame(cell):
    frame = replace(cell.capture_scene(ELL), time=1234.5)
    with cell.open_station() as station:
        assert station.find(frame=frame).observation_time == 1234.5
