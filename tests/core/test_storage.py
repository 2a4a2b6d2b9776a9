import errno
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from showonce import InputError, ShowOnceError, storage
from showonce.storage import escape_csv_cell, load_archive, save_archive, write_atomically


def test_archive_keeps_its_content_and_is_reproducible(tmp_path):
    for name in ("a", "b"):
        save_archive(tmp_path / name, "thing", 1, {"name": "é"}, {"values": np.arange(5)})
    settings, arrays = load_archive(tmp_path / "a", "thing", 1)
    assert (settings["name"], arrays["values"].tolist()) == ("é", [0, 1, 2, 3, 4])
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(
    ("kind", "max_version", "cause"), [("other", 2, "not a other"), ("thing", 1, "newer showonce")]
)
def test_another_kind_or_later_version_is_reported(tmp_path, kind, max_version, cause):
    save_archive(tmp_path / "a", "thing", 2, {}, {})
    with pytest.raises(InputError, match=cause):
        load_archive(tmp_path / "a", kind, max_version)


def test_pickle_inside_is_not_run(tmp_path):
    save_archive(tmp_path / "a", "thing", 1, {}, {})
    with zipfile.ZipFile(tmp_path / "a", "a") as archive, archive.open("values.npy", "w") as file:
        np.save(file, np.array([print], object))
    with pytest.raises(InputError, match="allow_pickle"):
        load_archive(tmp_path / "a", "thing", 1)


def test_archive_that_unpacks_past_limit_is_rejected_unread(tmp_path, monkeypatch):
    save_archive(tmp_path / "a", "thing", 1, {}, {"zeros": np.zeros(3_000_000, np.uint8)})
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 2_000_000)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    with pytest.raises(InputError, match="unpacks to more than 2 MB"):
        load_archive(tmp_path / "a", "thing", 1)


def test_full_disk_keeps_old_file_and_leaves_no_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(tmp_path / "a", b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(ShowOnceError, match="No space left"):
        write_atomically(tmp_path / "a", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_kill_during_save_leaves_old_file_whole(tmp_path):
    write_atomically(tmp_path / "a", b"old")
    script = (
        "import sys; from showonce.storage import open_atomic\n"
        "with open_atomic(sys.argv[1]) as file: file.write(b'n' * 10**6); print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, tmp_path / "a"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as saving:
        assert saving.stdout.readline()
        saving.kill()
        saving.wait()
    assert (tmp_path / "a").read_bytes() == b"old"


def test_formulas_stay_text_and_numbers_stay_numbers():
    assert [escape_csv_cell(v) for v in ("=1+1", "@x", "-x", "nut", -1.5)] == ["'=1+1", "'@x", "'-x", "nut", -1.5]
