import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from showonce.errors import InputError, ShowOnceError
from showonce.images import read_image, write_image
from showonce.nets.dcn import ComparisonNet
from showonce.nets.session import Session
from showonce.train.checkpoint import Checkpoint
from showonce.train.export import export_onnx
from showonce.train.loop import train
from showonce.train.optimiser import orthogonalise
from showonce.train.task import Schedule, split_scenes

SAMPLE = Path(__file__).parents[1] / "samples" / "checkpoint-v1.zip"
SCHEDULE = Schedule(pairs=960, batch=16, learning_rate=0.05, checks=4, validation_pairs=32)


class BrightnessTask:
    """A task that is learned in a moment: how much brighter one channel is than the other."""

    name, inputs, outputs = "toy", ("picture",), ("difference",)

    def __init__(self, stop_after=None):
        self.settings, self.stop_after = {"size": 4}, stop_after

    def network(self):
        layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 1)
        return nn.Sequential(*layers).to(memory_format=torch.channels_last)

    def batch(self, rng, size, unseen):
        images = rng.standard_normal((size, 2, 1, 1), np.float32) + np.zeros((4, 4), np.float32)
        return images, images[:, :1, 0, 0] - images[:, 1:, 0, 0]

    def score(self, network, batch):
        if network.training and self.stop_after is not None:
            self.stop_after -= 1
            if self.stop_after < 0:
                raise KeyboardInterrupt
        error = network(batch[0]) - batch[1]
        return error.square().mean(), {"error": error.abs().mean().item()}


@pytest.fixture(scope="module")
def complete_run(tmp_path_factory):
    return train(BrightnessTask(), tmp_path_factory.mktemp("run"), SCHEDULE, device="cpu")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for n in range(4):
        write_image(directory / f"{n}.png", rng.integers(0, 256, (30, 40, 3), np.uint8).repeat(5, 0).repeat(5, 1))
    return directory


def test_run_learns_and_exports_what_it_learned(complete_run):
    assert [row["pairs"] for row in complete_run.history] == [240, 480, 720, 960]
    assert complete_run.history[-1]["training loss"] < complete_run.history[0]["training loss"] / 2
    images, differences = BrightnessTask().batch(np.random.default_rng(5), 50, True)
    session = Session(complete_run.weights)
    assert np.abs(session.run({"picture": images})[0] - differences).mean() < 0.3
    assert session.metadata == {"network": "toy", "pairs": "960", "size": "4"}
    assert read_image(complete_run.curves).std() > 0


def test_interrupted_run_resumes_to_same_weights(complete_run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(BrightnessTask(stop_after=37), tmp_path, SCHEDULE, device="cpu")
    resumed = train(BrightnessTask(stop_after=30), tmp_path, SCHEDULE, resume=True, device="cpu")
    assert resumed.history == complete_run.history
    assert resumed.weights.read_bytes() == complete_run.weights.read_bytes()


def test_workers_make_same_batches(complete_run, tmp_path):
    assert train(BrightnessTask(), tmp_path, SCHEDULE, device="cpu", workers=1).history == complete_run.history


def test_first_checkpoint_format_still_resumes(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "checkpoint.zip")
    history = train(BrightnessTask(stop_after=30), tmp_path, SCHEDULE, resume=True, device="cpu").history
    assert history[:2] == Checkpoint.load(SAMPLE).history
    assert history[-1]["unseen error"] < 0.3


def test_run_is_neither_overwritten_nor_resumed_with_other_settings(complete_run):
    out = complete_run.weights.parent
    before = (out / "checkpoint.zip").read_bytes()
    with pytest.raises(InputError, match="--resume"):
        train(BrightnessTask(), out, SCHEDULE)
    with pytest.raises(InputError, match="pairs 960, not 2000"):
        train(BrightnessTask(), out, Schedule(pairs=2000), resume=True)
    assert (out / "checkpoint.zip").read_bytes() == before


def test_damaged_checkpoint_is_reported(tmp_path):
    (tmp_path / "checkpoint.zip").write_bytes(SAMPLE.read_bytes()[:900])
    with pytest.raises(InputError, match=r"checkpoint\.zip.*damaged"):
        train(BrightnessTask(), tmp_path, SCHEDULE, resume=True)


def test_divergence_stops_run(tmp_path):
    class Diverging(BrightnessTask):
        def score(self, network, batch):
            return super().score(network, batch)[0] * float("inf"), {}

    with pytest.raises(ShowOnceError, match="diverged"):
        train(Diverging(), tmp_path, SCHEDULE)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_export_that_differs_from_torch_is_not_written(tmp_path):
    class BakesInItsInput(nn.Module):
        def forward(self, image):
            return image + float(image.sum())

    with pytest.raises(ShowOnceError, match="does not give torch's outputs"):
        export_onnx(BrightnessTask(), BakesInItsInput(), tmp_path / "toy.onnx", 0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count", [4, 13, 315])
def test_unseen_scenes_are_never_trained_on(count):
    training, unseen = split_scenes(range(count))
    assert sorted(training + unseen) == list(range(count))
    assert 2 <= len(unseen) <= len(training)


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalise_keeps_singular_vectors_and_equalises_values(shape):
    matrix = np.random.default_rng(0).standard_normal(shape, np.float32) * np.geomspace(1, 20, shape[1], dtype="f4")
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    assert np.allclose(left.T @ orthogonalise(torch.from_numpy(matrix)).numpy() @ right.T, np.eye(8), atol=0.35)


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--batch", "1"], "batch must hold"), (["--pairs", "0"], "at least 1"), (["--device", "tpu"], "cpu or cuda")],
)
def test_bad_options_are_reported(cli, images, tmp_path, options, message):
    code, _, errors = cli("train", "dcn", images, "--out", tmp_path, *options)
    assert code == 2 and message in errors


def test_too_few_images_are_reported(cli, tmp_path):
    code, _, errors = cli("train", "dcn", tmp_path)
    assert code == 2 and "at least 4 images" in errors


def test_two_processes_under_torchrun_train_one_network(cli, images, tmp_path):
    options = ["--batch", "4", "--checks", "1", "--validation-pairs", "4", "--device", "cpu", "--trunk", "plain11"]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    loopback = {"linux": {"GLOO_SOCKET_IFNAME": "lo"}, "darwin": {"GLOO_SOCKET_IFNAME": "lo0"}}.get(sys.platform, {})
    command = ["-m", "showonce", "train", "dcn", images, "--out", tmp_path / "two", "--pairs", "8", *options]
    run = subprocess.run(
        [sys.executable, *torchrun, *command], env=os.environ | loopback, capture_output=True, text=True, timeout=600
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("weights:") == 1
    views = np.zeros((3, 64, 64, 3), np.float32)
    assert ComparisonNet((tmp_path / "two" / "dcn.onnx").read_bytes()).compare(views, views).moves.shape == (3, 3)

    # Each run takes one step, and the leader's batch is the same in both: only the second process can differ.
    assert cli("train", "dcn", images, "--out", tmp_path / "one", "--pairs", "4", *options)[0] == 0
    one, two = (Checkpoint.load(tmp_path / name / "checkpoint.zip") for name in ("one", "two"))
    assert (one.history[0]["pairs"], two.history[0]["pairs"]) == (4, 8)
    assert one.history[0]["training loss"] == pytest.approx(two.history[0]["training loss"], rel=1e-4)
    gradients = [run.arrays["optimiser1/0/velocity"].ravel() for run in (one, two)]
    assert 0.1 < np.corrcoef(gradients)[0, 1] < 0.98
