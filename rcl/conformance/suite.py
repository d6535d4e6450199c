"""All checks, and one line for the outcome of each."""

import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from rcl.base.errors import RclError
from rcl.base.parts import Part
from rcl.conformance import first_task, memory, method, repeats
from rcl.conformance.trial import CheckFailed, NotApplicable, Trial

LONGEST_CAUSE = 1000
CHECKS: tuple[Callable[[Trial], None], ...] = (
    method.it_trains,
    method.every_loss_term_has_a_gradient,
    method.frozen_networks_stay_in_eval_mode,
    method.tiny_tasks_train,
    method.losses_are_finite_in_bf16,
    method.the_saved_model_is_the_scored_one,
    memory.stored_images_are_the_sources,
    memory.stored_images_reach_the_update,
    memory.empty_slots_are_never_read,
    memory.buffer_size_leaves_the_steps_alone,
    repeats.a_seed_repeats,
    repeats.a_killed_run_resumes_exactly,
    repeats.evaluation_leaves_training_alone,
    repeats.hidden_labels_stay_hidden,
    first_task.a_plain_first_task_is_plain,
    first_task.later_settings_leave_the_first_task_alone,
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
        outcome = outcome_of(check, trial)
        yield outcome
        if check is method.it_trains and outcome.verdict == "FAILED":
            return  # the others would all say the same


def outcome_of(check: Callable[[Trial], None], trial: Trial) -> Outcome:
    try:
        check(trial)
    except NotApplicable as reason:
        return Outcome(check.__name__, "skipped", str(reason))
    except (CheckFailed, RclError) as error:
        return Outcome(check.__name__, "FAILED", " ".join(str(error).split()))
    except Exception as error:
        return Outcome(check.__name__, "FAILED", crash(error, trial))
    return Outcome(check.__name__, "ok")


def crash(error: Exception, trial: Trial) -> str:
    """The error, and the last line of the user's own files that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    specs = [spec.part for spec in (trial.backbone, trial.head) if spec]
    parts = [part for part in (*specs, *trial.settings.values()) if isinstance(part, Part)]
    code = [type(trial.strategy), type(trial.policy), type(trial.loss), *(p.make for p in parts)]
    modules = [sys.modules[each.__module__] for each in code]
    own = [m for m in modules if not m.__name__.startswith("rcl.")] or modules[:1]
    files = {getattr(module, "__file__", None) for module in own}
    frame = ([frame for frame in frames if frame.filename in files] or frames)[-1]
    cause = textwrap.shorten(str(error), LONGEST_CAUSE)
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}: {cause}"
