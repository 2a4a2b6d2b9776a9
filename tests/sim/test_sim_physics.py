"""The scorer must detect every way in which a pick can fail."""

from types import SimpleNamespace

import numpy as np
import pytest

from showonce import InputError
from showonce.calibration import rigid
from showonce.sim import PART_TYPES, Placement, layouts
from showonce.sim.cell import Cell
from showonce.sim.kinematics import tilt_pose
from showonce.sim.robot import Robot
from showonce.sim.scoring import PickScorer
from showonce.sim.world import BIN_MM

SPANNER = Placement("spanner", 520, 30, 180)


@pytest.fixture
def cell():
    return Cell(np.zeros((8, 8), np.uint8), (200, 160))


def try_lift(cell, *others, x=520, y=30, z=3, opening=17):
    cell.reset_layout([SPANNER, *others])
    Robot(cell.arm).lift_part(SimpleNamespace(pose=rigid.make_tool_down_pose(x, y, z, 180), opening_mm=opening))
    return PickScorer(cell).measure_lift("spanner0")


def test_a_good_grasp_lifts_by_friction_alone(cell):
    assert try_lift(cell) == (True, False)
    cell.model.geom_friction[:, 0] = 0.002
    assert try_lift(cell) == (False, False)


def test_a_part_stays_in_the_fingers_on_the_way_to_the_bin(cell):
    try_lift(cell, x=530)
    Robot(cell.arm).drop_in_bin()
    cell.step_physics(0.5)
    assert np.abs(cell.get_body_pose("spanner0")[:3, 3] - (*BIN_MM, 0)).max() < 30


def test_a_miss_lifts_nothing(cell):
    assert try_lift(cell, y=80) == (False, False)


@pytest.mark.parametrize("fault", [{"y": 34}, {"z": 0}, {"opening": 9}], ids=["on the part", "table", "too narrow"])
def test_contact_before_closing_is_a_collision(cell, fault):
    assert try_lift(cell, **fault)[1]


def test_contact_with_a_neighbour_is_a_collision(cell):
    assert try_lift(cell, Placement("key", 520, 45, 0))[1]
    assert not try_lift(cell, Placement("key", 520, 50, 0))[1]


def test_the_error_is_measured_from_the_true_grasp_allowing_for_symmetry(cell):
    scorer = PickScorer(cell)
    scorer.record_grasp(Placement("link", 500, 0, 0), np.array([(510, -9), (510, 9)]))
    cell.reset_layout([Placement("link", 450, -100, 0), Placement("link", 600, 100, 90)])
    assert scorer.measure_pose_error("link", rigid.make_tool_down_pose(600.3, 90.4, 5, 92)) == (
        "link1",
        pytest.approx(0.5),
        pytest.approx(2),
    )


def test_arm_reaches_the_commanded_pose(cell):
    pose = tilt_pose(rigid.make_tool_down_pose(480, -150, 90, 130), 20, -15)
    cell.arm.move_joints(pose)
    assert np.abs(cell.arm.pose - pose).max() < 0.01
    with pytest.raises(InputError, match="cannot reach"):
        cell.arm.move_joints(rigid.make_tool_down_pose(900, 0, 0, 0))


def test_scattered_parts_lie_still_and_apart(cell):
    random = np.random.default_rng(0)
    placements = layouts.generate_scattered_layout(random, list(PART_TYPES) * 2, lambda _: [], 0)
    cell.reset_layout(placements)
    cell.step_physics(0.3)
    for before, after in zip(placements, cell.parts.values(), strict=True):
        assert (after.x_mm, after.y_mm, after.heading_deg) == pytest.approx(
            (before.x_mm, before.y_mm, before.heading_deg), abs=0.02
        )
    assert (cell.data.contact.geom == cell.model.geom("table").id).any(axis=1).all()
