"""Finders and references in other processes, as on other machines."""

import numpy as np
import pytest
from distributed import Client, LocalCluster

import showonce
from showonce.demo import write_samples


def collect_poses(frames):
    return np.array(
        [(index, *pose) for index, found in enumerate(frames) for pose in sorted((m.x, m.y, m.angle) for m in found)]
    )


def test_dask_cluster_gives_local_results(tmp_path):
    write_samples(tmp_path)
    finder = showonce.Finder(showonce.teach(tmp_path / "teach.png", (182, 167, 276, 146)), threads=1)
    reference = showonce.Reference(tmp_path / "frame.png", threads=1)
    frames = [tmp_path / "frame.png", tmp_path / "moved.png", tmp_path / "teach.png"]
    matches, motion = [finder.find(frame) for frame in frames], reference.measure(frames[1])
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        remote_finder, remote_reference = client.scatter([finder, reference], broadcast=True)
        remote_matches = client.gather([client.submit(showonce.Finder.find, remote_finder, frame) for frame in frames])
        remote_motion = client.submit(showonce.Reference.measure, remote_reference, frames[1]).result()
    # Kernels just compiled and kernels loaded from the cache add up in another order.
    assert collect_poses(remote_matches) == pytest.approx(collect_poses(matches), abs=1e-4)
    assert remote_motion.dx == pytest.approx(motion.dx, abs=1e-4) and len(matches[0]) == 3
