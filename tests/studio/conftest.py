import shutil

import pytest
from fastapi.testclient import TestClient

from showonce import Finder, demo, teach
from showonce.studio.app import create_app
from showonce.studio.sample import ensure_sample_project


@pytest.fixture(scope="session")
def sample_project(tmp_path_factory):
    """With a part taught and found once, so that no test waits for the compiler."""
    ensure_sample_project(project_directory := tmp_path_factory.mktemp("studio") / "sample")
    image, region = demo.teach_picture("bracket")
    Finder(teach(image, region)).explain(project_directory / "pictures" / "frame.png")
    return project_directory


@pytest.fixture(scope="session")
def ground_truth(tmp_path_factory):
    """The true placements in pictures/frame.png."""
    return demo.write_samples(tmp_path_factory.mktemp("truth"))


@pytest.fixture
def project_directory(sample_project, tmp_path):
    return shutil.copytree(sample_project, tmp_path / "project")


@pytest.fixture
def api(project_directory):
    with TestClient(
        create_app(project_directory, camera=str(project_directory / "still" / "1.jpg")), "http://127.0.0.1:8420/api"
    ) as client:
        yield client


@pytest.fixture
def bracket():
    return {"picture": "pictures/teach.png", "region": demo.teach_picture("bracket")[1], "name": "bracket"}


@pytest.fixture
def station_text():
    """A station whose camera is one image, and whose links take any free port."""
    return """
        camera.source = "table-top.png"
        gripper = {max_opening_mm = 150, finger_width_mm = 12, finger_thickness_mm = 5}
        workspace = {x_mm = [0, 900], y_mm = [-400, 400]}
        parts = [{file = "spanner.part", height_mm = 0}]
        journal.folder = "journal"
        links.tcp.port = 0
    """
