"""A stretch of a task's training, with data, parameters and settings of its own."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from rcl.base.errors import UserError
from rcl.base.rules import check_choice
from rcl.base.settings import TRAINING_KEYS
from rcl.data.examples import Batch, Examples
from rcl.data.samplers import Sampler

Parameters = Iterable[nn.Parameter] | Iterable[Mapping[str, Any]]  # or groups, as torch takes them


@dataclass(frozen=True)
class Stage:
    """Whatever is left out is as the strategy and the run's settings have it."""

    name: str = ""  # for the log. Only a task's first stage may have none
    data: Callable[[Examples], Examples] | None = None  # from the task's training data
    sampler: Sampler | None = None
    parameters: Callable[[], Parameters] | None = None
    # In place of the strategy's `step` and `after_step`, so nothing is offered to the buffer.
    losses: Callable[[Batch], dict[str, Tensor]] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    eval_mode: bool = False  # BatchNorm keeps its statistics, and dropout is off
    start: Callable[[], None] | None = None  # runs once, and not again on a resume
    end: Callable[[], None] | None = None
    takes_steps: bool = True  # False: for a task that is learned in the hooks alone

    def __post_init__(self) -> None:
        for key in self.settings:
            check_choice("A stage's setting", key, TRAINING_KEYS)
        for key in ("data", "sampler", "parameters", "losses", "start", "end"):
            if (given := getattr(self, key)) is not None and not callable(given):
                raise UserError(
                    f"Stage({key}=...) got a {type(given).__name__}. Give a function, which is "
                    "called when its time has come."
                )
