"""The optimiser and the rate's schedule. Both start anew with each task."""

import math
from collections.abc import Callable

from torch import nn, optim

from rcl.settings import TrainingSettings

# The share of the rate at a given share of the task's steps.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
}


def build_optimizer(parameters: list[nn.Parameter], settings: TrainingSettings) -> optim.Optimizer:
    lr, decay = settings.lr, settings.weight_decay
    if settings.optimizer == "sgd":
        return optim.SGD(parameters, lr, settings.momentum, weight_decay=decay, foreach=True)
    adam = optim.AdamW if settings.optimizer == "adamw" else optim.Adam
    return adam(parameters, lr, weight_decay=decay, foreach=True)
