import json

import pytest
from PIL import Image

from showonce.sim import Simulation
from showonce.sim.trial import run_steering_trial
from showonce.station import Reason

pytestmark = pytest.mark.usefixtures("opengl")


@pytest.fixture(scope="module")
def simulation():
    with Simulation(seed=5) as simulation:
        assert simulation.calibrate() < 0.1
        simulation.teach()
        yield simulation


@pytest.mark.field_report(28)
def test_the_trial_lifts_every_part_and_reports_millimetres_and_degrees(cli):
    code, out, _ = cli("sim", "trial", "--picks", 12, "--seed", 7, "--json")
    summary = json.loads(out)
    assert code == 0 and [summary[key] for key in ("picks", "lifted", "refused", "collisions")] == [12, 12, 0, 0]
    assert 0 < summary["median_error_mm"] < 0.2 and 0 < summary["median_error_deg"] < 0.1


@pytest.mark.field_report(27)
def test_no_pick_collides_in_a_layout_without_guaranteed_clearance(simulation):
    blocked_count = 0
    for _ in range(5):
        simulation.scatter(14, clear_count=0)
        attempt = simulation.pick(drop_in_bin=False)
        assert attempt.lifted and not attempt.collided
        blocked_count += sum(
            refusal.reason is Reason.FINGERS_BLOCKED for refusal in simulation.station.last_result.refusals
        )
    assert blocked_count > 0


def test_no_part_that_leans_on_another_is_offered(simulation):
    reasons = set()
    for _ in range(8):
        placements = simulation.drop(8)
        result = simulation.station.find()
        reasons |= {refusal.reason for refusal in result.refusals}
        for pick in result.picks:
            x, y = pick.robot_from_tool[:2, 3]
            nearest = min(
                (p for p in placements if p.part_type == pick.part), key=lambda p: (p.x_mm - x) ** 2 + (p.y_mm - y) ** 2
            )
            assert nearest.z_mm < 1
    assert {Reason.TILTED, Reason.COVERED} <= reasons


def test_moved_or_unplugged_camera_is_reported_to_the_robot(simulation):
    simulation.scatter(["link"])
    simulation.cell.bump_camera(1, 0)
    assert simulation.pick("link").status == Reason.CAMERA_MOVED
    simulation.cell.bump_camera(-1, 0)
    simulation.overhead.camera.unplugged = True
    assert simulation.pick("link").status == Reason.CAMERA
    simulation.overhead.camera.unplugged = False
    assert simulation.pick("nut").reason == "none"
    assert simulation.pick("link").lifted


def test_steering_converges_and_an_unknown_view_is_refused(simulation):
    for result in run_steering_trial(simulation, 2):
        assert result.error_mm < 0.05 and result.error_deg < 0.02 and result.corrections >= 2
    simulation.cell.reset_layout([])
    assert simulation.wrist.station.offset().reason is Reason.VIEW_NOT_SEEN


def test_the_demo_clears_the_table_and_saves_its_animation(cli, tmp_path):
    code, out, _ = cli("sim", "demo", "--out", tmp_path / "cell.gif", "--folder", tmp_path / "cell")
    assert code == 0 and out.count("lifted the") == 6 and "once more: none" in out and "steered back" in out
    with Image.open(tmp_path / "cell.gif") as animation:
        assert animation.n_frames > 50
    assert cli("replay", tmp_path / "cell" / "wrist.toml")[0] == 0


def test_directory_with_other_files_is_not_modified(cli, tmp_path):
    (tmp_path / "bracket.part").write_text("mine")
    code, _, err = cli("sim", "trial", "--folder", tmp_path)
    assert code == 2 and "other files" in err and [path.name for path in tmp_path.iterdir()] == ["bracket.part"]
