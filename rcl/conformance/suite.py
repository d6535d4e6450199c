"""All checks, and one line for the outcome of each."""

import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from rcl.base.errors import RclError
from rcl.conformance import memory, method, repeats
from rcl.conformance.trial import CheckFailed, NotApplicable, Trial

CHECKS: tuple[Callable[[Trial], None], ...] = (
    method.every_loss_term_has_a_gradient,
    method.frozen_networks_stay_in_eval_mode,
    method.tiny_tasks_train,
    method.losses_are_finite_in_bf16,
    memory.stored_images_are_the_sources,
    memory.stored_images_reach_the_update,
    memory.empty_slots_are_never_read,
    memory.buffer_size_leaves_the_steps_alone,
    repeats.a_seed_repeats,
    repeats.a_killed_run_resumes_exactly,
    repeats.evaluation_leaves_training_alone,
    repeats.hidden_labels_stay_hidden,
)


class Outcome(NamedTuple):
    check: str
    verdict: Literal["ok", "skipped", "FAILED"]
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.verdict:8}{self.check.replace('_', ' ')}" + (
            self.reason and f": {self.reason}"
        )


def run_checks(trial: Trial) -> Iterator[Outcome]:
    for check in CHECKS:
        try:
            check(trial)
            yield Outcome(check.__name__, "ok")
        except NotApplicable as reason:
            yield Outcome(check.__name__, "skipped", str(reason))
        except (CheckFailed, RclError) as error:
            yield Outcome(check.__name__, "FAILED", " ".join(str(error).split()))
        except Exception as error:
            yield Outcome(check.__name__, "FAILED", crash(error, trial))


def crash(error: Exception, trial: Trial) -> str:
    """The error, and the last line of the strategy's own file that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own_file = getattr(sys.modules[type(trial.strategy).__module__], "__file__", None)
    frame = ([frame for frame in frames if frame.filename == own_file] or frames)[-1]
    cause = str(error).partition("\n")[0]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}: {cause}"
