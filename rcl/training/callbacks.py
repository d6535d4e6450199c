"""The user's Lightning callbacks and loggers: which can work here, and their saved state."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning import Callback
from lightning.pytorch import callbacks as stock
from lightning.pytorch.loggers import Logger

from rcl.base.errors import UserError
from rcl.base.state import unsavable_type

# A strategy takes its own gradients and steps, so Lightning never calls these.
UNCALLED_HOOKS = (
    *("on_before_backward", "on_after_backward"),
    *("on_before_optimizer_step", "on_before_zero_grad"),
)
# These change the optimiser, the data or the module, all of which the strategy owns.
UNSUPPORTED = (
    *("BaseFinetuning", "BatchSizeFinder", "GradientAccumulationScheduler", "LearningRateFinder"),
    *("ModelPruning", "StochasticWeightAveraging", "WeightAveraging"),
)


class TrainerExtras:
    """What each stage's Trainer gets. `folder` is its default root."""

    def __init__(
        self,
        callbacks: Sequence[Callback] = (),
        loggers: Sequence[Logger] = (),
        folder: Path | None = None,
    ) -> None:
        self.callbacks, self.loggers, self.folder = list(callbacks), list(loggers), folder
        for callback in self.callbacks:
            check_callback(callback)
        self._fresh = copy.deepcopy(self.state_dict())

    def state_dict(self) -> list[dict[str, Any]]:
        states = [callback.state_dict() for callback in self.callbacks]
        for callback, state in zip(self.callbacks, states, strict=True):
            if kind := unsavable_type(state):
                raise UserError(
                    f"The state_dict of {type(callback).__name__} holds a {kind}, which a "
                    "checkpoint cannot restore. Keep tensors and plain data in it."
                )
        return states

    def load_state_dict(self, states: Sequence[dict[str, Any]]) -> None:
        for callback, state in zip(self.callbacks, states, strict=True):
            if state:
                callback.load_state_dict(state)

    def begin_stage(self) -> None:
        """A new stage's loss has nothing to do with the last one's best."""
        for callback, state in zip(self.callbacks, self._fresh, strict=True):
            if isinstance(callback, stock.EarlyStopping):
                callback.load_state_dict(copy.deepcopy(state))

    @contextmanager
    def loggers_kept_open(self) -> Iterator[None]:
        """A Trainer would close them after each stage, and they serve the whole run."""
        for logger in self.loggers:
            vars(logger)["finalize"] = lambda status: None
        try:
            yield
        finally:
            for logger in self.loggers:
                del vars(logger)["finalize"]

    def trainer_options(self) -> dict[str, Any]:
        if not self.callbacks:
            return {"barebones": True}

        def has(kind: type[Callback]) -> bool:
            return any(isinstance(callback, kind) for callback in self.callbacks)

        return {
            "logger": self.loggers or False,
            "default_root_dir": self.folder,
            "enable_checkpointing": has(stock.Checkpoint),
            "enable_progress_bar": has(stock.ProgressBar),
            "enable_model_summary": has(stock.ModelSummary),
        }


def check_callback(callback: Any) -> None:
    kind = type(callback)
    if not isinstance(callback, Callback):
        raise UserError(f"{kind.__name__} is no callback. Subclass lightning.Callback.")
    if any(base.__name__ in UNSUPPORTED for base in kind.__mro__):
        raise UserError(
            f"{kind.__name__} is not supported, as the strategy owns the network, the data and "
            "the optimiser. Do its work in a strategy's hooks."
        )
    for hook in UNCALLED_HOOKS:
        if getattr(kind, hook) is not getattr(Callback, hook) and kind is not stock.LambdaCallback:
            raise UserError(
                f"{kind.__name__}.{hook} would never be called, as the strategy takes its own "
                "steps. Override the strategy's step instead."
            )
