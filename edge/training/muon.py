"""Muon: momentum whose update is made orthogonal, which needs fewer samples than Adam.

PyTorch's own takes only matrices, and always works in bfloat16, which is slow on most CPUs.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from edge.training.device import enable_mixed_precision


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Apply Newton-Schulz iterations, which bring every singular value to about one."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: Iterable[Tensor], decay: float = 0.05) -> None:
        super().__init__(kernels, {"lr": 0.0, "decay": decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if not self.state[kernel]:
                    self.state[kernel]["momentum"] = torch.zeros_like(kernel)
                momentum = self.state[kernel]["momentum"]
                momentum.lerp_(kernel.grad, 0.07)
                matrix = kernel.grad.lerp(momentum, 0.93).flatten(1)
                # Scaled to the size of Adam's steps, so that one learning rate serves both.
                size = 0.2 * max(matrix.shape) ** 0.5
                kernel.mul_(1 - group["lr"] * group["decay"])
                with enable_mixed_precision(kernel.device):
                    update = _orthogonalize(matrix)
                kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"] * size)
