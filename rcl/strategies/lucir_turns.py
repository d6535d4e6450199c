"""LUCIR with the rotations of `blp_turns`, for a fair comparison."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.examples import Batch, Examples
from rcl.data.labels import Labels
from rcl.models.heads import HeadSpec
from rcl.models.heads.trained import UprightCosineHead
from rcl.models.method_additions.rotations import (
    ROTATIONS,
    MeanOfRotations,
    check_square,
    logits_by_rotation,
    randomly_rotated,
)
from rcl.models.method_additions.views import Views
from rcl.models.network import Outputs
from rcl.strategies.base import Losses
from rcl.strategies.lucir import LUCIR


@dataclass(kw_only=True)
class TurnedLUCIR(LUCIR):
    """Both stages predict class and rotation jointly, and the margin holds within a rotation."""

    def head(self) -> HeadSpec:
        return HeadSpec("upright_cosine", proxies=ROTATIONS)

    def start_task(self, data: Examples) -> None:
        check_square(data.images, instead="lucir_lws_muon")
        super().start_task(data)

    def end_task(self, data: Examples) -> None:
        super().end_task(data)
        if self.task == 0:
            views = Views.under(self.settings.augmentation, wanted=self.four_views)
            self.net.add(MeanOfRotations, four_views=views.any, mirror=views.mirror)

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        images, rotations = randomly_rotated(batch.images)
        losses, outputs = self.joint_losses(images, batch.labels, rotations)
        if self.task > 0:
            cosines = cast(UprightCosineHead, self.net.head).proxy_cosines(outputs.features)
            within_rotation = cosines[
                torch.arange(len(rotations), device=rotations.device), :, rotations
            ]
            losses["features"] = self.feature_loss(outputs.features, images)
            losses["margin"] = self.margin_loss(within_rotation, batch.labels)
        return losses, outputs

    def seen_class_losses(self, batch: Batch) -> Losses:
        images, rotations = randomly_rotated(batch.images)
        return self.joint_losses(images, batch.labels, rotations)[0]

    def joint_losses(
        self, images: Tensor, labels: Labels, rotations: Tensor
    ) -> tuple[Losses, Outputs]:
        outputs = self.net(images)
        logits = logits_by_rotation(self.net, outputs.features)
        of_classes, within_class = logits.logsumexp(1), (logits * labels.values[:, None]).sum(2)
        losses = {
            "classification": self.criterion(of_classes, labels.only(self.seen)),
            "turn": F.cross_entropy(within_class, rotations),
        }
        return losses, outputs._replace(logits=of_classes)
