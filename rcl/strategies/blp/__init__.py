"""Balanced label propagation: one method for long tails and for hidden labels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.data.examples import Batch, Examples
from rcl.data.images.mapped import Images
from rcl.data.samplers import ClassBalancedSampler
from rcl.discriminant.incremental import IncrementalDiscriminant
from rcl.discriminant.single_label import by_corrected_angle
from rcl.losses.distillation import softmax_divergence
from rcl.models.heads import HeadSpec
from rcl.models.heads.fitted import DiscriminantHead, ReadoutHead
from rcl.models.method_additions.frozen_twin import FrozenTwin
from rcl.models.method_additions.rotations import (
    ROTATIONS,
    FourRotations,
    check_square,
    randomly_rotated,
)
from rcl.models.method_additions.views import FourViews, Views
from rcl.models.network import Network, Outputs
from rcl.strategies.base import Losses, PlainSteps
from rcl.strategies.blp.classifiers import augmented_features, block_features, imprint, tempering
from rcl.strategies.replay import Replay
from rcl.strategies.stage import Stage

COSINE_TEMPERATURE = 0.1
TEACHER_TEMPERATURE = 2.0
RUNNING_SETTINGS = ("multilayer", "centres", "four_views", "carry_means", "rotations")


@dataclass
class BalancedPropagation(Replay):
    """Replay in which the last task's network says what each image shows of the old classes.

    conf/strategy/blp.yaml explains the settings.
    """

    classifier: str
    propagate: bool
    imprint: bool = False
    absence: float = 0.0
    _: KW_ONLY
    averaging: float = 0.0
    later_epochs_share: float = 1.0
    later_lr_share: float = 1.0
    multilayer: bool = False
    centres: bool = False
    four_views: bool = False
    carry_means: bool = False
    rotations: bool = False
    adapted_share: float | None = None

    has_teacher = True

    @property
    def twin(self) -> FrozenTwin | None:
        return None if self.adapted_share is None else self.net.additions[0]

    def plain_first_task(self) -> PlainSteps | None:
        return None if self.rotations else PlainSteps("observed", only_seen=True)

    def head(self) -> HeadSpec:
        if self.classifier != "running":
            return HeadSpec(self.classifier, COSINE_TEMPERATURE)
        proxies = ROTATIONS if self.rotations else None
        return HeadSpec("readout", COSINE_TEMPERATURE, layers="blocks", proxies=proxies)

    def remark(self) -> str | None:
        spec = self.net.backbone_spec
        if not self.twin or self.discriminant.moments.images or spec.is_pretrained or spec.part:
            return None
        return "This preset needs a pretrained backbone, and this one is random. Use strategy=blp."

    def setup(self) -> None:
        self.check_settings()
        classes, multi_label = len(self.new), self.net.multi_label
        if self.adapted_share is not None:
            features = self.net.add(FrozenTwin).net.features
        elif self.classifier == "running":
            features = self.net.head.readout.weight.shape[1]
        else:
            return
        self.discriminant = IncrementalDiscriminant(features, classes, multi_label=multi_label)

    def check_settings(self) -> None:
        if self.net.multi_label and self.classifier != "linear":
            raise UserError("On multi-label data, use strategy=blp, with classifier=linear.")
        if self.net.multi_label and self.averaging:  # the thresholds are fitted before it
            raise UserError("strategy.averaging needs single-label data. Leave it out.")
        if self.absence and not self.net.multi_label:
            raise UserError("strategy.absence needs multi-label data. Leave it out.")
        if self.classifier == "running":
            if self.adapted_share is not None:
                raise UserError("strategy.adapted_share clashes with classifier=running. Give one.")
        elif idle := [name for name in RUNNING_SETTINGS if getattr(self, name)]:
            raise UserError(f"strategy.{idle[0]} needs strategy.classifier=running.")

    def withdraw(self, learned: Examples) -> None:
        if self.twin or self.classifier == "running":
            self.discriminant.recognise(learned)

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        if self.rotations:
            check_square(data.images, instead="blp_many")
        if self.twin:
            frozen = self.twin.net
            self.discriminant.add(data, frozen.embed, labelled=self.new)
            self.discriminant.write(frozen.head, frozen.thresholds)
            self.weigh_twin(adapted_scale=1)
        if self.classifier in ("discriminant", "running"):
            self.net.head.forget_fit()
        has_learned = self.task > 0 or self.net.backbone_spec.is_pretrained or self.twin
        if self.imprint and has_learned:
            imprint(self.net, data, self.new & ~self.old)

    def training_data(self, data: Examples) -> Examples:
        if not (self.propagate and (self.old & ~data.labels.known).any()):
            return data
        guesses = self.teacher.score(data.images).sigmoid()
        return replace(data, labels=data.labels.infer(self.old, guesses))

    def task_stages(self, data: Examples) -> Sequence[Stage]:
        sampler = ClassBalancedSampler() if self.twin and not self.net.multi_label else None
        if self.task == 0:
            return [Stage(sampler=sampler)]
        epochs = max(1, round(self.later_epochs_share * self.settings.epochs))
        settings = {"epochs": epochs, "lr": self.later_lr_share * self.settings.lr}
        return [Stage(sampler=sampler, settings=settings)]

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        images, labels = self.with_replay(batch)
        if self.rotations:
            images, rotations = randomly_rotated(images)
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
            hidden[: len(batch.images)].zero_()  # assigning False would break a CUDA graph
            absent = labels.infer(hidden, 0.0).only(hidden)
            losses["absent"] = self.absence * self.criterion(logits, absent)
        if self.rotations:
            # Each rotation of a class is a class (Lee et al., 2020). Two terms fit any criterion.
            by_rotation = cast(ReadoutHead, self.net.head).by_proxy(outputs.features)
            within_class = (by_rotation * labels.values[:, :, None]).sum(1)
            losses["turn"] = F.cross_entropy(within_class, rotations)
        return losses, outputs

    @torch.no_grad()
    def fit_classifier(self, data: Examples) -> None:
        head = self.net.head
        if isinstance(head, DiscriminantHead):
            examples = Examples.cat(self.buffer.stored, data)
            head.fit(augmented_features(self.net, examples, self.augment))
            if self.twin:
                self.weigh_twin(adapted_scale=tempering(head))
        elif self.classifier == "running":
            if self.task == 0:
                self.add_views()  # not earlier, so that their ablation shares the first task
            elif self.carry_means:
                self.discriminant.moments.move_classes(self.drifts().cpu())
            self.discriminant.add(data, partial(self.features, self.net), labelled=self.new)
            # Its folds cannot choose the rule, as the network has trained on their images.
            self.discriminant.write(head.readout, self.net.thresholds, rule=by_corrected_angle)

    def end_task(self, data: Examples) -> None:
        if self.averaging and self.task > 0:
            self.average_with_teacher()
        stored = self.buffer.stored
        if self.propagate and (self.new & ~stored.labels.known).any():
            guesses = self.net.score(stored.images).sigmoid()
            self.buffer.relabel(stored.labels.infer(self.new, guesses))
        self.fit_classifier(data)
        super().end_task(data)

    def average_with_teacher(self) -> None:
        earlier = self.teacher.backbone.state_dict()
        for name, tensor in self.net.backbone.state_dict().items():
            if tensor.is_floating_point():
                tensor.lerp_(earlier[name], self.averaging)

    def add_views(self) -> None:
        views = Views.under(self.settings.augmentation, wanted=self.four_views)
        if views.any:
            self.net.add(FourViews, mirror=views.mirror)
        if self.rotations:
            self.net.add(FourRotations, four_views=views.any, mirror=views.mirror)

    def features(self, net: Network, images: Images) -> Tensor:
        return block_features(net, images, multilayer=self.multilayer, centres=self.centres)

    def drifts(self) -> Tensor:
        """How far this task has moved each class's exemplars, on average."""
        stored = self.buffer.stored
        moves = self.features(self.net, stored.images) - self.features(self.teacher, stored.images)
        members = stored.labels.values
        return members.T @ moves / members.sum(0).clamp_min(1)[:, None]

    def weigh_twin(self, adapted_scale: float) -> None:
        share = self.adapted_share or 0
        self.net.additions[0].weights.copy_(torch.tensor([1 - share, share * adapted_scale]))
