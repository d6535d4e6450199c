from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F

from rcl.data.examples import Batch, Examples
from rcl.models.gradients import trained
from rcl.models.network import Outputs
from rcl.strategies.base import Gradient, Losses
from rcl.strategies.replay import Replay


@dataclass
class HindsightAnchors(Replay):
    """HAL (Chaudhry et al., 2021): ER that keeps its outputs on one learned image per class."""

    strength: float
    beta: float
    gamma: float
    anchor_steps: int

    when_checked: ClassVar = {"anchor_steps": 3}

    later_settings = ("strength", "gamma", "anchor_steps")

    def setup(self) -> None:
        self.anchors = self.buffer.stored.pixels.float()  # none yet
        self.mean_feature = self.anchors.new_zeros(self.net.backbone.features)

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        images, labels = self.with_replay(batch)
        outputs = self.net(images)
        return {"classification": self.criterion(outputs.logits, labels)}, outputs

    def step(self, batch: Batch) -> Outputs:
        losses, outputs = self.losses(batch)
        gradient = self.gradient(losses)
        if len(self.anchors):
            change = F.mse_loss(self.on_anchors({}), self.on_anchors(self.stepped(gradient)))
            held = self.gradient({"anchors": self.strength * change})
            gradient = [own + more for own, more in zip(gradient, held, strict=True)]
        self.apply(gradient)
        return outputs

    def on_anchors(self, weights: dict[str, Tensor]) -> Tensor:
        """The logits in training mode, with the anchors kept out of BatchNorm's statistics.

        In eval mode nothing bounds the outputs on such images, and training diverges.
        """
        spare = {name: tensor.clone() for name, tensor in self.net.named_buffers()}
        return functional_call(self.net, spare | weights, self.anchors).logits

    def stepped(self, gradient: Gradient) -> dict[str, Tensor]:
        """The weights after a trial step of plain SGD, which leaves the network as it is."""
        pairs = zip(trained(self.net).items(), gradient, strict=True)
        return {name: weight.detach() - self.settings.lr * part for (name, weight), part in pairs}

    def after_step(self, batch: Batch, outputs: Outputs) -> None:
        super().after_step(batch, outputs)
        self.mean_feature.lerp_(outputs.features[: len(batch.images)].mean(0), 1 - self.beta)

    def end_task(self, data: Examples) -> None:
        super().end_task(data)
        with self.net.evaluating():
            self.anchors = torch.cat([self.anchors, self.learn_anchors()])

    def learn_anchors(self) -> Tensor:
        """For each new class, an image near the mean feature that a step on memory would harm."""
        memory = self.buffer.draw()
        loss = self.criterion(self.net(memory.images).logits, memory.labels)
        later = self.stepped(list(torch.autograd.grad(loss, list(self.parameters()))))
        classes = self.new.nonzero().flatten()
        unit = torch.rand(len(classes), *self.anchors.shape[1:], device=classes.device)
        for _ in range(self.anchor_steps):
            pixels = 255 * unit.requires_grad_()
            now, then = self.net(pixels), functional_call(self.net, later, pixels)
            loss = F.cross_entropy(now.logits, classes, reduction="sum")
            loss = loss - F.cross_entropy(then.logits, classes, reduction="sum")
            loss = loss + self.gamma * (now.features - self.mean_feature).square().sum()
            (slope,) = torch.autograd.grad(loss, unit)
            unit = (unit.detach() - self.settings.lr * slope).clamp(0, 1)
        return 255 * unit
