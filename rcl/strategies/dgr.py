import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.examples import Batch, Examples
from rcl.losses.distillation import softmax_divergence
from rcl.models.network import Outputs
from rcl.strategies.base import Losses
from rcl.strategies.two_stage import Distilling

TINY = 1e-12


@dataclass(kw_only=True)
class GradientReweighting(Distilling):
    """DGR (He, 2024): balance the head's gradient by what each class has received so far."""

    temperature: float
    distillation_weight: float

    def setup(self) -> None:
        super().setup()
        self.counts = torch.zeros_like(self.net.thresholds)  # each class's images, stored or not

    def start_task(self, data: Examples) -> None:
        super().start_task(data)
        stored, arriving = self.buffer.positives(), data.labels.values.sum(0)
        self.shares = F.normalize(stored + arriving, p=1, dim=0)
        self.old_over_new = float(self.counts.sum()) / len(data)
        self.received = torch.zeros_like(self.counts)

        discarded = self.counts - stored
        self.blend, self.evenness = F.normalize(discarded, dim=0), 1.0
        if discarded.any() and self.old_classes > 1:
            entropy = torch.special.entr(discarded / discarded.sum()).sum()
            self.evenness = float(entropy) / math.log(self.old_classes)
        self.counts += arriving

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs = self.net(batch.images)
        adjusted = outputs.logits + self.shares.clamp_min(TINY).log()
        losses = {"classification": self.criterion(adjusted, batch.labels.only(self.shares > 0))}
        if self.task > 0:
            losses["distillation"] = self.distillation(outputs.logits, batch.images)
        return losses, outputs

    def distillation(self, logits: Tensor, images: Tensor) -> Tensor:
        """The blended term is stricter with the classes that have lost more images."""
        targets = self.teacher(images).logits
        plain, blended = (
            softmax_divergence(each, targets, self.old, self.temperature)
            for each in (logits, targets.lerp(logits, self.blend))
        )
        weight = self.distillation_weight * math.sqrt(self.old_over_new)
        return weight * (self.evenness * plain + (1 - self.evenness) * blended)

    def step(self, batch: Batch) -> Outputs:
        losses, outputs = self.losses(batch)
        head = self.head_rows(self.seen)["params"]  # which are the last of the trained parameters
        own, *distilled = (torch.autograd.grad(x, head, retain_graph=True) for x in losses.values())
        gradient = self.gradient(losses)
        self.received += own[0].norm(dim=1)
        weights = self.class_weights()
        balanced = [part * weights.view(-1, *[1] * (part.dim() - 1)) for part in own]
        for parts in distilled:
            factor = balanced[0].norm() / parts[0].norm().clamp_min(TINY)  # for the bias too
            balanced = [mine + factor * part for mine, part in zip(balanced, parts, strict=True)]
        gradient[-len(head) :] = balanced
        self.apply(gradient)
        return outputs

    def class_weights(self) -> Tensor:
        def balanced(group: Tensor) -> tuple[Tensor, Tensor]:
            least = self.received.masked_fill(~group, math.inf).min()
            mean = (self.received * group).sum() / group.sum().clamp_min(1)
            return torch.where(group, least / self.received.clamp_min(TINY), 0), mean

        new, new_mean = balanced(self.new)
        if self.task == 0:
            return new
        old, old_mean = balanced(~self.new & (self.shares > 0))
        ratio = new_mean / old_mean.clamp_min(TINY)
        damping = math.exp(-self.old_over_new / (1 + self.old_over_new))
        return old * ratio.clamp_max(1) + new * (ratio * damping).clamp_max(1)
