import sys
import threading
import time

import cv2
import numpy as np
import pytest
import typer

from showonce.cameras import Camera, CameraError, EndOfFrames, Frame, open_camera
from showonce.cli.sources import SourceRunner
from showonce.errors import InputError
from showonce.images import write_image


def make_numbered_image(number):
    return np.full((48, 64, 3), 10 * number, np.uint8)


def read_frame_number(frame):
    return round(frame.image.mean() / 10)


@pytest.fixture
def image_directory(tmp_path):
    (image_directory := tmp_path / "prises de vue é").mkdir()
    for number in range(12):
        write_image(image_directory / f"{number:02}.png", make_numbered_image(number))
    return image_directory


@pytest.fixture
def video(tmp_path):
    writer = cv2.VideoWriter(str(path := tmp_path / "clip.AVI"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 48))
    for number in range(5):
        writer.write(make_numbered_image(number))
    writer.release()
    return path


class ScriptedCamera(Camera):
    """Plays a script of frame numbers and exceptions."""

    def __init__(self, *script):
        super().__init__("flaky")
        self.script, self.connections = list(script), 0

    def _connect(self):
        self.connections += 1

    def _grab(self):
        step = self.script.pop(0)
        if isinstance(step, BaseException):
            raise step
        return Frame(make_numbered_image(step), time.time(), self.name)


def get_exit_code(sources, found=True):
    with pytest.raises(typer.Exit) as stopped:
        sources.exit_command(found)
    return stopped.value.exit_code


def test_directory_and_video_give_each_frame_once_and_then_end(image_directory, video):
    for source, length in ((image_directory, 12), (video, 5)):
        with open_camera(source) as camera:
            assert [read_frame_number(camera.capture()) for _ in range(camera.length)] == list(range(length))
            for _ in range(2):
                with pytest.raises(EndOfFrames):
                    camera.capture()


def test_image_file_is_reread_on_each_capture(image_directory):
    camera = open_camera(image_directory / "03.png")
    assert read_frame_number(camera.capture()) == 3
    write_image(image_directory / "03.png", make_numbered_image(7))
    assert read_frame_number(camera.capture()) == 7


@pytest.mark.parametrize("source, message", [("0", "usb:0"), ("gone.png", "no such file"), ("", "usb:0"), (0, "usb:0")])
def test_invalid_source_reports_expected_format(source, message):
    with pytest.raises(InputError, match=message):
        open_camera(source)


def test_lost_camera_is_error_and_then_reconnection():
    camera = ScriptedCamera(1, CameraError("unplugged"), 2)
    assert open_camera(camera) is camera
    assert read_frame_number(camera.capture()) == 1
    with pytest.raises(CameraError, match="unplugged"):
        camera.capture()
    assert (read_frame_number(camera.capture()), camera.connections) == (2, 2)


@pytest.mark.field_report(29)
def test_capture_waits_for_settle_time_and_reports_age():
    request_time = time.time()
    frame = ScriptedCamera(1).capture(settle_s=0.05)
    assert frame.time >= request_time + 0.049
    assert 0 <= frame.age_s <= time.time() - request_time


def test_results_keep_their_order_when_work_finishes_out_of_order(image_directory, video):
    second_done = threading.Event()

    def work(frame):
        if frame.name.endswith("00.png"):
            assert second_done.wait(60)
        second_done.set()
        return read_frame_number(frame)

    sources = SourceRunner([str(image_directory), str(video), str(image_directory / "04.png")], jobs=3)
    assert [number for _, number in sources.map(work)] == [*range(12), *range(5), 4]
    assert (get_exit_code(sources), get_exit_code(sources, found=False)) == (0, 1)


def test_read_ahead_is_bounded(image_directory):
    started = []
    for count, _ in enumerate(SourceRunner([str(image_directory)], jobs=2).map(started.append)):
        time.sleep(0.01)
        assert len(started) <= count + 4


def test_unreadable_sources_are_reported_and_run_continues(image_directory, tmp_path, capsys):
    (image_directory / "05.png").write_text("not an image")
    (tmp_path / "broken.mp4").write_text("not a video")
    (tmp_path / "empty").mkdir()
    sources = SourceRunner(
        [str(tmp_path / name) for name in ("gone.png", "broken.mp4", "empty")] + [str(image_directory)]
    )
    assert [number for _, number in sources.map(read_frame_number)] == [n for n in range(12) if n != 5]
    assert get_exit_code(sources) == 2
    errors = capsys.readouterr().err
    assert all(message in errors for message in ("gone.png", "broken.mp4", "empty", "05.png", "4 failed, 11 done"))


def test_live_run_reconnects_and_ends_on_ctrl_c(monkeypatch, capsys):
    camera = ScriptedCamera(1, CameraError("unplugged"), 2, KeyboardInterrupt())
    monkeypatch.setattr("showonce.cameras.scheduler.open_camera", lambda _: camera)
    monkeypatch.setattr("showonce.cameras.scheduler.RECONNECT_DELAYS_S", (0,))
    assert [number for _, number in SourceRunner(["usb:0"]).map(read_frame_number)] == [1, 2]
    assert "unplugged" in capsys.readouterr().err


def test_long_run_shows_progress_and_frames_limits_it(image_directory, monkeypatch, capsys):
    monkeypatch.setattr("showonce.cli.progress.START_DELAY_S", 0)
    assert len(list(SourceRunner([str(image_directory)], frames=7).map(read_frame_number))) == 7
    assert "1 of 7 frames" in capsys.readouterr().err


def test_drawings_get_distinct_names_and_never_replace_input(image_directory, tmp_path):
    names = ["a/x.png", "b/X.jpg", "clip.mp4#7", "rtsp://127.0.0.1:8554/../..", "usb:0", "usb:0"]
    sources = SourceRunner([str(image_directory)])
    paths = [sources.get_drawing_path(tmp_path / "out", Frame(make_numbered_image(0), 0, name)) for name in names]
    assert {path.parent for path in paths} == {tmp_path / "out"}
    assert len({path.name.lower() for path in paths}) == len(names) and paths[2].name == "clip-000007-drawn.png"
    frame, image_path = Frame(make_numbered_image(0), 0, "x.png"), image_directory / "03.png"
    for run, target in (
        (sources, image_directory),
        (sources, tmp_path / "one.png"),
        (SourceRunner([str(image_path)]), image_path),
    ):
        with pytest.raises(InputError, match=r"one of the inputs|name a directory"):
            run.get_drawing_path(target, frame)


def test_truncated_video_yields_frames_then_error(tmp_path, capsys):
    writer = cv2.VideoWriter(str(path := tmp_path / "cut.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 48))
    for _ in range(40):
        writer.write(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
    writer.release()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    sources = SourceRunner([str(path)])
    assert 10 < len(list(sources.map(read_frame_number))) < 25
    assert get_exit_code(sources) == 2 and "cut short" in capsys.readouterr().err


def test_progress_bar_leaves_redirected_stdout_unchanged(image_directory, monkeypatch, capsys):
    monkeypatch.setattr("showonce.cli.progress.START_DELAY_S", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    for _, number in SourceRunner([str(image_directory)], frames=3).map(read_frame_number):
        print(number)
    output, errors = capsys.readouterr()
    assert output == "0\n1\n2\n"
    assert "2 of 3 frames" in errors and "\x1b[" in errors
