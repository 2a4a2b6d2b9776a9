from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from showonce import Grasp, Part, demo, teach
from showonce.images import encode_image


@pytest.mark.field_report(11)
def test_painting_removes_points_and_erasing_brings_them_back(api, bracket):
    def count_points_near_hole(*strokes):
        points = np.array(api.post("/teach", json=bracket | {"strokes": strokes}).json()["points"])
        return int((np.hypot(*(points - (219.5, 277.5)).T) < 16).sum())

    stroke = {"points": [(219.5, 277.5)], "radius": 20}
    assert count_points_near_hole() == count_points_near_hole(stroke, stroke | {"restores": True}) > 0
    assert count_points_near_hole(stroke) == 0


def test_opening_and_saving_keeps_all_of_a_part(api, project_directory, bracket):
    mask = [(180, 160), (460, 160), (180, 330)]
    grasps = [Grasp(300, 200, 30, 80, 20), Grasp(220, 250, 0, 90, 25)]
    image = project_directory / bracket["picture"]
    teach(image, bracket["region"], mask, name="left arm", grasps=grasps, symmetry=1).save(
        project_directory / "still" / "a.part"
    )
    before = (project_directory / "still" / "a.part").read_bytes()
    opened = api.get("/parts?path=still/a.part").json()
    saved = api.post("/parts", json={"draft": opened["draft"], "path": opened["path"], "replaces": opened["version"]})
    assert saved.json()["version"] != opened["version"]
    assert (project_directory / "still" / "a.part").read_bytes() == before
    assert api.get("/mask", params={"picture": opened["draft"]["picture"]}).content.startswith(b"\x89PNG")


def test_overwriting_a_part_needs_its_version(api, project_directory, bracket):
    before = (project_directory / "gear.part").read_bytes()
    response = api.post("/parts", json={"draft": bracket | {"name": "gear"}})
    assert (response.status_code, (project_directory / "gear.part").read_bytes()) == (409, before)
    api.post("/parts", json={"draft": bracket | {"name": "gear"}, "replaces": response.json()["version"]})
    assert Part.load(project_directory / "gear.part").region == bracket["region"]


def test_concurrent_saves_have_one_success_and_keep_the_other_edits(api, project_directory, bracket):
    opened = api.get("/parts?path=gear.part").json()

    def save_part(symmetry):
        draft = opened["draft"] | {"symmetry": symmetry}
        return api.post("/parts", json={"draft": draft, "path": "gear.part", "replaces": opened["version"]}).status_code

    with ThreadPoolExecutor(3) as tabs:
        statuses = list(tabs.map(save_part, (1, 2, 3)))
    assert sorted(statuses) == [200, 409, 409]
    assert Part.load(project_directory / "gear.part").definition.symmetry == statuses.index(200) + 1
    teach(project_directory / bracket["picture"], bracket["region"]).save(project_directory / "gear.part")
    api.post("/parts", json={"draft": opened["draft"] | {"name": "my gear"}})
    assert np.array_equal(Part.load(project_directory / "my gear.part").definition.image, demo.teach_picture("gear")[0])


@pytest.mark.parametrize(
    ("name", "file"),
    [("../M8 <b>", "_M8 _b_"), ("Ø6 螺母", "Ø6 螺母"), ("nul", "_nul"), ("..", "_"), ("螺" * 200, "螺" * 66)],
)
def test_any_name_is_kept_and_makes_a_safe_file_name(api, project_directory, bracket, name, file):
    assert api.post("/parts", json={"draft": bracket | {"name": name}}).json()["path"] == f"{file}.part"
    assert Part.load(project_directory / f"{file}.part").name == name


def test_uploads_never_overwrite_and_leave_nothing_behind_when_refused(api, project_directory):
    def upload_file(name, data):
        return api.post("/files", params={"name": name}, content=data)

    black, white = (encode_image(np.full((9, 9), level, np.uint8)) for level in (0, 255))
    names = [upload_file("C:\\photos\\a.PNG", data).json()["name"] for data in (black, white, black)]
    assert names == ["pictures/a.png", "pictures/a-2.png", "pictures/a.png"]
    before = set(project_directory.rglob("*"))
    assert "b.png: not a readable" in upload_file("b.png", b"text").json()["detail"]
    assert [upload_file(name, b"x").status_code for name in ("station.toml", "page.html")] == [400, 400]
    assert set(project_directory.rglob("*")) == before


def test_saving_an_opened_part_keeps_its_examples(api, project_directory):
    part = Part.load(file := project_directory / "gear.part")
    part = part.with_example(part.image, *part.region.centre, 0)
    part.save(file)
    opened = api.get("/parts?path=gear.part").json()
    x, y, width, height = opened["draft"]["region"]
    draft = opened["draft"] | {"region": (x - 6, y, width + 6, height)}
    assert (
        api.post("/parts", json={"draft": draft, "path": "gear.part", "replaces": opened["version"]}).status_code == 200
    )
    ((before,), (after,)) = part.definition.examples, Part.load(file).definition.examples
    assert (after.pose.x, after.pose.y) == pytest.approx((before.pose.x - 3, before.pose.y), abs=0.01)
