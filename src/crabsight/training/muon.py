"""Muon (Jordan et al., 2024): momentum, with the update of each dense kernel made orthogonal.

PyTorch's own takes only matrices, and works in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_LEAST_SIDE = 32  # thinner kernels are depthwise, or read out, or read pixels
_UPDATE_RMS = 0.2  # that of AdamW, so that one learning rate serves both (Liu et al., 2025)


class Muon(torch.optim.AdamW):
    """AdamW takes the parameters that Muon does not suit."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None or min(len(kernel), kernel.numel() // len(kernel)) < _LEAST_SIDE:
                    continue
                if not (state := self.state[kernel]):
                    state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(kernel))
                momentum = state["exp_avg"].lerp_(kernel.grad, 1 - _MOMENTUM)
                update = orthogonalised(kernel.grad.lerp(momentum, _MOMENTUM).flatten(1))
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"] * _UPDATE_RMS * max(update.shape) ** 0.5)
                kernel.grad = None  # so that AdamW passes it by
        return super().step(closure)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With every singular value brought near 1, by five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
