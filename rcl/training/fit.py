"""One quiet Lightning fit over a stage's remaining steps."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException  # type: ignore[attr-defined]
from torch import Tensor

from rcl.base.errors import UserError, first_line
from rcl.training.callbacks import TrainerExtras
from rcl.training.device.generators import generator_states, restore_generators
from rcl.training.learner import Learner


class Stop(Exception):
    """Leaves a fit at once, so that no callback takes part of an epoch for a whole one."""


class Epochs:
    """The learner's remaining batches, an epoch at a time."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.rows = learner, iter(learner.batches)

    def __len__(self) -> int:
        return self.learner.batches.per_epoch

    def __iter__(self) -> Iterator[Tensor]:
        yield from islice(self.rows, len(self) - self.learner.step % len(self))


class StepCallback(Callback):
    """It comes after the user's callbacks, so that a checkpoint has their state of that step."""

    def __init__(
        self,
        learner: Learner,
        after_step: Callable[[], bool],
        count_step: Callable[[], Mapping[str, float]],
    ) -> None:
        self.learner, self.after_step, self.count_step = learner, after_step, count_step
        self.generators = generator_states(learner.hardware.device)
        self.unsettled = False  # a step has been counted, and `after_step` is still to come

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Lightning seeds torch anew at each fit, once anyone has called seed_everything.
        restore_generators(self.generators, self.learner.hardware.device)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.increment_completed()
        for name, value in self.count_step().items():
            trainer.callback_metrics[name] = torch.tensor(value)
        trainer.should_stop |= self.learner.stops_early
        self.unsettled = True
        if self.learner.step % self.learner.batches.per_epoch and not trainer.should_stop:
            self.settle(trainer)  # else once the callbacks have seen the epoch end

    def settle(self, trainer: Trainer) -> None:
        if self.unsettled:
            self.unsettled, self.learner.stopped = False, trainer.should_stop
            if not self.after_step():
                raise Stop


def fit(
    learner: Learner,
    after_step: Callable[[], bool],
    count_step: Callable[[], Mapping[str, float]] = dict,
    extras: TrainerExtras | None = None,
    earlier_steps: int = 0,
) -> None:
    """Run the learner's batches for as long as `after_step` returns true.

    `count_step` comes first, and returns what callbacks may monitor.
    """
    device, extras = learner.hardware.device, extras or TrainerExtras()
    last = StepCallback(learner, after_step, count_step)
    first = LambdaCallback(on_train_epoch_start=lambda trainer, _: last.settle(trainer))
    with quiet_lightning(), misconfiguration_explained(), extras.loggers_kept_open():
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            max_epochs=learner.batches.epochs,
            callbacks=[first, *extras.callbacks, last],
            plugins=[LightningEnvironment()],  # one process, whatever Slurm's variables say
            **extras.trainer_options(),
        )
        set_progress(trainer, learner.step // learner.batches.per_epoch, earlier_steps)
        with suppress(SIGTERMException, Stop):  # the task loop has seen the signal too, and saves
            trainer.fit(learner, Epochs(learner))
    learner.to(device)  # a fit ends by moving the network to the CPU
    with suppress(Stop):
        last.settle(trainer)


def set_progress(trainer: Trainer, epoch: int, step: int) -> None:
    """`current_epoch` counts within the stage, and `global_step` over the whole run.

    Lightning has no public way to set them, so pyproject.toml pins its version.
    """
    epochs, steps = trainer.fit_loop.epoch_progress.current, trainer.fit_loop.epoch_loop
    epochs.ready = epochs.started = epochs.processed = epochs.completed = epoch  # type: ignore[attr-defined]
    steps.manual_optimization.optim_step_progress.total.completed = step
    steps._batches_that_stepped = step


@contextmanager
def misconfiguration_explained() -> Iterator[None]:
    try:
        yield
    except (MisconfigurationException, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "Early stopping conditioned" not in str(error):
            raise
        raise UserError(f"Lightning refuses a callback: {first_line(error)}.") from error


@contextmanager
def quiet_lightning() -> Iterator[None]:
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
