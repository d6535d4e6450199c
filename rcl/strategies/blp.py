"""Balanced label propagation: one method for long tails and for hidden labels."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.base.rules import check_range
from rcl.data.examples import Batch, Examples
from rcl.data.labels import Labels
from rcl.losses.distillation import softmax_divergence
from rcl.models.heads import DiscriminantHead, HeadSpec, shrunk
from rcl.models.network import Outputs
from rcl.models.teacher import frozen_copy
from rcl.strategies.base import Losses, PlainSteps
from rcl.strategies.replay import Replay

COSINE_TEMPERATURE = 0.1
TEACHER_TEMPERATURE = 2.0
VIEWS_AN_IMAGE, VIEWS_A_CLASS = 8, 256
IMPRINTED_FROM = 2048  # images, at most
IMPRINT_SHRINKAGE = 0.1
SIGMOID_SLOPE = 0.25

Classifier = Literal["discriminant", "cosine", "linear"]


@dataclass
class BalancedPropagation(Replay):
    """Replay in which the last task's network says what each image shows of the old classes."""

    classifier: Classifier
    propagate: bool
    imprint: bool | None = None
    absence: float | None = None

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps("observed", only_seen=True)

    def head(self) -> HeadSpec:
        return HeadSpec(self.classifier, COSINE_TEMPERATURE)

    def setup(self) -> None:
        check_range("strategy.absence", self.absence or 0, at_least=0)
        if self.net.multi_label and self.classifier != "linear":
            raise UserError("On multi-label data, use strategy.classifier=linear.")
        if not self.net.multi_label and (self.imprint or self.absence):
            raise UserError("strategy.imprint and strategy.absence need multi-label data.")
        self.teacher = frozen_copy(self.net)

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        if isinstance(self.net.head, DiscriminantHead):
            self.net.head.forget_fit()
        if self.imprint and (self.task > 0 or self.net.backbone_spec.is_pretrained):
            rows = torch.randperm(len(data), device=self.new.device)[:IMPRINTED_FROM]
            self.imprint_regressions(data[rows])

    def imprint_regressions(self, sample: Examples) -> None:
        """Start each new class at the ridge regression of its label on the present features."""
        features, labels, head = self.net.embed(sample.images), sample.labels, self.net.head
        centred = features - features.mean(0)
        covariance = shrunk(centred.T @ centred / len(sample), IMPRINT_SHRINKAGE)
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
        return self.losses_of(*self.with_replay(batch), fresh=len(batch.images))

    def losses_of(self, images: Tensor, labels: Labels, fresh: int) -> tuple[Losses, Outputs]:
        """The first `fresh` images are the stream's, and the rest are exemplars."""
        outputs, labels = self.net(images), labels.only(self.seen)
        logits = outputs.logits
        losses = {"observed": self.criterion(logits, labels.only(labels.observed))}
        if self.propagate and self.task > 0 and self.net.multi_label:
            losses["propagated"] = self.criterion(logits, labels.only(~labels.observed))
        elif self.propagate and self.task > 0:
            losses["propagated"] = TEACHER_TEMPERATURE**2 * softmax_divergence(
                logits, self.teacher(images).logits, self.old, TEACHER_TEMPERATURE
            )
        if self.absence and self.buffer:
            # A task's images all show one of its classes. Only the memory can show none.
            hidden = self.new & ~self.old & ~labels.known
            hidden[:fresh].zero_()  # assigning False would break a CUDA graph
            absent = labels.infer(hidden, 0.0).only(hidden)
            losses["absent"] = self.absence * self.criterion(logits, absent)
        return losses, outputs

    def end_task(self, data: Examples) -> None:
        stored = self.buffer.stored
        if self.propagate and (self.new & ~stored.labels.known).any():
            guesses = self.net.score(stored.images).sigmoid()
            self.buffer.relabel(stored.labels.infer(self.new, guesses))
        if isinstance(self.net.head, DiscriminantHead):
            self.net.head.fit(self.views(Examples.cat(stored, data)))
        super().end_task(data)
        self.teacher.load_state_dict(self.net.state_dict())

    def views(self, examples: Examples) -> dict[int, Tensor]:
        """The unit features of augmented images, for each class that has any."""
        positive, views = examples.labels.positive, {}
        for index in positive.any(0).nonzero().flatten().tolist():
            rows = positive[:, index].nonzero().flatten()
            rows = rows[torch.randperm(len(rows), device=rows.device)].repeat(VIEWS_AN_IMAGE)
            images = self.augment(examples[rows[:VIEWS_A_CLASS]].pixels)
            with self.net.uncached():
                views[index] = F.normalize(self.net.embed(images))
        return views


BLP = BalancedPropagation
