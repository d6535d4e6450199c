from dataclasses import dataclass

from rcl.data.examples import Batch
from rcl.models.network import Outputs
from rcl.strategies.base import PlainSteps
from rcl.strategies.replay import Replay


@dataclass
class FunctionDistance(Replay):
    """FDR (Benjamin, Rolnick and Kording, 2019): a second step, back towards stored outputs."""

    stores_logits = True

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps()

    def step(self, batch: Batch) -> Outputs:
        outputs = super().step(batch)
        if self.buffer:
            replay = self.buffer.draw()
            change = self.net(replay.images).logits.softmax(1) - replay.logits.softmax(1)
            self.apply(self.gradient({"distance": change.norm(dim=1).mean()}))
        return outputs
