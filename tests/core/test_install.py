"""What an install holds, and what it says when an extra is missing."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from showonce.cameras import open_camera
from showonce.errors import MissingExtraError

ROOT = Path(__file__).parents[2]


def test_wheel_holds_every_file_of_package(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    packed = set(zipfile.ZipFile(wheel).namelist())
    assert {path.relative_to(ROOT / "src").as_posix() for path in files} <= packed
    assert sum(name.endswith(".onnx") for name in packed) == 9 and "showonce/studio/static/index.html" in packed


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [
        ("torch", "train", ["train", "dcn", ".", "--out", "run"]),
        ("mujoco", "sim", ["sim", "trial"]),
        ("uvicorn", "studio", ["studio", ".", "--no-browser"]),
        ("pypylon", "basler", ["locate", "base.png", "basler:"]),
    ],
)
def test_missing_extra_is_reported_with_its_install_command(module, extra, arguments, tmp_path):
    from showonce.demo import teach_picture
    from showonce.images import write_image

    write_image(tmp_path / "base.png", teach_picture("bracket")[0])
    script = f"import sys; sys.modules[{module!r}] = None; from showonce.cli.app import main; main()"
    completed = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert (
        completed.returncode == 2
        and f'pip install ".[{extra}]"' in completed.stderr
        and "Traceback" not in completed.stderr
    )


def test_extra_that_cannot_load_reports_missing_library(tmp_path, monkeypatch):
    (tmp_path / "pyrealsense2.py").write_text("raise ImportError('libusb-1.0.so.0: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("pyrealsense2", "showonce.cameras.realsense"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(MissingExtraError, match=r"realsense extra cannot be loaded.*libusb"):
        open_camera(f"realsense:{tmp_path / 'recording.db3'}")
