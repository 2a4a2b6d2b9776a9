import shutil

import pytest
from synthetic_cell import SyntheticCell

from showonce.images import write_image


@pytest.fixture(scope="session")
def commissioned_directory(tmp_path_factory):
    cell = SyntheticCell(tmp_path_factory.mktemp("commissioned"), seed=1)
    cell.write_calibration()
    write_image(cell.directory / "background.png", cell.capture_scene().image)
    for shape in "ell", "hook", "bone":
        cell.teach_part(shape)
    cell.teach_part("cross", grasp_xy=(20, 0))
    cell.teach_part("coin", opening=38)
    return cell.directory


@pytest.fixture
def cell(commissioned_directory, tmp_path):
    """A calibrated cell with its background and parts taught."""
    return SyntheticCell(shutil.copytree(commissioned_directory, tmp_path / "cell"))


@pytest.fixture
def run_find(cell):
    """run_find(*objects, parts=..., gripper="...") returns the result of one find on a new station."""

    def find(*objects, part=None, **settings):
        cell.objects = list(objects)
        with cell.open_station(**settings, journal="enabled = false") as station:
            return station.find(part)

    return find
