from dataclasses import dataclass

from torch.nn.functional import mse_loss

from rcl.strategies.base import Losses
from rcl.strategies.replay import Replay


@dataclass
class DarkReplay(Replay):
    """DER (Buzzega et al., 2020): hold replayed images to the logits that they were stored with."""

    alpha: float

    stores_logits = True

    def replay_losses(self) -> Losses:
        replay = self.buffer.draw()
        return {"logits": self.alpha * mse_loss(self.net(replay.images).logits, replay.logits)}
