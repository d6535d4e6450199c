"""The optimiser and the learning rate's schedule, which starts anew with each stage."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, optim

from rcl.base.errors import UserError
from rcl.base.rules import check_range
from rcl.base.settings import TrainingSettings
from rcl.training.optim.muon import Muon

# The LR factor at a given share of the task's steps.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
}


def scheduled_lr_factor(settings: TrainingSettings, step: int, per_epoch: int) -> float:
    """The LR factor at a stage's step. `plateau` has a further one."""
    schedule, share = settings.schedule, 1.0
    if callable(schedule):
        share = schedule(step / per_epoch, settings.epochs)
        check_range("The schedule's share of lr", share, at_least=0)
    elif schedule == "step":
        passed = sum(step // per_epoch >= milestone for milestone in settings.milestones)
        share = settings.milestone_factor**passed
    elif schedule in SCHEDULES:
        share = SCHEDULES[schedule](step / (settings.epochs * per_epoch))
    warmup_steps = settings.warmup_epochs * per_epoch
    return share * (step + 1) / warmup_steps if step + 1 < warmup_steps else share


def build_optimizer(
    parameters: Sequence[Any], settings: TrainingSettings, matrices: Iterable[Tensor] = ()
) -> optim.Optimizer:
    """Fused, with learning rates and counters in tensors, which a CUDA graph does not freeze.

    `parameters` may be groups. Muon orthogonalises the steps of `matrices`.
    """
    is_grouped = isinstance(parameters[0], dict)
    groups: list[Any] = list(parameters) if is_grouped else [{"params": parameters}]
    device = groups[0]["params"][0].device
    groups = [group | {"initial_lr": float(group.get("lr", settings.lr))} for group in groups]
    for group in groups:
        group["lr"] = torch.tensor(group["initial_lr"], device=device)
    shared: dict[str, Any] = {"weight_decay": settings.weight_decay, "fused": True}
    if settings.optimizer == "sgd":
        optimizer = optim.SGD(groups, settings.lr, settings.momentum, **shared)
        start_momenta(optimizer)
        return optimizer
    if any("momentum" in group for group in groups):
        raise UserError(f"A group has a momentum, and optimizer={settings.optimizer} takes none.")
    shared["capturable"] = device.type == "cuda"
    if settings.optimizer == "muon":
        muon = Muon(groups, settings.lr, **shared)
        muon.matrices = set(matrices)
        return muon
    return {"adam": optim.Adam, "adamw": optim.AdamW}[settings.optimizer](
        groups, settings.lr, **shared
    )


def start_momenta(optimizer: optim.Optimizer) -> None:
    """Fused SGD fails on a parameter whose first gradient comes later than the others'."""
    for group in optimizer.param_groups:
        for parameter in group["params"] if group.get("momentum") else []:
            optimizer.state[parameter].setdefault("momentum_buffer", torch.zeros_like(parameter))


def restore_optimizer(optimizer: optim.Optimizer, saved: dict[str, Any]) -> None:
    """Load the moments alone: the saved LR is on the CPU, and other settings go by device."""
    optimizer.load_state_dict(optimizer.state_dict() | {"state": saved["state"]})
    start_momenta(optimizer)


def moments_for(names: list[str], saved: dict[str, Any]) -> dict[str, Any]:
    """An earlier task's moments, for those of its parameters that this task trains too."""
    earlier = saved["names"] or names
    by_name = {earlier[index]: part for index, part in saved["state"].items()}
    return {"state": {i: by_name[name] for i, name in enumerate(names) if name in by_name}}


def descend(optimizer: optim.Optimizer, gradient: Sequence[Tensor | None]) -> None:
    """A parameter whose part is None stays as it is, and so does all outside a group's `rows`."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for parameter, part in zip(parameters, gradient, strict=True):
        # A fused kernel pairs elements by their place in memory.
        if part is not None and part.stride() != parameter.stride():
            part = torch.empty_like(parameter).copy_(part)
        parameter.grad = part
    held = [
        (parameter.detach(), parameter.detach().clone(), group["rows"])
        for group in optimizer.param_groups
        if "rows" in group
        for parameter in group["params"]
    ]
    optimizer.step()
    optimizer.zero_grad()
    # Put back, since weight decay would move the other rows even without a gradient.
    for after, before, rows in held:
        after.copy_(torch.where(rows.view(-1, *[1] * (after.dim() - 1)), after, before))
