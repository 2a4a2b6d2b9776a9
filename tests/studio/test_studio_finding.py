import csv
import io
import json

import cv2
import numpy as np
import pytest

from showonce import Finder, Part, Reference, demo, teach
from showonce.geometry import Pose
from showonce.images import encode_image, read_image, write_image
from showonce.studio.api.find import MatchModel
from showonce.studio.api.motion import MotionResponse
from showonce.studio.lru_cache import LruCache

GEARS = {"part": ["gear.part"]}


def test_posted_image_gives_the_library_matches(api, project_directory):
    frame = project_directory / "pictures" / "frame.png"
    reply = api.post("/find?part=gear.part&part=spanner.part", content=frame.read_bytes()).json()
    expected = Finder([Part.load(project_directory / name) for name in ("gear.part", "spanner.part")]).find(frame)
    assert len(expected) == 4
    assert reply["matches"] == [match.to_dict() for match in expected]
    assert set(MatchModel.model_fields) == set(expected[0].to_dict())


def test_truncated_image_is_not_completed_from_the_pooled_buffer(api, project_directory):
    frame = encode_image(read_image(project_directory / "still" / "1.jpg"), ".bmp")
    statuses = [api.post("/find?part=gear.part", content=body).status_code for body in (frame, frame[:-50_000])]
    assert statuses == [200, 400]


def test_settings_apply_and_a_misspelt_one_is_refused(api, project_directory):
    frame = (project_directory / "pictures" / "frame.png").read_bytes()
    assert len(api.post("/find?part=gear.part&max_matches=1", content=frame).json()["matches"]) == 1
    assert api.post("/find?part=gear.part&scale_min=2&scale_max=2", content=frame).json()["matches"] == []
    response = api.post("/find?part=gear.part&min_scor=0.9", content=frame)
    assert (response.status_code, response.json()["code"]) == (400, "bad_input")
    assert "min_scor" in response.json()["detail"]


@pytest.mark.parametrize(
    ("part", "body", "status", "message"),
    [
        ("gear.part", "gear.part", 400, "not a readable PNG"),
        ("gone.part", "still/1.jpg", 404, "no such file"),
        ("still/1.jpg", "still/1.jpg", 400, "not a showonce"),
    ],
)
def test_bad_requests_name_their_cause(api, project_directory, part, body, status, message):
    reply = api.post("/find", params={"part": part}, content=(project_directory / body).read_bytes())
    assert reply.status_code == status
    assert message in reply.json()["detail"]


def test_a_part_saved_by_the_command_line_is_used_at_once(api, project_directory):
    frame = (project_directory / "pictures" / "frame.png").read_bytes()
    assert api.post("/find?part=gear.part", content=frame).json()["matches"][0]["name"] == "gear"
    teach(*demo.teach_picture("plate"), name="plate").save(project_directory / "gear.part")
    assert api.post("/find?part=gear.part", content=frame).json()["matches"][0]["name"] == "plate"


@pytest.mark.field_report(32)
def test_posted_image_gives_the_library_motion(api, project_directory):
    base, moved = project_directory / "pictures" / "frame.png", project_directory / "pictures" / "moved.png"
    reply = api.post("/motion?reference=pictures/frame.png", content=moved.read_bytes()).json()
    motion = Reference(base).measure(moved)
    assert motion.to_dict().items() <= reply.items()
    assert np.array(reply["base_from_new"]) @ (639.5, 479.5, 1) == pytest.approx((639.5 + 25, 479.5 - 12), abs=0.1)
    blank = api.post("/motion?reference=pictures/frame.png", content=encode_image(np.zeros((99, 99), np.uint8)))
    assert (blank.status_code, blank.json()["code"]) == (422, "no_match")


def test_a_saved_base_view_opens_in_the_library_and_gives_millimetres(api, project_directory):
    view = {"picture": "moving-camera.avi#0", "name": "home", "focal_px": 1000, "distance_mm": 500}
    assert api.post("/references", json=view).json()["path"] == "home.reference"
    reply = api.post("/compare", json={"reference": "home.reference", "picture": "moving-camera.avi#10"}).json()
    assert (reply["x_mm"], reply["angle"]) == pytest.approx((reply["dx"] / 2, 3), abs=0.02)
    reference = Reference.load(project_directory / "home.reference")
    assert set(reference.measure(reference.base).to_dict()) <= set(MotionResponse.model_fields)
    assert api.post("/references", json=view).status_code == 409


def test_video_frames_have_random_access(api):
    names = api.get("/frames?source=moving-camera.avi").json()
    first, later, again = (
        api.post("/teach", json={"picture": names[n], "region": (0, 0, 300, 300)}) for n in (0, 9, 0)
    )
    assert len(names) == 40
    assert first.json() == again.json() != later.json()
    assert api.get("/picture", params={"name": "moving-camera.avi#40"}).status_code == 404


@pytest.mark.field_report(4)
def test_repeatability_measures_a_known_scatter(api, project_directory):
    (project_directory / "shaken").mkdir()
    for number, shift in enumerate((-0.5, 0.5, -0.5, 0.5)):
        scene = [demo.PlacedPart("spanner", Pose(400 + shift, 300, 180 + shift / 5))]
        write_image(project_directory / "shaken" / f"{number}.png", demo.render_scene(scene, (800, 600), seed=number))
    touches = api.get("/calibration/points?path=calibration-table/points.csv").json()
    solved = api.post("/calibration/table", json={"picture": "calibration-table/table.png", "touches": touches}).json()
    api.post("/calibration/save", json={"id": solved["id"], "name": "table"})
    body = {"search": {"part": ["spanner.part"]}, "source": "shaken", "calibration": "table.json"}
    (scatter,) = api.post("/repeatability", json=body).json()["spreads"]
    assert scatter["seen"] == 4
    assert (scatter["rms_px"], scatter["rms_deg"], scatter["rms_mm"]) == pytest.approx((0.5, 0.1, 0.31), abs=0.02)


def test_the_camera_gives_frames_to_search_and_to_keep(api, project_directory):
    live = api.post("/captures", json={}).json()["name"]
    assert len(api.post("/explain", json={"search": GEARS, "picture": live}).json()["matches"]) == 1
    kept = api.post("/captures", json={"keep_in": "grabs"}).json()["name"]
    assert np.array_equal(read_image(project_directory / kept), read_image(project_directory / "still" / "1.jpg"))
    assert api.post("/captures", json={"camera": "usb:0"}).status_code == 404


def test_names_stay_text_in_the_csv(api):
    (match, _) = api.post("/explain", json={"search": GEARS, "picture": "pictures/frame.png"}).json()["matches"]
    reply = api.post("/csv", json=[match | {"source": "=1+1", "name": '@ø,"x"'}])
    (row,) = csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig")))
    assert (row["source"], row["name"]) == ("'=1+1", '\'@ø,"x"')
    assert (float(row["angle"]), float(row["grasp_x"])) == (match["angle"], match["grasps"][0]["x"])


def test_16_bit_image_is_displayed_and_a_long_one_downscaled(api, project_directory):
    write_image(project_directory / "line-scan.png", np.full((20, 70_000), 900, np.uint16))
    reply = api.get("/picture?name=line-scan.png")
    assert reply.headers["x-size"] == "70000x20"
    assert cv2.imdecode(np.frombuffer(reply.content, np.uint8), 0).shape == (5, 16_000)


def test_the_schema_describes_bodies_and_errors(api):
    schema = api.get("http://127.0.0.1:8420/openapi.json").json()
    for path in ("/api/find", "/api/motion"):
        operation = schema["paths"][path]["post"]
        assert list(operation["requestBody"]["content"]) == ["application/octet-stream"]
        assert "ErrorBody" in json.dumps(operation["responses"]["default"])
    assert "HTTPValidationError" not in json.dumps(schema)


def test_the_cache_drops_the_least_recently_used():
    cache = LruCache(9, len)
    for word in ("one", "two", "six"):
        cache.put(word, word)
    cache.get("one")
    cache.put("ten", "ten")
    assert [cache.get(word) for word in ("one", "two", "six", "ten")] == ["one", None, "six", "ten"]
