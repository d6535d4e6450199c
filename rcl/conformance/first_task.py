"""Checks on what a strategy claims for `reuse_first_task`."""

from dataclasses import fields, replace
from typing import Any, Literal, get_args, get_origin

from rcl.buffers.balanced import TaskBalanced
from rcl.conformance.trial import NotApplicable, Trial, needs_repeatable, require, take_steps
from rcl.data.examples import Batch
from rcl.strategies.base import Losses
from rcl.training.checkpoints import method_state
from rcl.training.device.generators import generator_states
from rcl.training.experiment import Experiment
from rcl.training.first_task_key import claims_plain_steps, digest, later_settings, plain_steps
from rcl.training.learner import Learner


def begun(experiment: Experiment) -> Learner:
    learner = experiment.learner()
    learner.begin(0)
    return learner


def reached(learner: Learner) -> list[Any]:
    state = [method_state(learner), generator_states(learner.hardware.device)]
    return [learner.net.sha256(), digest(state), list(learner.meter.totals)]


def a_plain_first_task_is_plain(trial: Trial) -> None:
    experiment = trial.experiment()
    if experiment.buffer.stores_in_steps:  # under which the claim is not used
        experiment.buffer = TaskBalanced(experiment.buffer.size)
    if not claims_plain_steps(trial.strategy) or not (plain := plain_steps(begun(experiment))):
        raise NotApplicable("it does not claim so")
    needs_repeatable(trial)

    def after_steps(*, is_reference: bool) -> list[Any]:
        def losses(batch: Batch) -> Losses:
            labels = batch.labels.only(learner.strategy.seen) if plain.only_seen else batch.labels
            return {plain.term: learner.criterion(learner.net(batch.images).logits, labels)}

        learner = begun(experiment)
        if is_reference:
            learner.stage = replace(learner.stage, losses=losses)
        with learner.hardware.configured():
            for rows in learner.batches:
                learner.training_step(rows)
        return reached(learner)

    own, reference = after_steps(is_reference=False), after_steps(is_reference=True)
    require(
        own[:2] == reference[:2],
        "The first task's steps do more than minimise the criterion over "
        f"{'the seen' if plain.only_seen else 'all'} classes. Correct or remove plain_first_task.",
    )
    require(
        own[2] == reference[2],
        f"The first task logs {', '.join(own[2])}, and plain_first_task names '{plain.term}'.",
    )


def later_settings_leave_the_first_task_alone(trial: Trial) -> None:
    later = later_settings(trial.strategy)
    if not later:
        raise NotApplicable("it lists none")
    needs_repeatable(trial)
    experiment = trial.experiment()
    types = {key.name: key.type for key in fields(trial.strategy)}

    def after_steps(**changes: Any) -> list[Any]:
        learner = begun(replace(experiment, strategy=replace(trial.strategy, **changes)))
        with learner.hardware.configured():
            take_steps(learner)
        return reached(learner)

    unchanged = after_steps()
    for name in later:
        require(name in types, f"later_settings lists '{name}', which is no field. Give a tuple.")
        other = another_value(getattr(trial.strategy, name), types[name])
        require(
            other is not None, f"'{name}' cannot be varied here. List only numbers and choices."
        )
        require(
            after_steps(**{name: other}) == unchanged,
            f"'{name}' changes the first task's steps. Take it out of later_settings.",
        )


def another_value(value: Any, annotation: Any) -> Any:
    if get_origin(annotation) is Literal:
        return next((choice for choice in get_args(annotation) if choice != value), None)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1 if annotation in (int, "int") else value / 2 or 0.5
    return None
