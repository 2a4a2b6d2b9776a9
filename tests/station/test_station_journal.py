import errno
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from synthetic_cell import SceneObject

from showonce.cameras import Frame
from showonce.station import FindResult, Outcome, Reason, load_config
from showonce.station.journal import writer as writer_module
from showonce.station.journal.entries import list_entry_numbers, read_entry
from showonce.station.journal.replay import replay_journal
from showonce.station.journal.writer import JournalWriter

NOISE = np.random.default_rng(0).integers(0, 256, (100, 100), np.uint8)


def write_entries(directory, count, budget=1e9, image=NOISE):
    writer = JournalWriter(directory, budget)
    for _ in range(count):
        writer.append_entry(FindResult(Outcome.NONE), Frame(image, time.time()))
    writer.close()
    return writer


@pytest.mark.parametrize(
    "image", [NOISE, np.dstack([NOISE, NOISE.T, NOISE]), NOISE.astype(np.uint16) * 16, NOISE / np.float32(7)]
)
def test_frames_round_trip_losslessly(tmp_path, image):
    write_entries(tmp_path, 1, image=image)
    assert np.array_equal(read_entry(tmp_path, 1).load_frame().image, image)


def test_budget_holds_across_restarts_and_deletes_only_the_oldest_entries(tmp_path):
    (tmp_path / "holiday.png").write_bytes(b"not ours")
    for _ in range(3):
        write_entries(tmp_path, 10, budget=100_000)
        assert 50_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 100_000
    assert list_entry_numbers(tmp_path) == list(range(25, 31)) and (tmp_path / "holiday.png").exists()


def test_a_second_writer_overwrites_nothing(tmp_path):
    server = JournalWriter(tmp_path, 1e9)
    for _ in range(2):
        server.append_entry(FindResult(Outcome.OK), None)
        server.flush()
        write_entries(tmp_path, 1)
    server.close()
    assert [read_entry(tmp_path, n).result["outcome"] for n in list_entry_numbers(tmp_path)] == ["ok", "none"] * 2


def test_full_disk_is_reported_picking_continues_and_the_journal_recovers(cell, monkeypatch):
    def raise_no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    cell.objects = [SceneObject("ell")]
    with cell.open_station() as station:
        station.find()
        station.journal.flush()
        with monkeypatch.context() as full:
            full.setattr(os, "fsync", raise_no_space)
            assert station.find().picks
            assert station.teach_background().reason is Reason.DISK
            station.journal.flush()
            status = station.get_status()
            assert status.ready and status.journal_dropped == 2 and "No space" in status.problems["journal"]
        assert station.find().picks
        station.journal.flush()
        assert station.get_status().problems == {}
    directory = cell.directory / "journal"
    assert [read_entry(directory, n).result["number"] for n in list_entry_numbers(directory)] == [1, 4]
    assert len(list(directory.iterdir())) == 4


def test_stalled_disk_does_not_block_and_drops_frames_before_results(tmp_path, monkeypatch):
    disk = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: disk.wait())
    monkeypatch.setattr(writer_module, "PARAMETERS", writer_module.JournalParameters(max_pending_bytes=25_000))
    stalled = JournalWriter(tmp_path, 1e9)
    for _ in range(10):
        stalled.append_entry(FindResult(Outcome.NONE), Frame(NOISE, 0))
    assert stalled.dropped_count == 7 and stalled.problem
    disk.set()
    stalled.close()
    assert [read_entry(tmp_path, n).image_path is not None for n in list_entry_numbers(tmp_path)] == [True] * 3 + [
        False
    ] * 7


CRASHING_WRITER = """
import os, sys, numpy as np, pathlib
from showonce.cameras import Frame
from showonce.station import FindResult, Outcome
from showonce.station.journal.writer import JournalWriter
syncs = []
def crash_during_write(descriptor):
    syncs.append(descriptor)
    if len(syncs) == int(sys.argv[2]):
        os.ftruncate(descriptor, 20)
        os._exit(9)
os.fsync = crash_during_write
writer = JournalWriter(pathlib.Path(sys.argv[1]), 1e9)
for _ in range(5):
    writer.append_entry(FindResult(Outcome.NONE), Frame(np.eye(50, dtype=np.uint8), 0))
writer.close()
"""


@pytest.mark.parametrize("write", [7, 8], ids=["frame", "result"])
def test_crash_during_a_write_preserves_older_entries(tmp_path, write):
    assert subprocess.run([sys.executable, "-c", CRASHING_WRITER, tmp_path, str(write)]).returncode == 9
    assert list_entry_numbers(tmp_path) == [1, 2, 3]
    write_entries(tmp_path, 1)
    assert [read_entry(tmp_path, n).load_frame().image.shape[0] for n in list_entry_numbers(tmp_path)] == [
        50,
        50,
        50,
        100,
    ]
    assert not list(tmp_path.glob(".*"))


@pytest.fixture
def journalled_cell(cell):
    cell.has_depth = True
    with cell.open_station() as station:
        for objects in [SceneObject("ell", 430, -40), SceneObject("ell", 550, 60)], [], [SceneObject("ell", 440, 0)]:
            cell.objects = objects
            station.find(1)
    return cell


def test_replay_lists_only_what_the_new_settings_change(journalled_cell):
    def list_differences(**tables):
        return [each.differences for each in replay_journal(load_config(journalled_cell.write_config(**tables)))]

    assert list_differences() == [(), (), ()]
    first, second, third = list_differences(workspace="x_mm = [250, 500]")
    assert first == ("ell at (550.0, 60.0) is no longer picked", "refuses ell (outside_workspace); it refused nothing")
    assert second == third == ()
    assert "moves 2.000 mm" in list_differences(parts=["ell\ngrip_depth_mm = 3"])[2][0]
    assert "opens to 30.00" in list_differences(parts=["ell\nopening_mm = 30"])[2][0]
    assert {list_differences(picking=f'order = "{order}"')[0] for order in ("x", "-x")} == {
        (),
        ("the picks come in another order",),
    }
    assert list_entry_numbers(journalled_cell.directory / "journal") == [1, 2, 3]


def test_replay_command_skips_a_corrupt_entry(journalled_cell, cli):
    assert cli("replay", journalled_cell.write_config())[:2] == (0, "")
    (journalled_cell.directory / "journal" / "request-0000000001.json").write_text("{")
    code, out, err = cli("replay", journalled_cell.write_config(workspace="x_mm = [0, 1]"))
    assert code == 1 and "ok becomes refused (outside_workspace)" in out and "1 the same, 1 different, 1 skipped" in err
    assert cli("replay", journalled_cell.write_config(), journalled_cell.directory / "nowhere")[0] == 2


def test_the_committed_sample_entry_opens():
    entry = read_entry(Path(__file__).parents[1] / "samples" / "journal", 1)
    assert entry.result["picks"][0]["part"] == "ell" and entry.load_frame().image.shape == (48, 64)
