"""Muon (Jordan et al., 2024) for kernels and matrices. torch's own takes only matrices, in bf16."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, optim

KERNEL_RATE = 7.0  # a kernel moves by this many times `lr` of its own norm
MATRIX_RMS = 0.2  # of a matrix's step over `lr`: about Adam's (Liu et al., 2025)
MOMENTUM = 0.9
QUINTIC = (3.4445, -4.775, 2.0315)  # Jordan's: it draws singular values to about 1 in few rounds
ROUNDS = 4
TINY = 1e-12


class Muon(optim.Adam):
    """Kernels and `matrices` take orthogonalised steps. All other weights take Adam's.

    A kernel keeps its norm. A matrix does not, as it may be pretrained or start from zeros.
    Each operation covers many weights, as a GPU would otherwise wait for its launches.
    """

    matrices: Collection[Tensor] = frozenset()  # to be set after construction

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            moving = [weight for weight in group["params"] if weight.grad is not None]
            kernels = [weight for weight in moving if weight.dim() == 4]
            matrices = [weight for weight in moving if weight in self.matrices]
            if kernels:
                turn(kernels, self._directions(kernels), KERNEL_RATE * group["lr"])
            if matrices:
                shift(matrices, self._directions(matrices), group["lr"], group["weight_decay"])
            for weight in kernels + matrices:
                weight.grad = None
        return super().step(closure)

    def _directions(self, weights: list[Any]) -> list[Tensor]:
        """Nesterov's momentum of each weight, orthogonalised."""
        for weight in weights:
            if "momentum" not in self.state[weight]:  # Adam loads no state without a step count
                fresh = {"step": weight.new_zeros(()), "momentum": torch.zeros_like(weight)}
                self.state[weight] = fresh
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_mul_(momenta, MOMENTUM)
        torch._foreach_add_(momenta, gradients)
        ahead = torch._foreach_add(gradients, momenta, alpha=MOMENTUM)
        stored = [part.movedim(1, -1) for part in ahead]  # as channels-last stores it
        directions = all_orthogonalised([part.flatten(1) for part in stored])
        return [
            direction.reshape(part.shape).movedim(-1, 1)
            for direction, part in zip(directions, stored, strict=True)
        ]


def shift(matrices: list[Tensor], directions: list[Tensor], lr: Tensor, decay: float) -> None:
    """Move each matrix against its direction, with decoupled weight decay."""
    torch._foreach_mul_(directions, [MATRIX_RMS * max(matrix.shape) ** 0.5 for matrix in matrices])
    if decay:
        torch._foreach_add_(directions, matrices, alpha=decay)
    torch._foreach_addcmul_(matrices, directions, [torch.as_tensor(lr)] * len(matrices), value=-1)


def turn(kernels: list[Tensor], directions: list[Tensor], share: Tensor) -> None:
    """Move each kernel against its direction by a share of its norm, and restore that norm."""
    before = norms(kernels)
    lengths = share * before / norms(directions).clamp_min(TINY)
    torch._foreach_addcmul_(kernels, directions, lengths.unbind(), value=-1)
    torch._foreach_mul_(kernels, (before / norms(kernels).clamp_min(TINY)).unbind())


def norms(tensors: list[Tensor]) -> Tensor:
    return torch.stack(torch._foreach_norm(tensors))


def all_orthogonalised(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Newton-Schulz rounds, made on the small Gram matrices, those of one size in one batch."""
    wide = [matrix.T if is_tall(matrix) else matrix for matrix in matrices]
    wide = list(torch._foreach_div(wide, norms(wide).clamp_min(TINY).unbind()))
    by_height = defaultdict(list)
    for index, matrix in enumerate(wide):
        by_height[len(matrix)].append(index)
    for height, members in by_height.items():
        grams = wide[0].new_empty(len(members), height, height)
        for index, gram in zip(members, grams, strict=True):
            torch.mm(wide[index], wide[index].T, out=gram)
        for index, factor in zip(members, newton_schulz_factors(grams), strict=True):
            wide[index] = factor @ wide[index]
    return [done.T if is_tall(given) else done for done, given in zip(wide, matrices, strict=True)]


def is_tall(matrix: Tensor) -> bool:
    return matrix.shape[0] > matrix.shape[1]


def newton_schulz_factors(grams: Tensor) -> Tensor:
    """From a batch of M M', the products of all rounds' factors, which orthogonalise each M."""
    factors = []
    for left in reversed(range(ROUNDS)):
        factor = torch.baddbmm(grams, grams, grams, beta=QUINTIC[1], alpha=QUINTIC[2])
        factor.diagonal(dim1=1, dim2=2).add_(QUINTIC[0])
        factors.append(factor)
        if left:
            grams = factor @ grams @ factor
    product = factors.pop()
    for factor in reversed(factors):
        product = factor @ product
    return product
