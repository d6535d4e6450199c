"""The optimiser and the rate's schedule. The schedule starts anew with each task."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn, optim

from rcl.base.settings import TrainingSettings
from rcl.training.muon import Muon

# The share of the rate at a given share of the task's steps.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
}


def build_optimizer(parameters: list[nn.Parameter], settings: TrainingSettings) -> optim.Optimizer:
    """Fused, with its rate and its counters in tensors, which a CUDA graph does not freeze."""
    device = parameters[0].device
    lr, decay = torch.tensor(float(settings.lr), device=device), settings.weight_decay
    if settings.optimizer == "sgd":
        return optim.SGD(parameters, lr, settings.momentum, weight_decay=decay, fused=True)
    adam = {"adam": optim.Adam, "adamw": optim.AdamW, "muon": Muon}[settings.optimizer]
    return adam(parameters, lr, weight_decay=decay, fused=True, capturable=device.type == "cuda")


def restore_optimizer(optimizer: optim.Optimizer, saved: dict[str, Any]) -> None:
    """Load the moments alone: the saved rate is on the CPU, and other settings go by device."""
    optimizer.load_state_dict(optimizer.state_dict() | {"state": saved["state"]})


def descend(optimizer: optim.Optimizer, gradient: list[Tensor]) -> None:
    for parameter, part in zip(optimizer.param_groups[0]["params"], gradient, strict=True):
        # A fused kernel pairs elements by their place in memory.
        alike = part.stride() == parameter.stride()
        parameter.grad = part if alike else torch.empty_like(parameter).copy_(part)
    optimizer.step()
    optimizer.zero_grad()
