"""Checks on a strategy's step."""

from typing import Any

import torch
from torch import nn

from rcl.conformance.trial import BATCH_SIZE, NotApplicable, Trial, final_state, rehearse, require
from rcl.models.backbones.base import Backbone
from rcl.models.saved import model_record
from rcl.strategies.base import Gradient, Losses
from rcl.training.learner import Learner
from rcl.training.run_files import refusal_of


def it_trains(trial: Trial) -> None:
    rehearse(trial.experiment(epochs=1))


def the_saved_model_is_the_scored_one(trial: Trial) -> None:
    if trial.strategy.needs_task:
        raise NotApplicable("it must be told the task, so rcl predict refuses its model")
    learner = rehearse(trial.experiment())
    model = model_record(learner.net, learner.stream, needs_task=False, took_steps=True)
    refusal = refusal_of(model, learner, exact=True)
    require(not refusal, str(refusal))


def every_loss_term_has_a_gradient(trial: Trial) -> None:
    if not trial.strategy.takes_steps:
        raise NotApplicable("it takes no steps")
    moves: dict[str, bool] = {}

    def probe(learner: Learner) -> None:
        def gradient(losses: Losses) -> Gradient:
            for name, loss in losses.items():
                moves[name] = moves.get(name, False) or moves_weights(loss, learner.trained)
            return learner.gradient(losses)

        learner.strategy.gradient = gradient

    rehearse(trial.experiment(), probe)
    dead = [name for name, moved in moves.items() if not moved]
    require(
        not dead,
        f"The term '{''.join(dead[:1])}' never gives the trained parameters a gradient. Look for a "
        "detach(), a no_grad, net.score in place of net, or a weight of 0.",
    )


def moves_weights(loss: torch.Tensor, weights: list[nn.Parameter]) -> bool:
    if not loss.requires_grad:
        return False
    parts = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return any(part.any() for part in parts)


def frozen_networks_stay_in_eval_mode(trial: Trial) -> None:
    drifting = []

    def note(module: nn.Module, _: Any) -> None:
        if isinstance(module, nn.BatchNorm2d) and module.training and id(module) not in live:
            drifting.append(module.weight is not None and not module.weight.requires_grad)
        if isinstance(module, Backbone) and all(map(is_frozen, module.parameters())):
            norms = [part for part in module.modules() if isinstance(part, nn.BatchNorm2d)]
            drifting.append(any(norm.training for norm in norms))

    live: set[int] = set()
    with nn.modules.module.register_module_forward_pre_hook(note):
        rehearse(trial.experiment(), lambda learner: live.update(map(id, learner.net.modules())))
    require(
        not any(drifting),
        "A frozen network ran in training mode, which moves its BatchNorm statistics. "
        "Make it with frozen_copy or backbone.freeze(), and do not call train() on it.",
    )


def is_frozen(weight: torch.Tensor) -> bool:
    """A plain tensor only stands in for a weight, as under `functional_call`."""
    return isinstance(weight, nn.Parameter) and not weight.requires_grad


def tiny_tasks_train(trial: Trial) -> None:
    """Tasks of 1, B - 1 and B + 1 images."""
    experiment = trial.experiment(epochs=1)
    experiment.stream = experiment.stream.thinned([1, BATCH_SIZE - 1, BATCH_SIZE + 1])
    final_state(experiment)


def losses_are_finite_in_bf16(trial: Trial) -> None:
    experiment = trial.experiment(epochs=1)
    experiment.hardware.precision = "bf16"
    weights = rehearse(experiment).net.parameters()
    require(
        all(weight.isfinite().all() for weight in weights),
        "The weights are not finite in bf16. Mask classes with labels.only, and not with -inf.",
    )
