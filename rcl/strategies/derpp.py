from dataclasses import dataclass

from rcl.strategies.base import Losses
from rcl.strategies.der import DarkReplay


@dataclass
class DarkReplayPlus(DarkReplay):
    """DER++ (Buzzega et al., 2020): DER and, on a second draw, the stored labels."""

    beta: float

    def replay_losses(self) -> Losses:
        losses, replay = super().replay_losses(), self.buffer.draw()
        labels = self.criterion(self.net(replay.images).logits, replay.labels)
        return losses | {"labels": self.beta * labels}
