"""`teach`, `find`, `inspect` and `demo`, as typed."""

import csv
import io
import json
import subprocess
import sys

import cv2
import pytest

from showonce import Finder, Part
from showonce.demo import write_samples
from showonce.images import read_image

REGION = "182,167,276,146"


@pytest.fixture(scope="module")
def samples(tmp_path_factory, taught):
    directory = tmp_path_factory.mktemp("samples")
    write_samples(directory)
    for name in ("bracket", "nut"):
        taught(name).save(directory / f"{name}.part")
    return directory


def test_teach_then_inspect(cli, samples, tmp_path):
    out, drawn = tmp_path / "arm.part", tmp_path / "report.png"
    code, text, _ = cli(
        "teach", samples / "teach.png", "-o", out, "--region", REGION, "--grasp", "370,205,90,90,20", "--draw", drawn
    )
    assert code == 0 and "precision:" in text and read_image(drawn).shape[1] == 900
    facts = json.loads(cli("inspect", out, "--json")[1])
    assert (facts["name"], facts["symmetry"], facts["grasps"][0]["x"]) == ("arm", 1, 370)


def test_a_failed_or_unforced_teach_overwrites_nothing(cli, samples, tmp_path):
    (out := tmp_path / "a.part").write_bytes(b"precious")
    image = (samples / "teach.png").read_bytes()
    assert "--force" in cli("teach", samples / "teach.png", "-o", out, "--region", REGION)[2]
    assert "featureless" in cli("teach", samples / "teach.png", "-o", out, "--region", "0,0,99,99", "--force")[2]
    assert "one of the inputs" in cli("teach", samples / "teach.png", "-o", samples / "teach.png", "--force")[2]
    assert (out.read_bytes(), (samples / "teach.png").read_bytes()) == (b"precious", image)


def test_json_says_what_the_library_says(cli, samples):
    code, text, _ = cli("find", samples / "bracket.part", samples / "frame.png", "--json", "--explain")
    record = json.loads(text)
    expected = Finder(Part.load(samples / "bracket.part")).find(samples / "frame.png")
    assert code == 0 and len(expected) == 3
    assert record["matches"] == [match.to_dict() for match in expected]
    assert "mirror image" in record["rejected"][0]["reason"]


def test_csv_lists_several_parts_and_keeps_names_text(cli, samples, tmp_path):
    cli("teach", samples / "teach.png", "-o", tmp_path / "a.part", "--region", REGION, "--name", "=1+1")
    text = cli("find", tmp_path / "a.part", samples / "nut.part", samples / "frame.png", "--csv")[1]
    assert sorted(row["name"] for row in csv.DictReader(io.StringIO(text))) == ["'=1+1"] * 3 + ["nut"]


def test_a_folder_goes_on_past_an_unreadable_file(cli, samples, tmp_path):
    (tmp_path / "a.png").write_bytes(b"not a image")
    (tmp_path / "b.png").write_bytes((samples / "frame.png").read_bytes())
    code, text, errors = cli("find", samples / "bracket.part", tmp_path, "--draw", tmp_path / "drawn", "--jobs", 2)
    assert code == 2 and text.count("b.png") == 3 and "a.png" in errors
    assert len(list((tmp_path / "drawn").iterdir())) == 1


def test_a_video_is_searched_frame_by_frame(cli, samples, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (1280, 960))
    for name in ("frame.png", "frame.png"):
        writer.write(read_image(samples / name))
    writer.release()
    text = cli("find", samples / "bracket.part", tmp_path / "clip.avi", "--json")[1]
    assert [len(json.loads(line)["matches"]) for line in text.splitlines()] == [3, 3]


def test_nothing_found_exits_1(cli, samples):
    code, text, _ = cli("find", samples / "nut.part", samples / "teach.png")
    assert code == 1 and "(none)" in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.part", "frame.png"], "missing.part"),
        (["frame.png", "teach.png"], "not a showonce part file"),
        (["nut.part", "frame.png", "--scale", "big"], "--scale"),
        (["nut.part", "frame.png", "--region", "0,0,5000,5000"], "1280x960"),
        (["nut.part", "frame.png", "--draw", "frame.png"], "one of the inputs"),
    ],
)
def test_bad_input_gets_one_line(cli, samples, monkeypatch, arguments, cause):
    monkeypatch.chdir(samples)
    code, _, errors = cli("find", *arguments)
    assert code == 2 and cause in errors and errors.count("\n") == 1


def test_help_loads_nothing_heavy():
    script = "import sys; from showonce.cli.app import *; build_app(COMMANDS); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "showonce.cli.find" in loaded
    assert not {"numpy", "cv2", "numba", "pydantic", "torch"} & set(loaded)


def test_the_demo_needs_no_model_and_spares_other_files(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOWONCE_MODELS", str(tmp_path))
    code, text, _ = cli("demo", tmp_path / "demo")
    errors = [float(line.split()[5]) for line in text.splitlines() if line.startswith("edges")]
    assert code == 0 and len(errors) == 3 and max(errors) < 0.03
    assert (tmp_path / "demo" / "found.png").exists() and "models fetch" in text
    (tmp_path / "frame.png").write_bytes(b"mine")
    assert cli("demo", tmp_path)[0] == 2 and (tmp_path / "frame.png").read_bytes() == b"mine"


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_drawing_replaces_a_drawing_but_no_photograph(cli, samples, tmp_path, suffix):
    photograph, drawing = tmp_path / f"photograph{suffix}", tmp_path / f"drawing{suffix}"
    photograph.write_bytes(before := (samples / "teach.png").read_bytes())
    search = "find", samples / "bracket.part", samples / "teach.png", "--draw"
    assert [cli(*search, target)[0] for target in (drawing, drawing, photograph)] == [0, 0, 2]
    assert photograph.read_bytes() == before and read_image(drawing).shape == (480, 640, 3)


def test_a_teach_that_cannot_finish_writes_neither_file(cli, samples, tmp_path):
    for out, drawing in (("no/a.part", "a.png"), ("a.part", "no/a.png")):
        arguments = "-o", tmp_path / out, "--draw", tmp_path / drawing, "--region", REGION
        assert cli("teach", samples / "teach.png", *arguments)[0] == 2
    assert not list(tmp_path.iterdir())


def test_saving_a_reference_spares_a_part(cli, samples):
    before = (samples / "nut.part").read_bytes()
    assert "not a reference" in cli("locate", samples / "frame.png", "--save", samples / "nut.part")[2]
    assert (samples / "nut.part").read_bytes() == before
