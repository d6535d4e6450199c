"""One quiet Lightning fit over a task's remaining steps."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from lightning.pytorch.utilities.exceptions import SIGTERMException

from rcl.training.generators import generator_states, restore_generators
from rcl.training.learner import Learner


class StepCallback(Callback):
    def __init__(self, learner: Learner, after_step: Callable[[], bool]) -> None:
        self.device, self.after_step = learner.hardware.device, after_step
        self.generators = generator_states(self.device)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Lightning seeds torch anew at each fit, once anyone has called seed_everything.
        restore_generators(self.generators, self.device)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        trainer.should_stop = not self.after_step()


def fit(learner: Learner, after_step: Callable[[], bool]) -> None:
    """Run the learner's batches for as long as `after_step` returns true."""
    device = learner.hardware.device
    with quiet_lightning():
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            max_epochs=1,
            barebones=True,
            callbacks=[StepCallback(learner, after_step)],
            plugins=[LightningEnvironment()],  # one process, whatever Slurm's variables say
        )
        with suppress(SIGTERMException):  # the task loop has seen the signal too, and saves
            trainer.fit(learner, learner.batches)
    learner.to(device)  # a fit ends by moving the network to the CPU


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
