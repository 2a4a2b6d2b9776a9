import re
import tomllib
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from showonce import InputError
from showonce.station.config import load_config, parse_config
from showonce.station.planning.grasp_store import read_grasp_file

TEMPLATE = files("showonce.station").joinpath("template.toml").read_text()


def test_paths_and_default_paths_are_relative_to_the_file(tmp_path):
    text = TEMPLATE.replace('folder = "journal"', "").replace('file = "calibration.json"', "")
    (tmp_path / "s.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    loaded = load_config(tmp_path / "s.toml")
    paths = loaded.parts[0].file, loaded.journal.folder, loaded.calibration.file
    assert paths == (tmp_path / "bracket.part", tmp_path / "journal", tmp_path / "calibration.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("height_mm", "heigth_mm", r"'parts\[1\].heigth_mm' \(did you mean height_mm\?\)"),
        ("[journal]", "[Journal]", "did you mean journal"),
        ("port =", "prot =", "'links.tcp.prot'.*port"),
        ("[links.tcp]\nport", "[links.modbus]\nprot", "'links.modbus.prot'.*port"),
        ("[[parts]]", "[parts]", r"parts.*\[\[parts\]\]"),
        ("height_mm = 8", "height_mm = true", r"parts\[1\].height_mm must be a valid number"),
        ("height_mm = 8", "height_mm = nan", "height_mm must be a finite"),
        ("height_mm = 8", "height_mm = 8,5", "line 28.*height_mm = 8,5"),
        ("height_mm = 8", "height_mm = 8\nopening_mm = 90", "opening_mm.*max_opening_mm"),
        ("height_mm = 8", "height_mm = 8\nscale = [0, 1]", r"parts\[1\].scale"),
        ("[300, 700]", "[700, 300]", "workspace.x_mm must be .minimum, maximum."),
        ('"bracket.part"', '"C:\\parts\\x.part"', "single quotes"),
        ('"bracket.part"', '"parts\\bracket.part"', "single quotes"),
        ('"bracket.part"', '""', r"parts\[1\].file"),
        ("charuco:9x7:20", "charuco:9", "calibration.board"),
        ("[journal]", '[[parts]]\nfile = "a/bracket.part"\nheight_mm = 1\n[journal]', "two parts are named 'bracket'"),
        ("[links.tcp]", "[links.tpc]", r"'links.tpc' \(did you mean tcp\?\)"),
        ("port = 3000", "port = 70000", "links.tcp.port must be"),
        ("finger_width_mm", "finger_widht_mm", r"'gripper.finger_widht_mm' \(did you mean finger_width_mm\?\)"),
        ("[gripper]", '[gripper]\ntype = "magnet"', "gripper.type must be 'parallel_jaw'"),
        ("[camera]", "version = 2\n[camera]", "version"),
    ],
)
def test_error_names_the_invalid_key(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_config(TEMPLATE.replace(old, new), Path())


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.sampled_from([line for line in TEMPLATE.splitlines() if "=" in line or line.startswith("[")]),
    st.sampled_from(["", "[]", "{}", "[[1]]", "{a = 1}", '"~nobody/x"', '"\\u0000"', "-1", "1e999", "1979-05-27"])
    | st.text(),
)
def test_any_value_is_accepted_or_the_error_locates_it(line, value):
    key = line.split("=")[0].strip("[] ")
    try:
        config = parse_config(TEMPLATE.replace(line, f"{key} = {value}"), Path())
    except InputError as error:
        if isinstance(error.__cause__, tomllib.TOMLDecodeError):
            assert re.search(r"at line \d+|at end of document", str(error))
        else:
            assert key.partition(".")[0] in str(error)
    else:
        assert config.gripper.max_opening_mm > 0


def test_the_committed_sample_opens():
    assert load_config(Path(__file__).parents[1] / "samples" / "station.toml").parts[0].label == "bracket"


def test_the_committed_sample_grasp_opens():
    taught = SimpleNamespace(image=np.eye(3, dtype=np.uint8))
    assert read_grasp_file(Path(__file__).parents[1] / "samples" / "ell.grasp.json", taught).depth_mm == pytest.approx(
        6
    )
