"""Checks that a run is a function of its config and of what it may see."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate

import torch

from rcl.conformance.trial import (
    NotApplicable,
    Trial,
    final_state,
    needs_repeatable,
    rehearse,
    require,
)
from rcl.data.labels import Labels
from rcl.training.experiment import Experiment
from rcl.training.learner import Learner


def a_seed_repeats(trial: Trial) -> None:
    require(
        trial.repeats,
        "Two runs of one seed differ. Draw random numbers from torch, and keep no global state.",
    )


def a_killed_run_resumes_exactly(trial: Trial) -> None:
    """Killed in mid-epoch, on a stage's last step, and in later stages and tasks."""
    needs_repeatable(trial)
    experiment = trial.experiment(checkpoint_seconds=0)
    ends = list(accumulate(stage_lengths(experiment)))
    starts = [0, *ends[:-1]]
    kills = sorted({*ends[:1], *(start + 2 for start in starts)})
    require(
        final_state(experiment, kills) == trial.unbroken,
        "A resumed run differs from an unbroken one. Keep state in attributes, leave dataclass "
        "fields as they are, and change nothing in training_data, task_stages or a "
        "stage's data.",
    )


def stage_lengths(experiment: Experiment) -> list[int]:
    lengths: Counter[tuple[int, int]] = Counter()

    def count(learner: Learner) -> None:
        def training_step(rows: torch.Tensor) -> None:
            lengths[learner.phase, learner.stage_number] += 1
            Learner.training_step(learner, rows)

        learner.training_step = training_step  # type: ignore[method-assign]

    rehearse(experiment, count)
    return list(lengths.values())


def evaluation_leaves_training_alone(trial: Trial) -> None:
    """With scrambled test labels, and an evaluation after every epoch."""
    needs_repeatable(trial)
    experiment = trial.experiment(eval_every=1)
    scrambled = {
        domain: replace(part, labels=part.labels[torch.arange(len(part)).roll(5)])
        for domain, part in experiment.stream.scored.items()
    }
    experiment.stream = replace(experiment.stream, scored=scrambled)
    require(
        final_state(experiment) == trial.unbroken,
        "Evaluating changes the weights or the state, so test data reaches training. "
        "predict must run in eval mode, as net.score does, and keep nothing.",
    )


def hidden_labels_stay_hidden(trial: Trial) -> None:
    if not trial.multi_label or trial.strategy.merges_tasks:
        raise NotApplicable("no label is hidden from it")
    needs_repeatable(trial)
    experiment = trial.experiment()
    stream = experiment.stream
    hidden = torch.ones_like(stream.train.labels.known)
    for task in stream.tasks:
        hidden[task.members] &= ~stream.class_mask([task])
    flipped = Labels.observe(stream.train.labels.positive ^ hidden)
    experiment.stream = replace(stream, train=replace(stream.train, labels=flipped))
    require(
        final_state(experiment) == trial.unbroken,
        "Flipping hidden labels changes the run. Use only the labels that the hooks are given.",
    )
