from dataclasses import dataclass, replace

from rcl.data.examples import Batch, Examples
from rcl.losses.distillation import feature_distance
from rcl.models.network import Outputs
from rcl.models.teacher import frozen_copy
from rcl.strategies.base import Losses
from rcl.strategies.replay import Replay


@dataclass
class LabelPropagation(Replay):
    """RCLP (Ceccon et al., 2025): replay, with hidden labels inferred forwards and backwards.

    Where a part is switched off, the labels that it would have filled count as absent.
    """

    forward_step: bool
    backward_step: bool
    mask: bool
    distill: bool
    distill_weight: float

    def remark(self) -> str | None:
        if self.net.multi_label:
            return None
        rest = "replay with feature distillation" if self.distill else "plain replay"
        return f"This stream hides no label, so RCLP has none to propagate: it is {rest}."

    def setup(self) -> None:
        self.teacher = frozen_copy(self.net)

    def training_data(self, data: Examples) -> Examples:
        hidden = self.old & ~data.labels.known
        guesses = self.teacher.decide(data.images) if self.forward_step and hidden.any() else 0.0
        return replace(data, labels=data.labels.infer(self.old, guesses))

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        passes = {"stream": (batch, self.seen)}
        if self.buffer:
            memory = self.buffer.draw()
            unmasked = self.seen & (self.old | memory.labels.observed)
            passes["memory"] = (memory, unmasked if self.mask else self.seen)

        losses, outputs = {}, {}
        for name, (part, classes) in passes.items():
            outputs[name] = self.net(part.images)
            labels = part.labels.infer(classes, 0.0).only(classes)
            losses[name] = self.criterion(outputs[name].logits, labels)
            if self.distill and self.task > 0:
                distance = feature_distance(outputs[name].middle, self.teacher.middle(part.images))
                losses[f"{name}_features"] = self.distill_weight * distance
        return {name: loss / len(passes) for name, loss in losses.items()}, outputs["stream"]

    def end_task(self, data: Examples) -> None:
        stored = self.buffer.stored
        if self.backward_step and (self.new & ~stored.labels.known).any():
            self.buffer.relabel(stored.labels.infer(self.new, self.net.decide(stored.images)))
        super().end_task(data)
        self.teacher.load_state_dict(self.net.state_dict())
