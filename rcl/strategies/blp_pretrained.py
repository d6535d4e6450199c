"""BLP for a pretrained backbone, whose adapted copy corrects the frozen answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional as F

from rcl.base.rules import check_range
from rcl.data.examples import Examples
from rcl.data.samplers import ClassBalancedSampler
from rcl.discriminant.incremental import IncrementalDiscriminant
from rcl.models.addition.frozen_twin import FrozenTwin
from rcl.models.heads import DiscriminantHead
from rcl.strategies.blp import BalancedPropagation
from rcl.strategies.stage import Stage

IMPRINTED_FROM = 1024  # images, at most
ADAPTED_LEAD = 6.0  # logits by which a class's mean may lead the average class


@dataclass(kw_only=True)
class PretrainedPropagation(BalancedPropagation):
    """BDA on the backbone as it came forgets nothing, and BLP adapts a copy to the images."""

    adapted_share: float = 0.25

    @property
    def twin(self) -> FrozenTwin:
        return self.net.additions[0]

    def remark(self) -> str | None:
        spec = self.net.backbone_spec
        if self.discriminant.moments.images or spec.is_pretrained or spec.part:
            return None
        return (
            "This method rests on a pretrained backbone, and this one is random. Use strategy=blp."
        )

    def setup(self) -> None:
        check_range("strategy.adapted_share", self.adapted_share, at_least=0, at_most=1)
        frozen = self.net.add(FrozenTwin).net
        self.discriminant = IncrementalDiscriminant(
            frozen.features, len(frozen.class_names), multi_label=frozen.multi_label
        )
        super().setup()

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        frozen = self.twin.net
        self.discriminant.add(data, frozen.embed, labelled=self.new)
        self.discriminant.write(frozen.head, frozen.thresholds)
        self.weigh(adapted_scale=1)
        super().start_task(data)
        if not self.net.multi_label:
            self.imprint_means(data)

    def imprint_means(self, data: Examples) -> None:
        """A random row would send its first, large gradients into the pretrained weights."""
        sample = data[torch.randperm(len(data), device=self.new.device)[:IMPRINTED_FROM]]
        features, weight = F.normalize(self.net.embed(sample.images)), self.net.head.weight
        directions = F.normalize(sample.labels.values.T @ features)
        directions -= F.normalize(features.mean(0), dim=0)
        fresh = self.new & ~self.old & sample.labels.positive.any(0)
        fresh &= directions.norm(dim=1) > 1e-4  # a task's only class is its mean
        weight[fresh] = (F.normalize(directions) * weight.norm(dim=1, keepdim=True))[fresh]

    def task_stages(self, data: Examples) -> Sequence[Stage]:
        return [Stage(sampler=None if self.net.multi_label else ClassBalancedSampler())]

    def end_task(self, data: Examples) -> None:
        super().end_task(data)
        head = self.net.head
        if isinstance(head, DiscriminantHead):
            # It is fitted on images that it has trained on, so its confidence means nothing.
            present = head.means.any(1)
            scores = head.predict(head.means)[present][:, present]
            lead = float((scores.diagonal() - scores.mean(1)).mean().detach())
            self.weigh(adapted_scale=ADAPTED_LEAD / max(lead, ADAPTED_LEAD))

    def weigh(self, adapted_scale: float) -> None:
        weights = [1 - self.adapted_share, self.adapted_share * adapted_scale]
        self.twin.weights.copy_(torch.tensor(weights))
