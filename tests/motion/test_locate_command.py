import csv
import io
import json

import cv2
import numpy as np
import pytest
from motion_views import SIZE, capture_view, generate_surface

from showonce import Reference
from showonce.images import read_image, write_image
from showonce.motion.drawing import draw_overlay

POSES = [(5, -3, 0, 1), (12, 4, 10, 1.1), (20, 9, 20, 1.2)]


@pytest.fixture(autouse=True)
def input_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    write_image("base.png", capture_view(seed=0))
    for index, pose in enumerate(POSES):
        write_image(f"run/{index}.png", capture_view(*pose))


@pytest.mark.field_report(32)
def test_command_and_library_give_same_numbers(cli):
    code, out, _ = cli("locate", "base.png", "run/1.png", "--json")
    assert code == 0
    assert json.loads(out) == {"source": "run/1.png"} | Reference("base.png").measure("run/1.png").to_dict()


def test_directory_run_writes_rejections_drawings_and_plot(cli, tmp_path):
    write_image("run/3.png", capture_view(world=generate_surface(1)))
    code, out, _ = cli("locate", "base.png", "run", "--csv", "--jobs", 2, "--draw", "out", "--plot", "path.png")
    *measured, refused = csv.DictReader(io.StringIO(out))
    assert code == 1 and refused["refused"].startswith("unrelated") and not refused["dx"]
    assert [float(row["dx"]) for row in measured] == pytest.approx([pose[0] for pose in POSES], abs=0.01)
    assert len(list((tmp_path / "out").iterdir())) == 3 and read_image("path.png").std() > 0


def test_video_results_print_as_table(cli):
    writer = cv2.VideoWriter("run.avi", cv2.VideoWriter_fourcc(*"MJPG"), 10, SIZE, isColor=False)
    for pose in POSES:
        writer.write(capture_view(*pose))
    writer.release()
    code, out, _ = cli("locate", "base.png", "run.avi", "--frames", 2)
    rows = [line.split() for line in out.splitlines()[1:]]
    assert code == 0 and [(row[0], round(float(row[1]))) for row in rows] == [("run.avi#0", 5), ("run.avi#1", 12)]


def test_saved_reference_keeps_its_settings_until_they_are_replaced(cli):
    assert cli("locate", "base.png", "--focal-px", 500, "--distance-mm", 250, "--save", "home.reference")[0] == 0
    for extra_options, x_mm in (((), 2.5), (("--distance-mm", 500), 5)):
        out = cli("locate", "home.reference", "run/0.png", "--json", *extra_options)[1]
        assert json.loads(out)["x_mm"] == pytest.approx(x_mm, abs=0.01)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((), "SOURCE"),
        (("gone.png",), "no such file"),
        (("run", "--focal-px", 500), "--distance-mm"),
        (("run", "--angle", "5"), "--angle"),
        (("run", "--plot", "path.txt"), ".svg"),
        (("run", "--plot", "base.png"), "one of the inputs"),
        (("run/0.png", "--draw", "base.png"), "one of the inputs"),
        (("--save", "run/0.png", "run/1.png"), "not an image"),
    ],
)
def test_invalid_options_are_reported_and_overwrite_no_input(cli, arguments, message):
    code, _, err = cli("locate", "base.png", *arguments)
    assert code == 2 and message in err
    assert np.array_equal(read_image("base.png"), capture_view(seed=0))
    assert np.array_equal(read_image("run/0.png"), capture_view(*POSES[0]))


def test_overlay_is_grey_where_views_agree_and_coloured_where_not():
    base, frame = capture_view(seed=0), capture_view(12, 4, 10, 1.1)
    frame[100:140, 140:180] = 255
    overlay = draw_overlay(base, frame, Reference(base).measure(frame)).astype(int)
    tint = overlay[..., 1] - overlay[..., 0]
    assert np.abs(tint[50:90, 80:240]).mean() < 10 < 60 < tint[128:136, 165:180].mean()
