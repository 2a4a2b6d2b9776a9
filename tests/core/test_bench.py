"""The benchmark times right answers. How long they take is not asserted."""

import json
import re

import pytest


def run_bench(cli, *groups):
    code, text, errors = cli("bench", *groups, "--quick", "--json")
    assert code == 0, errors
    return {(row["job"], row["by"]): row for row in map(json.loads, text.splitlines())}


@pytest.mark.field_report(18)
def test_every_search_is_timed_beside_baselines(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOWONCE_MODELS", str(tmp_path))
    found = run_bench(cli, "teach", "find", "variations", "parts")
    assert {("find", "OpenCV sift"), ("find", "OpenCV orb"), ("find", "matchTemplate"), ("load", "edges")} <= set(found)
    assert "models fetch" in found["find", "features"]["answer"]
    searches = [row for row in found.values() if row["by"] == "edges" and "found" in row["answer"]]
    assert len(searches) >= 8
    assert all(re.match(r"([1-9]\d*) of \1 found, 0 wrong", row["answer"]) and row["ms"] > 0 for row in searches)


def test_every_interface_responds(cli):
    answers = {key: row["answer"] for key, row in run_bench(cli, "interfaces", "motion").items()}
    assert [answers["station request", by] for by in ("Python", "TCP", "Modbus")] == ["ok", "ok", "status 1"]
    assert answers["find", "HTTP"].startswith("200") and answers["measure", "HTTP"].startswith("200")
    assert answers["find", "command line"] == answers["locate", "command line"] == "exit 0"
    assert re.fullmatch(r"([1-9]\d*) of \1 the same", answers["replay the journal", "Python"])
    assert float(answers["measure", "align"].split()[0]) < 0.05
    assert answers["check a still frame", "watch"] == "still" and ("make reference", "align") in answers


def test_unknown_group_is_reported(cli):
    assert "choose from" in cli("bench", "everything")[2]
