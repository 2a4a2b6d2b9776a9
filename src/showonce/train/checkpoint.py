"""A run's state in one archive, from which it resumes exactly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from showonce.errors import InputError
from showonce.geometry import Array
from showonce.storage import load_archive, map_read_errors, save_archive

History = list[dict[str, float]]
_KIND, _VERSION = "checkpoint", 1


@dataclass(frozen=True)
class Checkpoint:
    """`run_config` holds the run's settings; `history` has a row of metrics for each validation so far."""

    run_config: Mapping[str, Any]
    history: History
    arrays: Mapping[str, Array]

    @classmethod
    def from_state(
        cls, run_config: Mapping[str, Any], history: History, network: nn.Module, optimisers: Sequence[Optimizer]
    ) -> Checkpoint:
        tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
        for n, optimiser in enumerate(optimisers):
            for parameter, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{n}/{parameter}/{name}": tensor for name, tensor in state.items()}
        return cls(run_config, history, {name: tensor.cpu().numpy() for name, tensor in tensors.items()})

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        manifest, arrays = load_archive(path, _KIND, _VERSION)
        with map_read_errors(path, _KIND):
            return cls(dict(manifest["recipe"]), list(manifest["history"]), arrays)

    def save(self, path: Path) -> None:
        save_archive(path, _KIND, _VERSION, {"recipe": self.run_config, "history": self.history}, self.arrays)

    def check_run_config(self, run_config: Mapping[str, Any]) -> None:
        changes = [
            f"{k} {self.run_config.get(k)}, not {v}" for k, v in run_config.items() if self.run_config.get(k) != v
        ]
        if changes:
            raise InputError(f"the run to resume has {'; '.join(changes)}. Repeat its settings, or use another --out")

    def restore(self, network: nn.Module, optimisers: Sequence[Optimizer] = ()) -> None:
        network.load_state_dict(self._select_tensors("network/"))
        for n, optimiser in enumerate(optimisers):
            parameters = optimiser.param_groups[0]["params"]
            state: dict[int, dict[str, torch.Tensor]] = {}
            for key, tensor in self._select_tensors(f"optimiser{n}/").items():
                parameter_index, name = key.split("/")
                parameter = parameters[int(parameter_index)]
                # Fused optimisers need their state laid out in memory as the parameter is.
                state_tensor = torch.empty_like(parameter).copy_(tensor) if tensor.shape == parameter.shape else tensor
                state.setdefault(int(parameter_index), {})[name] = state_tensor
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})

    def _select_tensors(self, prefix: str) -> dict[str, torch.Tensor]:
        return {k.removeprefix(prefix): torch.tensor(v) for k, v in self.arrays.items() if k.startswith(prefix)}
