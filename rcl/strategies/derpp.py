from dataclasses import dataclass

from torch.nn.functional import mse_loss

from rcl.strategies.base import Losses
from rcl.strategies.replay import Replay


@dataclass
class DarkReplayPlus(Replay):
    """DER++ (Buzzega et al., 2020): replay stored logits and, on a second draw, stored labels."""

    alpha: float
    beta: float

    stores_logits = True

    def replay_losses(self) -> Losses:
        first, second = self.buffer.draw(), self.buffer.draw()
        return {
            "logits": self.alpha * mse_loss(self.net(first.images).logits, first.logits),
            "labels": self.beta * self.criterion(self.net(second.images).logits, second.labels),
        }
