from dataclasses import dataclass

from rcl.data.examples import Batch
from rcl.losses.distillation import prototype_distance, softmax_divergence
from rcl.models.heads import HeadSpec
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps
from rcl.strategies.replay import Replay


@dataclass
class BalancedReplay(Replay):
    """PBR (Liu, Liu and Cui, 2024): a cosine head, held to its old boundaries and prototypes."""

    classifier: str
    tau1: float
    tau2: float
    alpha: float
    beta: float

    has_teacher = True
    later_settings = ("tau2", "alpha", "beta")

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps("classification", only_seen=True)

    def head(self) -> HeadSpec:
        return HeadSpec(self.classifier, temperature=self.tau1)

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        images, labels = self.with_replay(batch)
        outputs = self.net(images)
        losses = {"classification": self.criterion(outputs.logits, labels.only(self.seen))}
        if self.task > 0 and self.alpha:
            losses["boundary"] = self.alpha * softmax_divergence(
                outputs.logits, self.teacher(images).logits, self.old, self.tau2
            )
        if self.task > 0 and self.beta:
            losses["prototype"] = self.beta * prototype_distance(
                self.net.head.weight, self.teacher.head.weight, self.old
            )
        return losses, outputs
