"""`schedule=plateau`: follow the validation loss, and keep the best epoch's weights."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from rcl.base.errors import UserError
from rcl.base.settings import TrainingSettings
from rcl.base.state import Stateful
from rcl.data.examples import Examples
from rcl.data.stream import Stream

HALVE_AFTER = 3  # epochs without a better validation loss
STOP_AFTER = 10


class Plateau(Stateful):
    def __init__(self) -> None:
        self.mark_stateless()
        self.share = 1.0  # of the learning rate
        self.stale_epochs = 0
        self.best_loss = math.inf
        self.best_weights: dict[str, Any] = {}

    @property
    def exhausted(self) -> bool:
        return self.stale_epochs >= STOP_AFTER

    def end_epoch(self, loss: float, net: nn.Module) -> None:
        if loss < self.best_loss:
            self.best_loss, self.stale_epochs = loss, 0
            self.best_weights = {name: part.clone() for name, part in net.state_dict().items()}
        else:
            self.stale_epochs += 1
            if self.stale_epochs % HALVE_AFTER == 0:
                self.share /= 2


def require_validation(settings: TrainingSettings, stream: Stream) -> None:
    if settings.schedule == "plateau" and not stream.validation:
        raise UserError(
            f"schedule=plateau needs validation images, and {stream.name} has none. "
            "Use schedule=cosine, or for your own images give dataset.val_share."
        )
    if settings.schedule == "plateau" and shared_domains(stream):
        raise UserError(
            "A stage's plateau would choose its epoch on the images that are scored. "
            "Give the whole run schedule=plateau, or the stage another schedule."
        )


def shared_domains(stream: Stream) -> list[str]:
    """Those whose validation images are also the scored ones, as under `split=val`."""
    return [
        domain
        for domain, part in stream.validation.items()
        if len(part) and domain in stream.scored and is_within(part, stream.scored[domain])
    ]


def is_within(part: Examples, whole: Examples) -> bool:
    """Ids alone would not tell, as a data set may number each split from 0."""
    if not torch.isin(part.ids, whole.ids).all():
        return False
    return part[:1].pixels.equal(whole[whole.ids == part.ids[0]].pixels[:1])


def with_validation_apart(stream: Stream) -> Stream:
    """Half of such images choose the epoch, and the rest are scored. A group stays together."""
    domains = shared_domains(stream)
    if not domains:
        return stream
    validation, scored = dict(stream.validation), dict(stream.scored)
    for domain in domains:
        part = validation[domain]
        ids = part.ids[part.labels.class_indices.argsort(stable=True)].tolist()
        groups = [stream.provenance.group_of(i) for i in ids]
        choosing = set(list(dict.fromkeys(groups))[1::2])
        if not choosing:
            raise UserError("schedule=plateau needs more validation images. Use schedule=cosine.")
        taken = torch.tensor([i for i, group in zip(ids, groups, strict=True) if group in choosing])
        validation[domain] = part[torch.isin(part.ids, taken)]
        scored[domain] = scored[domain][~torch.isin(scored[domain].ids, taken)]
    remark = "Half of the validation images choose the epoch, and the other half are scored."
    return replace(stream, validation=validation, scored=scored).telling(remark)
