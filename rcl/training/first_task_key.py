"""All that decides the steps of a first task's stage, as one name."""

import hashlib
import json
from typing import Any

import torch
from torch import Tensor

from rcl.base.parts import described
from rcl.base.state import leaves
from rcl.data.stream import HASHED_IMAGES
from rcl.models.modes import modes_of
from rcl.record.code import code_hash, module_file, targets_in
from rcl.record.identity import canonical, hashed_keys
from rcl.strategies.base import PlainSteps, Strategy
from rcl.training.device.generators import generator_states
from rcl.training.learner import Learner

WITHOUT_EFFECT_ON_STEPS = (
    *("threshold", "refit_thresholds", "old_thresholds", "bootstrap", "keep_optimizer"),
)


def claims_plain_steps(strategy: Strategy) -> bool:
    return "plain_first_task" in vars(type(strategy))


def plain_steps(learner: Learner) -> PlainSteps | None:
    """The strategy's claim, if its own class makes it and it covers the present stage."""
    stage, strategy = learner.stage, learner.strategy
    is_usual = not (learner.stage_number or stage.sampler or stage.losses or stage.eval_mode)
    is_claimed = claims_plain_steps(strategy)
    if is_claimed and is_usual and not learner.policy.stores_in_steps and not learner.buffer:
        return strategy.plain_first_task()
    return None


def later_settings(strategy: Strategy) -> tuple[str, ...]:
    return vars(type(strategy)).get("later_settings", ())


def first_task_key(learner: Learner) -> str | None:
    """Taken before the stage's first step. None if a part's code is in no file to compare."""
    facts = shared_facts(learner)
    if plain := plain_steps(learner):
        facts["only_seen"] = plain.only_seen
        del facts["settings"]["replay_batch_size"]
    else:
        facts |= method_facts(learner)
    if learner.settings.eval_every or learner.plateau:  # the steps or their log hold scores
        scored = [learner.settings.eval_every, learner.stream.hash]
        facts["scoring"] = [*scored, described(learner.strategy)]
    for target in targets_in(facts):
        if "<" in target or not module_file(target.rpartition(".")[0]):
            return None
    text = json.dumps([facts, code_hash(facts)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def shared_facts(learner: Learner) -> dict[str, Any]:
    net, data, hardware = learner.net, learner.data, learner.hardware
    settings = canonical(hashed_keys(learner.batches.settings.describe()))
    groups = learner.optimizer.param_groups
    return {
        "settings": {k: v for k, v in settings.items() if k not in WITHOUT_EFFECT_ON_STEPS},
        "machine": hardware.describe() | {"device": hardware.device.type},
        "torch": [torch.__version__, hardware.deterministic],
        "backbone": net.backbone_spec.describe(),
        "head": net.head_spec.describe(),
        "additions": [described(type(addition)) for addition in net.additions],
        "loss": described(learner.criterion),
        "network": [net.sha256(), modes_of(net), digest([net.mean, net.std])],
        "trained": learner.trained_names(),
        "groups": [
            [len(g["params"]), g.get("name"), g["initial_lr"], g["weight_decay"], g.get("momentum")]
            for g in groups
        ],
        "rows": digest([group.get("rows") for group in groups]),
        "images": [digest(part) for part in data.images.split(HASHED_IMAGES)],
        "labels": digest([data.labels.values, data.labels.states, learner.strategy.seen]),
        "random": [digest(generator_states(hardware.device)), learner.rotation],
    }


def method_facts(learner: Learner) -> dict[str, Any]:
    strategy, later = described(learner.strategy), later_settings(learner.strategy)
    parts: list[Any] = [learner.strategy, learner.policy, learner.buffer]
    return {
        "strategy": {key: value for key, value in strategy.items() if key not in later},
        "buffer": described(learner.policy),
        "sizes": [learner.stage_number, learner.buffer.capacity, len(learner.phases)],
        "state": digest([learner.data.ids, *(part.state_dict() for part in parts)]),
    }


def digest(state: Any) -> str:
    hashed = hashlib.sha256()
    for leaf in leaves(state):
        if isinstance(leaf, Tensor):
            hashed.update(leaf.detach().cpu().flatten().view(torch.uint8).numpy().tobytes())
        else:
            hashed.update(repr(leaf).encode())
    return hashed.hexdigest()
