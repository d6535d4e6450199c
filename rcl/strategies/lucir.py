import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

from torch import Tensor

from rcl.data.examples import Batch, Examples
from rcl.data.labels import Labels
from rcl.losses.distillation import cosine_distance
from rcl.models.heads import HeadSpec
from rcl.models.heads.trained import BELOW_ANY_COSINE, ScaledCosineHead
from rcl.models.method_additions.signed_features import SignedFeatures
from rcl.models.method_additions.views import FourViews, Views
from rcl.models.network import Outputs
from rcl.strategies.base import Losses
from rcl.strategies.two_stage import Distilling


@dataclass(kw_only=True)
class LUCIR(Distilling):
    """LUCIR (Hou et al., 2019): a cosine head, a constraint on the features, and a margin."""

    feature_weight: float
    margin: float
    negatives: int
    four_views: bool = False

    def head(self) -> HeadSpec:
        return HeadSpec("scaled_cosine")

    def setup(self) -> None:
        super().setup()
        self.net.add(SignedFeatures)

    def parameters(self) -> Iterable[Any]:
        return [*self.net.backbone.parameters(), self.head_rows(self.new), self.net.head.scale]

    def end_task(self, data: Examples) -> None:
        super().end_task(data)
        views = Views.under(self.settings.augmentation, wanted=self.four_views)
        if self.task == 0 and views.any:
            self.net.add(FourViews, mirror=views.mirror)

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs = self.net(batch.images)
        losses = {"classification": self.criterion(outputs.logits, batch.labels.only(self.seen))}
        if self.task > 0:
            cosines = cast(ScaledCosineHead, self.net.head).cosines(outputs.features)
            losses["features"] = self.feature_loss(outputs.features, batch.images)
            losses["margin"] = self.margin_loss(cosines, batch.labels)
        return losses, outputs

    def feature_loss(self, features: Tensor, images: Tensor) -> Tensor:
        weight = self.feature_weight * math.sqrt(self.old_classes / self.new_classes)
        return weight * cosine_distance(features, self.teacher(images).features)

    def margin_loss(self, cosines: Tensor, labels: Labels) -> Tensor:
        """An old image's own class must lead the new classes that come closest."""
        own = (cosines * labels.values).sum(1, keepdim=True)
        of_new = cosines.masked_fill(~self.new, BELOW_ANY_COSINE)
        closest = of_new.topk(min(self.negatives, self.new_classes)).values
        hinges = (self.margin - own + closest).relu().mean(1)
        is_old = (labels.values * (self.old & ~self.new)).sum(1)
        return (hinges * is_old).sum() / is_old.sum().clamp_min(1)
