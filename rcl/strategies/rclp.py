from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rcl.data.examples import Batch, Examples
from rcl.data.labels import Labels
from rcl.losses.distillation import feature_distance
from rcl.models.network import Outputs
from rcl.strategies.base import Losses, PlainSteps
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
    passes: str

    has_teacher = True
    later_settings = ("forward_step", "distill", "distill_weight")

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps(only_seen=True)

    def remark(self) -> str | None:
        if self.net.multi_label:
            return None
        rest = "replay with feature distillation" if self.distill else "plain replay"
        return f"This stream hides no label, so RCLP has none to propagate: it is {rest}."

    def training_data(self, data: Examples) -> Examples:
        hidden = self.old & ~data.labels.known
        guesses = self.teacher.decide(data.images) if self.forward_step and hidden.any() else 0.0
        return replace(data, labels=data.labels.infer(self.old, guesses))

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        parts, labels = {"stream": batch}, {"stream": batch.labels.only(self.seen)}
        if self.buffer:
            parts["memory"] = self.buffer.draw()
            labels["memory"] = self.trained_in_memory(parts["memory"].labels)

        losses, outputs = {}, self.forward([part.images for part in parts.values()])
        for (name, part), output in zip(parts.items(), outputs, strict=True):
            losses[name] = self.criterion(output.logits, labels[name])
            if self.distill and self.task > 0:
                distance = feature_distance(output.middle, self.teacher.middle(part.images))
                losses[f"{name}_features"] = self.distill_weight * distance
        return {name: loss / len(parts) for name, loss in losses.items()}, outputs[0]

    def trained_in_memory(self, labels: Labels) -> Labels:
        if not self.backward_step:
            labels = labels.infer(self.old, 0.0)
        if self.mask:
            return labels.only(self.seen & (self.old | labels.observed))
        return labels.infer(self.new, 0.0).only(self.seen)

    def forward(self, batches: list[Tensor]) -> list[Outputs]:
        # In separate passes BatchNorm normalises stream and memory each by its own statistics,
        # and the network comes to rely on a difference that prediction does not make.
        if self.passes == "separate":
            return [self.net(images) for images in batches]
        sizes = [len(images) for images in batches]
        pieces = [tensor.split(sizes) for tensor in self.net(torch.cat(batches))]
        return [Outputs(*tensors) for tensors in zip(*pieces, strict=True)]

    def end_task(self, data: Examples) -> None:
        stored = self.buffer.stored
        if self.backward_step and (self.new & ~stored.labels.known).any():
            self.buffer.relabel(stored.labels.infer(self.new, self.net.decide(stored.images)))
        super().end_task(data)
