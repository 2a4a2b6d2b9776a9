"""The training loop that every network shares: progress, validation, checkpoints, resume and export."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset

from showonce.errors import InputError, ShowOnceError
from showonce.storage import map_read_errors
from showonce.train.checkpoint import Checkpoint, History
from showonce.train.curves import plot_curves
from showonce.train.export import export_onnx
from showonce.train.optimiser import create_optimisers
from showonce.train.processes import ProcessGroup, join_processes
from showonce.train.task import Schedule, Task

CHECKPOINT, CURVES = "checkpoint.zip", "curves.png"
_MAX_GRADIENT_NORM = 10.0


@dataclass(frozen=True)
class TrainingResult:
    """What a run wrote. `export_error` is the largest difference between the ONNX file's outputs and torch's."""

    weights: Path
    curves: Path
    history: History
    export_error: float


def train(
    task: Task,
    out: Path,
    schedule: Schedule,
    *,
    resume: bool = False,
    device: str | None = None,
    workers: int | None = None,
) -> TrainingResult | None:
    """Train into the directory `out`. Under `torchrun`, every process but the leader returns None.

    `workers` processes make the batches: by default none beside a CPU, and several to keep a GPU fed.
    """
    run_config = {"network": task.name, **task.settings, **asdict(schedule)}
    with join_processes(device) as processes:
        torch.manual_seed(schedule.seed)
        network = task.network().to(processes.device)
        optimisers = create_optimisers(network, schedule.learning_rate)
        history: History = []
        if checkpoint := _load_resume_checkpoint(out, run_config, resume, processes):
            with map_read_errors(out / CHECKPOINT, "checkpoint"):
                checkpoint.restore(network, optimisers)
            history = checkpoint.history
        stride = schedule.batch * processes.count
        steps = range(int(history[-1]["pairs"]) if history else 0, schedule.pairs, stride)
        batches = _create_loader(_BatchDataset(task, schedule, processes.rank), steps, processes, workers)
        means = _RunningMeans()
        with _create_progress(processes) as progress:
            bar = progress.add_task(f"{task.name} pairs", total=schedule.pairs, completed=steps.start)
            for seen, batch in zip(steps, batches, strict=True):
                means.add(_run_step(task, network, optimisers, batch, schedule.get_learning_rate(seen), processes))
                progress.advance(bar, stride)
                checks_before, checks = (n * schedule.checks // schedule.pairs for n in (seen, seen + stride))
                if processes.is_leader and checks > checks_before:
                    unseen = _validate(task, network, schedule, processes.device)
                    history.append({"pairs": seen + stride, **means.pop_means("training"), **unseen})
                    Checkpoint.from_state(run_config, history, network, optimisers).save(out / CHECKPOINT)
                    metrics = ", ".join(f"{name} {value:.4g}" for name, value in unseen.items())
                    progress.console.print(f"{seen + stride:,} pairs; unseen: {metrics.replace('unseen ', '')}")
    if not processes.is_leader:
        return None
    weights, export_error = export_onnx(task, network, out, int(history[-1]["pairs"]))
    plot_curves(history, out / CURVES)
    return TrainingResult(weights, out / CURVES, history, export_error)


def _load_resume_checkpoint(
    out: Path, run_config: Mapping[str, Any], resume: bool, processes: ProcessGroup
) -> Checkpoint | None:
    checkpoint = None
    if processes.is_leader:
        out.mkdir(parents=True, exist_ok=True)
        if (out / CHECKPOINT).exists():
            if not resume:
                raise InputError(f"{out} already holds a run; add --resume to continue it, or use another --out")
            checkpoint = Checkpoint.load(out / CHECKPOINT)
            checkpoint.check_run_config(run_config)
    return processes.broadcast(checkpoint)


def _run_step(
    task: Task,
    network: nn.Module,
    optimisers: Sequence[Optimizer],
    batch: Sequence[Tensor],
    rate: float,
    processes: ProcessGroup,
) -> Mapping[str, float]:
    network.zero_grad()
    loss, metrics = task.score(network, [tensor.to(processes.device) for tensor in batch])
    torch.autograd.backward(loss)
    processes.average_gradients(network)
    if not nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM).isfinite():
        raise ShowOnceError("training diverged: the gradient is not finite. Start again with a lower learning rate")
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    return {"loss": loss.item(), **metrics}


@torch.no_grad()
def _validate(task: Task, network: nn.Module, schedule: Schedule, device: torch.device) -> dict[str, float]:
    """Score the same pairs at every check, so that sampling noise does not affect the curve."""
    rng, means = np.random.default_rng(0), _RunningMeans()
    network.eval()
    for _ in range(math.ceil(schedule.validation_pairs / schedule.batch)):
        batch = [torch.from_numpy(array).to(device) for array in task.batch(rng, schedule.batch, True)]
        loss, metrics = task.score(network, batch)
        means.add({"loss": loss.item(), **metrics})
    network.train()
    return means.pop_means("unseen")


class _BatchDataset(Dataset[Sequence[Tensor]]):
    """A batch depends only on the seed, the process and the pairs before it: resuming needs no generator's state."""

    def __init__(self, task: Task, schedule: Schedule, rank: int) -> None:
        self._task, self._schedule, self._rank = task, schedule, rank

    def __getitem__(self, seen: int) -> Sequence[Tensor]:
        rng = np.random.default_rng([self._schedule.seed, self._rank, seen, 1])
        return [torch.from_numpy(array) for array in self._task.batch(rng, self._schedule.batch, False)]


def _create_loader(
    batches: _BatchDataset, steps: range, processes: ProcessGroup, workers: int | None
) -> Iterable[Sequence[Tensor]]:
    if workers is None:
        cores_per_process = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        workers = min(cores_per_process - 1, 12) if processes.device.type == "cuda" else 0
    return DataLoader(batches, batch_size=None, sampler=steps, num_workers=max(workers, 0))


def _create_progress(processes: ProcessGroup) -> Progress:
    console = Console(stderr=True, quiet=not processes.is_leader, highlight=False, markup=False, soft_wrap=True)
    return Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, refresh_per_second=1)


class _RunningMeans:
    def __init__(self) -> None:
        self._values: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            if math.isfinite(value):
                self._values[name].append(value)

    def pop_means(self, scenes: str) -> dict[str, float]:
        """Return the means since the last call, with `scenes` as each name's prefix."""
        means = {f"{scenes} {name}": float(np.mean(values)) for name, values in self._values.items()}
        self._values.clear()
        return means
