"""Muon (Jordan et al., 2024): momentum whose step is made orthogonal, layer by layer.

torch's own Muon takes no convolutions and works in bfloat16, which most CPUs only emulate.
"""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1 by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


class Muon(torch.optim.Optimizer):
    """For convolution kernels. Steps are sized like AdamW's, so that one learning rate serves both."""

    def __init__(self, kernels: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None:
                    continue
                velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel))
                velocity.lerp_(kernel.grad, 1 - _MOMENTUM)
                direction = orthogonalise(kernel.grad.lerp(velocity, _MOMENTUM).flatten(1))
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                size = 0.2 * max(direction.shape) ** 0.5
                kernel.add_(direction.reshape(kernel.shape), alpha=-group["lr"] * size)


def create_optimisers(network: nn.Module, learning_rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the convolution kernels, which then need about a third fewer pairs, and AdamW for the rest."""
    kernels = [parameter for parameter in network.parameters() if parameter.ndim == 4]
    others = [parameter for parameter in network.parameters() if parameter.ndim != 4]
    adam = torch.optim.AdamW(others, learning_rate, weight_decay=0.01, fused=True)
    return [adam, Muon(kernels, learning_rate, weight_decay=0.03)] if kernels else [adam]
