"""Checks that a run is a function of its config and of what it may see."""

from dataclasses import replace

import torch

from rcl.conformance.trial import NotApplicable, Trial, final_state, needs_repeatable, require
from rcl.data.labels import Labels
from rcl.training.batches import Batches


def a_seed_repeats(trial: Trial) -> None:
    require(
        trial.repeats,
        "Two runs of one seed differ. Draw random numbers from torch, and keep no global state.",
    )


def a_killed_run_resumes_exactly(trial: Trial) -> None:
    """Killed in mid-epoch, on a task's last step, and in later tasks."""
    needs_repeatable(trial)
    experiment = trial.experiment(checkpoint_seconds=0)
    images = len(experiment.stream.tasks[0].members)
    end = Batches(images, 0, experiment.settings, torch.device("cpu")).total
    require(
        final_state(experiment, kills=[3, end, end + 2, end + 7]) == trial.unbroken,
        "A resumed run differs from an unbroken one. Keep state in attributes, leave dataclass "
        "fields as they are, and change nothing in training_data.",
    )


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
