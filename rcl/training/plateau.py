"""`schedule=plateau`: follow the validation loss, and keep the best epoch's weights."""

import math
from typing import Any

from torch import nn

from rcl.base.errors import UserError
from rcl.base.settings import TrainingSettings
from rcl.base.state import Stateful
from rcl.data.stream import Stream

HALVE_AFTER = 3  # epochs without a better validation loss
STOP_AFTER = 10


class Plateau(Stateful):
    def __init__(self) -> None:
        self.mark_stateless()
        self.share = 1.0  # of the rate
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
            "Use schedule=cosine."
        )
