"""Refuse in a line what a strategy's hooks have wrongly returned."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from rcl.base.errors import UserError
from rcl.data.examples import Examples
from rcl.models.heads import HeadSpec
from rcl.strategies.base import Strategy
from rcl.strategies.stage import Stage


def head_of(strategy: Strategy, chosen: HeadSpec | None) -> HeadSpec:
    """`chosen` is the user's, which takes the place of the default head only."""
    own, name = strategy.head(), type(strategy).__name__
    if not isinstance(own, HeadSpec):
        raise UserError(
            f"{name}.head() returned {own!r}. Return a HeadSpec from rcl.models.heads, such as "
            "HeadSpec('cosine', temperature=0.1)."
        )
    if chosen and own != HeadSpec():
        raise UserError(f"{name} brings a head of its own. Leave head out.")
    return chosen or own


def checked_data(data: Any, source: str, task: int) -> Examples:
    if not isinstance(data, Examples):
        raise UserError(f"{source} returned a {type(data).__name__}. Return Examples, as it got.")
    if not len(data):
        raise UserError(f"Task {task + 1} gets no step, as {source} leaves it no image.")
    return data


def checked_stages(stages: Any) -> Sequence[Stage]:
    listed = [stages] if isinstance(stages, Stage) else list(stages or [])
    if not listed or not all(isinstance(stage, Stage) for stage in listed):
        raise UserError("task_stages must return a list of one or more Stage objects.")
    names = [stage.name for stage in listed]
    if not all(names[1:]) or len(set(names)) < len(names):
        raise UserError("Each stage after a task's first needs a name of its own, for the log.")
    return listed


def check_losses(losses: Any) -> None:
    is_named = isinstance(losses, Mapping) and losses
    if not is_named or not all(isinstance(x, Tensor) and x.numel() == 1 for x in losses.values()):
        raise UserError(
            "The losses must be a dict of one or more names, each with a tensor of one number, "
            'as in {"stream": self.criterion(logits, labels)}.'
        )
