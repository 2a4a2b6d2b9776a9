import json
import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_calibration import FIXED, LENS

from showonce import InputError
from showonce.calibration import Calibration, Lens, rigid
from showonce.calibration.session import read_sample_pose

SAMPLES = Path(__file__).parents[1] / "samples"
FUZZ_SETTINGS = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FUZZ", 150)),
)
json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=5,
)


def test_files_of_version_one_still_open():
    assert Lens.load(SAMPLES / "lens-v1.json") == LENS
    calibration = Calibration.load(SAMPLES / "calibration-v1.json")
    assert calibration.to_robot((100, 200), 0, rigid.make_tool_down_pose(400, 0, 600, 0)) == pytest.approx(
        [566.4459, 196.9448, 0.0], abs=1e-3
    )
    assert read_sample_pose(SAMPLES / "calibration-sample-v1.png") == pytest.approx(
        rigid.make_tool_down_pose(400, -50, 30, 30)
    )


def test_opencv_and_ros_read_what_we_export(cli, tmp_path):
    cli("calibrate", "convert", SAMPLES / "lens-v1.json", tmp_path / "opencv.yml")
    cli("calibrate", "convert", tmp_path / "opencv.yml", tmp_path / "ros.yaml", "--ros")
    storage = cv2.FileStorage(str(tmp_path / "opencv.yml"), cv2.FILE_STORAGE_READ)
    assert storage.getNode("camera_matrix").mat() == pytest.approx(LENS.matrix)
    ros = yaml.safe_load((tmp_path / "ros.yaml").read_text())
    assert (ros["distortion_model"], ros["distortion_coefficients"]["data"]) == ("plumb_bob", list(LENS.distortion))
    assert ros["projection_matrix"]["data"][:4] == [1800, 0, 648, 0]
    assert Lens.load(tmp_path / "ros.yaml") == LENS


OPENCV_4 = """%YAML:1.0
---
image_width: 1280
image_height: 960
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 1.8e+03, 0., 648., 0., 1801.,
       471., 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 4
   cols: 1
   dt: d
   data: [ -1.5e-01, 8.e-02, 4e-4, -3.e-04 ]
"""


def test_yaml_of_opencv_4_imports_but_fisheye_does_not(tmp_path):
    (tmp_path / "old.yml").write_text(OPENCV_4)
    assert Lens.load(tmp_path / "old.yml") == LENS
    for text, message in (OPENCV_4 + "distortion_model: equidistant", "fisheye"), ("K: 3", "lacks image_width"):
        (tmp_path / "other.yml").write_text(text)
        with pytest.raises(InputError, match=message):
            Lens.load(tmp_path / "other.yml")


@pytest.mark.field_report(20)
def test_nan_cannot_be_saved():
    with pytest.raises(InputError, match="finite"):
        replace(FIXED, mount_from_camera=np.full((4, 4), np.nan))
    with pytest.raises(InputError, match="finite"):
        replace(LENS, fx=np.nan)


def test_pixels_with_non_invertible_distortion_are_not_covered():
    folding = replace(FIXED, lens=replace(LENS, distortion=(-1.0,)))
    assert folding.covers([(900, 600), (5, 5)]).tolist() == [True, False]


def test_number_that_overflows_float_is_rejected(tmp_path):
    (tmp_path / "huge.json").write_text(
        json.dumps({**json.loads((SAMPLES / "calibration-v1.json").read_text()), "mount_from_camera": 10**400})
    )
    with pytest.raises(InputError, match="finite"):
        Calibration.load(tmp_path / "huge.json")


def test_wrong_file_kind_or_image_size_is_reported(tmp_path):
    with pytest.raises(InputError, match=r"it is a showonce\.lens file"):
        Calibration.load(SAMPLES / "lens-v1.json")
    (tmp_path / "new.json").write_text('{"format": "showonce.calibration", "version": 2}')
    with pytest.raises(InputError, match="needs a newer showonce"):
        Calibration.load(tmp_path / "new.json")
    replace(FIXED, plane_only=True, table_z_mm=0).save(tmp_path / "plane.json")
    with pytest.raises(InputError, match="did not measure the lens"):
        Lens.load(tmp_path / "plane.json")
    with pytest.raises(InputError, match="640x480 but the calibration was made at 1280x960"):
        FIXED.check_size((480, 640, 3))


def test_fuzzed_calibration_is_rejected_or_valid(tmp_path):
    outcomes = Counter()

    @FUZZ_SETTINGS
    @given(st.data(), json_values)
    def check_calibration(data, value):
        content = parent = json.loads((SAMPLES / "calibration-v1.json").read_text())
        while True:
            key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
            if not (isinstance(parent[key], dict | list) and parent[key] and data.draw(st.booleans())):
                break
            parent = parent[key]
        parent[key] = value
        (tmp_path / "damaged.json").write_text(json.dumps(content))
        try:
            calibration = Calibration.load(tmp_path / "damaged.json")
        except InputError as error:
            assert "damaged.json" in str(error)
            outcomes["rejected"] += 1
            return
        json.dumps(calibration.to_dict(), allow_nan=False)
        assert calibration.covers([(100, 200)]).shape == (1,)
        with suppress(InputError):  # a valid file can describe a camera that does not face z = 0
            assert np.isfinite(calibration.to_robot((100, 200), 0, rigid.make_tool_down_pose(400, 0, 600, 0))).all()
            outcomes["accepted"] += 1

    check_calibration()
    assert outcomes["accepted"] > 0
    assert outcomes["rejected"] > 0


def test_fuzzed_yaml_is_rejected_or_valid(tmp_path):
    outcomes = Counter()

    @FUZZ_SETTINGS
    @given(
        st.integers(0, len(OPENCV_4)),
        st.integers(0, 20),
        st.text(max_size=4) | st.sampled_from(["[[[", "&a [*a]", "nan"]),
    )
    def check_yaml(position, length, text):
        (tmp_path / "damaged.yml").write_bytes((OPENCV_4[:position] + text + OPENCV_4[position + length :]).encode())
        try:
            lens = Lens.load(tmp_path / "damaged.yml")
        except InputError as error:
            assert "damaged.yml" in str(error)
            outcomes["rejected"] += 1
        else:
            assert np.isfinite([*lens.matrix.ravel(), *lens.distortion]).all()
            outcomes["accepted"] += 1

    check_yaml()
    assert outcomes["accepted"] > 0
    assert outcomes["rejected"] > 0
