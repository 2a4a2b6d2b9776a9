import numpy as np
import pytest

from showonce.evaluate.metrics import (
    InstanceResult,
    TrialResult,
    assign_matches,
    compare_rectangle,
    jaccard,
    summarise_results,
)
from showonce.geometry import Pose

BOX = np.array([(-50, -10), (50, -10), (50, 10), (-50, 10)], float)
SQUARE = BOX * (1, 5)


def test_jaccard_of_known_shapes():
    assert jaccard(BOX, BOX) == pytest.approx(1)
    assert jaccard(BOX, Pose(50, 0).apply(BOX)) == pytest.approx(1 / 3)
    assert jaccard(BOX, Pose(angle=90).apply(BOX)) == pytest.approx(400 / 3600)
    assert jaccard(BOX, Pose(200, 0).apply(BOX)) == 0
    assert jaccard(0 * BOX, 0 * BOX) == 0


@pytest.mark.parametrize(("angle", "is_success"), [(29, True), (31, False), (-29, True), (180, True), (149, False)])
def test_rectangle_metric_allows_30_degrees_modulo_half_turn(angle, is_success):
    assert (
        compare_rectangle(Pose(angle=angle).apply(SQUARE), SQUARE[None], directed=False).is_success(0.5) is is_success
    )


def test_grasp_within_30_degrees_wins_over_closer_one_across_it():
    expected = np.stack([Pose(angle=90).apply(SQUARE), Pose(30, 0).apply(SQUARE)])
    hit = compare_rectangle(SQUARE, expected, directed=False)
    assert (hit.is_success(0.25), hit.position_px) == (True, pytest.approx(30))


def test_flipped_match_is_counted_unless_part_is_symmetric():
    rotated = Pose(angle=180).apply(BOX)
    assert compare_rectangle(rotated, BOX[None], directed=True).flipped
    assert not compare_rectangle(rotated, np.stack([BOX, rotated]), directed=True).flipped
    assert not compare_rectangle(rotated, BOX[None], directed=False).flipped


def test_each_match_is_assigned_to_one_instance():
    targets = [BOX[None], Pose(0, 100).apply(BOX)[None]]
    hits, extra = assign_matches([Pose(10, 0).apply(BOX), BOX, Pose(500, 0).apply(BOX)], targets, directed=True)
    assert ([hit.overlap for hit in hits], extra) == ([pytest.approx(1), 0], 2)


@pytest.mark.field_report(28)
def test_summary_gives_millimetres_and_degrees_beside_rectangle_score():
    outcomes = [
        TrialResult("a", "g", "m", 1.2, (InstanceResult(0.92, 2.0, 4.0),), 0, 10.0),
        TrialResult("b", "g", "m", 4.0, (InstanceResult(0.32, 10.0, 8.0), InstanceResult(0.62, 45.0, 0.0)), 1, 30.0),
        TrialResult("c", "g", "m", 4.0, (InstanceResult(),), 0, None, "featureless"),
    ]
    summary = summarise_results(outcomes, mm_per_px=0.5)
    expected = {"auc": (19 + 7 + 13) / 80, "success_25": 50, "success_50": 25, "angle_deg": 19, "position_mm": 2}
    assert {name: summary[name] for name in expected} == pytest.approx(expected)
    assert (summary["extra"], summary["untaught"], summary["ms"]) == (1, 1, 20)
    assert [band["success_25"] for band in summary["by_aspect"]] == [100, None, None, pytest.approx(100 / 3), None]
