import re
import socket
import subprocess
import sys
from pathlib import Path

import httpx2

import showonce.studio
from showonce.studio.sample import ensure_sample_project


def test_default_directory_serves_the_sample_project_and_stops_cleanly(tmp_path):
    command = [sys.executable, "-m", "showonce", "studio", "--no-browser", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as studio:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", studio.stdout.readline())[0]
            project = httpx2.get(f"{url}api/project", timeout=120, trust_env=False).json()
        finally:
            studio.terminate()
        assert (studio.stderr.read(), studio.wait()) == ("", 0)
    assert Path(project["folder"]) == tmp_path.resolve() / "showonce-sample"
    assert project["parts"] == ["gear.part", "spanner.part"]


def test_work_in_the_sample_project_is_kept(project_directory):
    (project_directory / "gear.part").write_text("mine")
    ensure_sample_project(project_directory)
    assert (project_directory / "gear.part").read_text() == "mine"


def test_invalid_port_and_directory_are_named(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy_socket:
        assert (
            "another with --port" in cli("studio", tmp_path, "--no-browser", "--port", busy_socket.getsockname()[1])[2]
        )
    assert "not a directory" in cli("studio", tmp_path / "typo")[2]


def test_the_page_loads_nothing_from_outside_and_parses_no_markup():
    files = [path for path in (Path(showonce.studio.__file__).parent / "static").rglob("*") if path.is_file()]
    assert len(files) > 10
    for path in files:
        assert not re.findall(
            r"https?://(?!www\.w3\.org/2000/svg)|(?:inner|outer|Adjacent)HTML", path.read_text("utf-8")
        ), path
