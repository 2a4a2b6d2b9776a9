import io
import json

import numpy as np
import pytest
from synthetic_cell import TABLE_Z, SceneObject

from showonce.images import read_image, write_image


def write_frame(cell, *objects):
    write_image(cell.directory / "frame.png", cell.capture_scene(*objects).image)


def test_init_writes_a_template_once_and_check_lists_missing_files(tmp_path, cli):
    file = tmp_path / "station.toml"
    assert cli("station", "init", file)[0] == 0
    file.write_text(file.read_text().replace('"usb:0"', '"frames"'))
    code, out, _ = cli("station", "check", file)
    assert code == 2 and "calibration.json" in out and "frames: no such file" in out
    assert cli("station", "init", file)[0] == 2 and '"frames"' in file.read_text()


def test_commissioning_by_commands(cell, cli, monkeypatch):
    file = cell.write_config()
    write_frame(cell)
    assert cli("station", "background", file)[0] == 0
    assert cli("station", "pick", file)[0] == 1
    write_frame(cell, SceneObject("ell", 500, 20, 30))
    assert json.loads(cli("station", "check", file, "--json")[1])["ready"]
    assert cli("station", "capture", file, cell.directory / "taken.png")[0] == 0
    assert np.array_equal(read_image(cell.directory / "taken.png"), read_image(cell.directory / "frame.png"))

    monkeypatch.setattr("sys.stdin", io.StringIO(f"500 20\n508.66, 25, {TABLE_Z + 3}, 30, 0, 180\n"))
    assert "taught the grasp of ell" in cli("station", "grasp", file, "--brand", "kuka")[1]
    code, out, _ = cli("station", "pick", file, "--brand", "fanuc", "--csv", "--draw", cell.directory / "drawn.png")
    pose = [float(number) for number in out.splitlines()[1].split(",")[-1].split()]
    assert code == 0 and np.abs(pose) == pytest.approx([508.66, 25, -TABLE_Z - 3, 180, 0, 30], abs=0.01)
    assert read_image(cell.directory / "drawn.png").std(axis=2).max() > 50
    assert json.loads(cli("station", "pick", file, "--json", "--part", "1")[1])["outcome"] == "ok"
    assert json.loads(cli("station", "repeat", file, "--frames", 3, "--json")[1])["seen"] == 3
    assert cli("station", "pick", file, "--part", "bolt")[0] == 2
