"""BLP for many classes, of which the last have a handful of images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.rules import check_range
from rcl.data.examples import Examples
from rcl.data.images.mapped import Images
from rcl.discriminant.incremental import IncrementalDiscriminant
from rcl.discriminant.single_label import by_angle
from rcl.models.addition.views import FourViews
from rcl.models.heads import HeadSpec, ReadoutHead
from rcl.models.network import Network
from rcl.strategies.base import PlainSteps
from rcl.strategies.blp import COSINE_TEMPERATURE, BalancedPropagation, Classifier
from rcl.strategies.stage import Stage


@dataclass(kw_only=True)
class ManyClassPropagation(BalancedPropagation):
    """BLP trains the network, and BDA's discriminant predicts from all of its blocks."""

    classifier: Classifier = field(default="discriminant", init=False)
    propagate: bool = True
    multilayer: bool = True
    centres: bool = True
    four_views: bool = True
    carry_means: bool = True
    averaging: float = 0.5
    later_epochs_share: float = 0.3
    later_lr_share: float = 0.3

    def plain_first_task(self) -> PlainSteps | None:
        return super().plain_first_task()

    def head(self) -> HeadSpec:
        return HeadSpec("readout", COSINE_TEMPERATURE, layers="blocks")

    def setup(self) -> None:
        check_range("strategy.averaging", self.averaging, at_least=0, at_most=1)
        check_range("strategy.later_epochs_share", self.later_epochs_share, above=0, at_most=1)
        check_range("strategy.later_lr_share", self.later_lr_share, above=0, at_most=1)
        if self.net.multi_label:
            raise UserError("On multi-label data, use strategy=blp.")
        super().setup()
        classes, features = self.readout_head.readout.weight.shape
        self.discriminant = IncrementalDiscriminant(features, classes, multi_label=False)

    @property
    def readout_head(self) -> ReadoutHead:
        return cast(ReadoutHead, self.net.head)

    def start_task(self, data: Examples) -> None:
        self.readout_head.forget_fit()

    def task_stages(self, data: Examples) -> Sequence[Stage]:
        if self.task == 0:
            return [Stage()]
        epochs = max(1, round(self.later_epochs_share * self.settings.epochs))
        return [Stage(settings={"epochs": epochs, "lr": self.later_lr_share * self.settings.lr})]

    @torch.no_grad()
    def end_task(self, data: Examples) -> None:
        if self.task == 0:
            self.add_views()  # not earlier, so that their ablation shares the first task
        if self.task > 0:
            self.average_with_teacher()
            if self.carry_means:
                self.discriminant.moments.move_classes(self.drifts().cpu())
        self.discriminant.add(data, partial(self.features, self.net), labelled=self.new)
        # Its folds cannot choose the rule, as the network has trained on their images.
        self.discriminant.write(self.readout_head.readout, self.net.thresholds, rule=by_angle)
        super().end_task(data)

    def add_views(self) -> None:
        if self.four_views:
            self.net.add(FourViews)

    def features(self, net: Network, images: Images) -> Tensor:
        views = next((each for each in net.additions if isinstance(each, FourViews)), None)
        return self.ablated(views.embed(net, images) if views else net.embed(images))

    def ablated(self, features: Tensor) -> Tensor:
        """The ablations blank features, and so keep the head, the exemplars and the steps."""
        backbone = self.net.backbone
        if not self.centres:
            features[..., : len(backbone.last_blocks()) * backbone.features] = 0
        if not self.multilayer:
            features[..., : -backbone.features] = 0
        return features

    def average_with_teacher(self) -> None:
        earlier = self.teacher.backbone.state_dict()
        for name, tensor in self.net.backbone.state_dict().items():
            if tensor.is_floating_point():
                tensor.lerp_(earlier[name], self.averaging)

    def drifts(self) -> Tensor:
        """How far this task has moved each class's exemplars, on average."""
        stored = self.buffer.stored
        moves = self.features(self.net, stored.images) - self.features(self.teacher, stored.images)
        members = stored.labels.values
        return members.T @ moves / members.sum(0).clamp_min(1)[:, None]
