"""Balanced label propagation: one method for long tails and for hidden labels."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.examples import Batch, Examples
from rcl.data.mixing import cut_mix
from rcl.errors import UserError
from rcl.losses.distillation import softmax_divergence
from rcl.models.heads import DiscriminantHead, HeadSpec, shrunk
from rcl.models.network import Outputs
from rcl.models.teacher import frozen_copy
from rcl.strategies.base import Losses
from rcl.strategies.replay import Replay

COSINE_TEMPERATURE = 0.1
TEACHER_TEMPERATURE = 2.0
VIEWS_AN_IMAGE, VIEWS_A_CLASS = 8, 256
IMPRINTED_FROM = 2048  # images of a multi-label task, at most
SIGMOID_SLOPE = 0.25


@dataclass
class BalancedPropagation(Replay):
    """Replay in which the last task's network says what each image shows of the old classes."""

    classifier: Literal["discriminant", "cosine", "linear"]
    propagate: bool
    imprint: bool
    balance: bool
    mix: float

    def head(self) -> HeadSpec:
        return HeadSpec(self.classifier, COSINE_TEMPERATURE)

    def setup(self) -> None:
        if self.net.multi_label and (self.mix or self.classifier != "linear"):
            raise UserError("On multi-label data, use strategy.classifier=linear strategy.mix=0.")
        self.teacher = frozen_copy(self.net)

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        if isinstance(self.net.head, DiscriminantHead):
            self.net.head.forget_fit()
        if self.imprint and (self.task > 0 or self.net.backbone_spec.is_pretrained):
            (self.imprint_regressions if self.net.multi_label else self.imprint_means)(data)

    def imprint_means(self, data: Examples) -> None:
        weight = self.net.head.weight
        length = weight[self.old if self.task else self.new].norm(dim=1).mean()
        for index, features in self.views(data, self.new & ~self.old).items():
            weight[index] = length * F.normalize(features.mean(0), dim=0)

    def imprint_regressions(self, data: Examples) -> None:
        sample = data[torch.randperm(len(data), device=self.new.device)[:IMPRINTED_FROM]]
        features, labels, head = self.net.embed(sample.images), sample.labels, self.net.head
        centred = features - features.mean(0)
        covariance = shrunk(centred.T @ centred / len(sample), 0.1)
        counts = labels.known.sum(0).clamp_min(1)
        shares = labels.values.sum(0) / counts
        moments = centred.T @ ((labels.values - shares) * labels.known) / counts
        weight = torch.linalg.solve(covariance, moments).T / SIGMOID_SLOPE
        bias = shares.logit(1e-3) - weight @ features.mean(0)
        fresh = self.new & ~self.old
        head.weight[fresh], head.bias[fresh] = weight[fresh], bias[fresh]

    def training_data(self, data: Examples) -> Examples:
        if not (self.propagate and (self.old & ~data.labels.known).any()):
            return data
        guesses = self.teacher.score(data.images).sigmoid()
        return replace(data, labels=data.labels.infer(self.old, guesses))

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        images, labels = self.with_replay(batch)
        if self.mix and self.task > 0:
            images, labels = cut_mix(images, labels, self.mix)
        outputs, labels = self.net(images), labels.only(self.seen)
        logits = outputs.logits
        if self.net.multi_label:
            losses = {"observed": self.criterion(logits, labels.only(labels.observed))}
            return losses | {
                "inferred": self.criterion(logits, labels.only(~labels.observed))
            }, outputs
        losses = {}
        if self.propagate and self.task > 0:
            losses["propagated"] = TEACHER_TEMPERATURE**2 * softmax_divergence(
                logits, self.teacher(images).logits, self.old, TEACHER_TEMPERATURE
            )
        if self.balance and self.task > 0:
            logits = logits + self.criterion.class_shares().clamp_min(1e-6).log()
        return losses | {"observed": self.criterion(logits, labels)}, outputs

    def end_task(self, data: Examples) -> None:
        stored = self.buffer.stored
        if self.propagate and (self.new & ~stored.labels.known).any():
            guesses = self.net.score(stored.images).sigmoid()
            self.buffer.relabel(stored.labels.infer(self.new, guesses))
        if isinstance(self.net.head, DiscriminantHead):
            self.net.head.fit(self.views(Examples.cat(stored, data), self.seen))
        super().end_task(data)
        self.teacher.load_state_dict(self.net.state_dict())

    def views(self, examples: Examples, classes: Tensor) -> dict[int, Tensor]:
        """The unit features of augmented images, for each of the classes that has any."""
        positive, views = examples.labels.positive & classes, {}
        for index in positive.any(0).nonzero().flatten().tolist():
            rows = positive[:, index].nonzero().flatten()
            rows = rows[torch.randperm(len(rows), device=rows.device)].repeat(VIEWS_AN_IMAGE)
            images = self.augment(examples[rows[:VIEWS_A_CLASS]].pixels)
            views[index] = F.normalize(self.net.embed(images))
        return views
