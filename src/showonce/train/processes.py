"""The process group: one process, or many under `torchrun`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import distributed, nn

from showonce.errors import InputError

Value = TypeVar("Value")


@dataclass(frozen=True)
class ProcessGroup:
    """This process's `rank` among `count`. Only the leader reads and writes the run's files."""

    rank: int
    count: int
    device: torch.device

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: Value) -> Value:
        """Return the leader's `value` in every process, so that the machines need no shared disk."""
        objects = [value]
        if self.count > 1:
            distributed.broadcast_object_list(objects)
        return objects[0]

    def average_gradients(self, network: nn.Module) -> None:
        """One exchange a step. Our networks are too small to gain from overlapping it with the backward pass."""
        if self.count == 1:
            return
        gradients = [p.grad for p in network.parameters() if p.grad is not None]
        total = torch.cat([gradient.flatten() for gradient in gradients])
        distributed.all_reduce(total)
        for gradient, summed in zip(gradients, torch.split(total, [g.numel() for g in gradients]), strict=True):
            gradient.copy_(summed.view(gradient.shape) / self.count)


@contextmanager
def join_processes(device: str | None) -> Iterator[ProcessGroup]:
    """Join the others that `torchrun` started, if any. `device=None` is CUDA when present."""
    if device not in (None, "cpu", "cuda"):
        raise InputError(f"training runs on the device cpu or cuda, not {device!r}")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("torch finds no CUDA device; install a CUDA build of torch, or use the device cpu")
    torch_device = torch.device("cpu")
    if device != "cpu" and torch.cuda.is_available():
        torch_device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(torch_device)
    rank, count = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if count > 1:
        distributed.init_process_group(
            "nccl" if torch_device.type == "cuda" and distributed.is_nccl_available() else "gloo"
        )
    # The momentum of an idle kernel decays into denormal numbers, which a CPU multiplies very slowly.
    torch.set_flush_denormal(True)
    try:
        yield ProcessGroup(rank, count, torch_device)
    finally:
        torch.set_flush_denormal(False)
        if count > 1:
            distributed.destroy_process_group()
