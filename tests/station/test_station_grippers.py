"""A new gripper is one module and one registry entry: this file is the module."""

import numpy as np
import pytest
from synthetic_cell import CONFIG_TEMPLATE, TABLE_Z, SceneObject

from showonce import InputError
from showonce.calibration import rigid
from showonce.grasp import Grasp
from showonce.station import Reason, Station
from showonce.station.grippers.base import GripperConfig, PartGrasp, ToolPose
from showonce.station.grippers.registry import GRIPPER_TYPES
from showonce.station.sections import Positive

ELL = SceneObject("ell", heading=35)


class MagnetConfig(GripperConfig):
    diameter_mm: Positive


class MagnetGripper:
    """A cylinder that lands on the part's top face."""

    config_type = MagnetConfig

    def __init__(self, config):
        self._radius_mm = config.diameter_mm / 2

    def generate_poses(self, observation, detection, grasp):
        centre = detection.match.pose.apply((grasp.grasp.x, grasp.grasp.y))
        position_mm = observation.rectified_to_robot(centre, detection.top_z_mm)
        return [ToolPose(rigid.make_tool_down_pose(*position_mm, 0), 0.0, centre)]

    def compute_swept_volumes(self, pose, top_z_mm):
        angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        circle = self._radius_mm * np.c_[np.cos(angles), np.sin(angles)]
        return np.array([[np.insert(circle, 2, z, axis=1) for z in (0, pose.robot_from_tool[2, 3] - top_z_mm)]])

    def derive_grasp(self, observation, detection, robot_from_tool):
        x, y = detection.match.pose.inverse().apply(observation.robot_to_rectified(robot_from_tool[:3, 3]))
        return PartGrasp(Grasp(x, y, 0, 1, 1), 0.0)


@pytest.fixture
def open_station(cell, monkeypatch):
    monkeypatch.setitem(GRIPPER_TYPES, "magnet", MagnetGripper)

    def open_with_gripper(lines):
        path = cell.write_config()
        jaw_keys = CONFIG_TEMPLATE.partition("[gripper]\n")[2].partition("[workspace]")[0]
        path.write_text(path.read_text().replace(jaw_keys, f'type = "magnet"\n{lines}\n'))
        return Station.open(path, cell)

    return open_with_gripper


def test_registered_gripper_decides_the_pose_and_the_swept_volume(cell, open_station):
    cell.objects = [ELL, SceneObject("pebble", *ELL.to_robot(3, 19)[:2])]  # it would block a finger
    with open_station("diameter_mm = 8") as station:
        (pick,) = station.find().picks
    assert pick.robot_from_tool[:3, 3] == pytest.approx([ELL.x, ELL.y, TABLE_Z + 10], abs=0.1)
    assert pick.fingers.shape == (1, 12, 2)
    with open_station("diameter_mm = 44") as station:
        assert station.find().reason is Reason.FINGERS_BLOCKED


def test_registered_gripper_learns_a_jogged_grasp(cell, open_station):
    cell.objects, position_mm = [ELL], ELL.to_robot(20, 0)
    with open_station("diameter_mm = 8") as station:
        station.find()
        assert station.teach_grasp(rigid.make_tool_down_pose(*position_mm, 0)).subject == "ell"
    with open_station("diameter_mm = 8") as station:
        assert station.find().picks[0].robot_from_tool[:3, 3] == pytest.approx(position_mm, abs=0.1)


def test_registered_gripper_validates_its_own_keys(open_station):
    with pytest.raises(InputError, match=r"'gripper.diamter_mm' \(did you mean diameter_mm"):
        open_station("diamter_mm = 8")
