"""Calibrating through the API, and watching a station."""

import numpy as np
import pytest

from showonce import demo
from showonce.calibration import Calibration, Lens, PoseFormat
from showonce.calibration.session import read_sample_pose
from showonce.geometry import Pose
from showonce.images import write_image
from showonce.robots.client import Client
from showonce.robots.server import Server
from showonce.station import Station
from showonce.studio.sample_calibration import BOARD, CAMERA, LENS


@pytest.fixture
def boards(api):
    return {"board": str(BOARD), "pictures": api.get("/frames?source=calibration-boards").json()}


def test_a_lens_is_written_only_when_saved(api, project_directory, boards):
    solved = api.post("/calibration/lens", json=boards).json()
    assert solved["error_mm"] == pytest.approx(solved["error"] * 0.52, rel=0.1)
    assert not list(project_directory.glob("*.json"))
    save_request = {"id": solved["id"], "name": "lens"}
    api.post("/calibration/save", json=save_request)
    assert Lens.load(project_directory / "lens.json").fx == pytest.approx(LENS.fx, rel=0.005)
    assert api.post("/calibration/save", json=save_request).status_code == 409


@pytest.mark.field_report(22)
def test_undetected_and_excluded_images_do_not_shift_the_pose_list(api, project_directory, boards):
    poses = [PoseFormat.KUKA.encode(read_sample_pose(project_directory / name)) for name in boards["pictures"]]
    np.savetxt(project_directory / "poses.csv", poses, "%.6f", ",")
    write_image(project_directory / boards["pictures"][1], np.zeros((600, 800), np.uint8))
    robot = {"mount": "fixed", "poses": "poses.csv", "pose_format": "kuka", "left_out": boards["pictures"][3:4]}
    solved = api.post("/calibration/hand-eye", json=boards | robot).json()
    assert solved["report"]["used"] == 10
    assert [sample["name"] for sample in solved["samples"] if sample["problem"]] == ["2.png"]
    assert np.array(solved["report"]["mount_from_camera"]) == pytest.approx(CAMERA.mount_from_camera, abs=2)


def test_a_captured_sample_holds_the_pose_that_was_typed(api, project_directory):
    pose = [400, 20, 300, 180, 0, 45]
    name = api.post("/captures", json={"keep_in": "samples", "pose": pose, "pose_format": "fanuc"}).json()["name"]
    assert read_sample_pose(project_directory / name) == pytest.approx(PoseFormat.FANUC.decode(pose))
    assert (
        api.post("/captures", json={"keep_in": "samples", "pose": pose[:5], "pose_format": "fanuc"}).status_code == 400
    )


@pytest.fixture
def station_file(project_directory, station_text):
    Calibration(Lens(640, 480, 2000, 2000, 320, 240), "fixed", CAMERA.mount_from_camera, (), 0.05, 0).save(
        project_directory / "calibration.json"
    )
    write_image(project_directory / "background.png", demo.render_scene([], (640, 480)))
    write_image(
        project_directory / "table-top.png",
        demo.render_scene([demo.PlacedPart("spanner", Pose(320, 240, 20))], (640, 480)),
    )
    (project_directory / "station.toml").write_text(station_text)
    return project_directory / "station.toml"


def test_a_robots_request_is_shown_and_replays_under_an_edited_file(api, station_file, station_text):
    port = api.put("/station", json={"mode": "run"}).json()["ports"]["tcp"]
    assert api.put("/station", json={"mode": "simulate"}).status_code == 409
    with Client(port, brand="ur", timeout_s=120) as robot:
        reply = robot.find()
        state = api.get("/station").json()
    assert (state["connections"], state["outcomes"], len(state["cycle_ms"])) == (1, {"ok": 1}, 1)
    assert np.array(state["last"]["result"]["picks"][0]["robot_from_tool"]) == pytest.approx(reply.pose, abs=0.01)
    assert api.get("/picture", params={"name": state["last"]["picture"]}).headers["x-size"] == "640x480"
    api.app.state.studio.require_monitor().station.journal.flush()
    (entry,) = api.get("/station/journal").json()
    assert api.post("/station/replay", json={"numbers": [entry["number"]]}).json()[0]["differences"] == []
    station_file.write_text(station_text.replace("[0, 900]", "[0, 100]"))
    assert "outside_workspace" in api.post("/station/replay", json={"numbers": [1]}).json()[0]["differences"][0]
    api.delete("/station")
    assert api.get("/station").json() is None


def test_a_station_that_runs_elsewhere_is_followed(api, station_file, station_text):
    narrow = station_text.replace("[0, 900]", "[0, 100]")
    station_file.write_text(f"{narrow}links.health.port = 0")
    with Station.open(station_file) as station, Server(station) as server:
        station_file.write_text(f"{narrow}links.health.port = {server.ports['health']}")
        station.find()
        station.journal.flush()
        state = api.put("/station", json={"mode": "follow"}).json()
        assert (state["ready"], state["connections"], state["refusals"]) == (True, 0, {"outside_workspace": 1})
        assert api.get("/picture", params={"name": state["last"]["picture"]}).status_code == 200
        assert api.post("/station/find").status_code == api.get("/station/cell").status_code == 400
