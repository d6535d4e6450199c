"""Muon (Jordan et al., 2024) for convolution kernels. torch's own takes only matrices, in bf16."""

from typing import Any

import torch
from torch import Tensor, optim

KERNEL_RATE = 7.0  # a kernel moves by this many times `lr` of its own norm
MOMENTUM = 0.9
QUINTIC = (3.4445, -4.775, 2.0315)  # Jordan's: it draws singular values to about 1 in few rounds
ROUNDS = 4
TINY = 1e-12


class Muon(optim.Adam):
    """Kernels take orthogonalised steps and keep their norm. All other weights take Adam's."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.dim() == 4 and kernel.grad is not None:
                    self._turn(kernel, KERNEL_RATE * group["lr"])
                    kernel.grad = None
        return super().step(closure)

    def _turn(self, kernel: Tensor, share: Tensor) -> None:
        state, gradient = self.state[kernel], kernel.grad
        assert gradient is not None
        if not state:  # Adam loads no state that lacks a step count
            state.update(step=kernel.new_zeros(()), momentum=torch.zeros_like(kernel))
        momentum = state["momentum"].mul_(MOMENTUM).add_(gradient)
        ahead = gradient.add(momentum, alpha=MOMENTUM).movedim(1, 3)  # as channels-last stores it
        direction = orthogonalised(ahead.flatten(1)).reshape(ahead.shape).movedim(3, 1)
        norm = kernel.norm()
        kernel.addcmul_(direction, share * norm / direction.norm().clamp_min(TINY), value=-1)
        kernel.mul_(norm / kernel.norm().clamp_min(TINY))


def orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz rounds, made on the small Gram matrix, as a kernel is much wider than tall."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp_min(TINY)
    gram, factors = matrix @ matrix.T, []
    for left in reversed(range(ROUNDS)):
        factor = torch.addmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
        factor.diagonal().add_(QUINTIC[0])
        factors.append(factor)
        if left:
            gram = factor @ gram @ factor
    return torch.linalg.multi_dot([*factors, matrix])
