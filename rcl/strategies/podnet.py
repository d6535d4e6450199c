import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from rcl.base.errors import UserError
from rcl.data.examples import Batch
from rcl.losses.distillation import cosine_distance, pooled_map_distance
from rcl.models.backbones.layers import outputs_of
from rcl.models.heads import HeadSpec
from rcl.models.method_additions.signed_features import SignedFeatures
from rcl.models.network import Network, Outputs
from rcl.strategies.base import Losses
from rcl.strategies.two_stage import Distilling


@dataclass(kw_only=True)
class PODNet(Distilling):
    """PODNet (Douillard et al., 2020): distil each stage's pooled maps, under a head of proxies."""

    proxies: int
    spatial_weight: float
    feature_weight: float

    def head(self) -> HeadSpec:
        return HeadSpec("scaled_cosine", proxies=self.proxies)

    def setup(self) -> None:
        super().setup()
        self.net.add(SignedFeatures)
        with self.net.evaluating():
            _, maps = with_maps(self.net, self.buffer.columns["images"][:1])
        if not all(each.dim() == 4 for each in maps):
            raise UserError("PODNet distils feature maps. Use a convolutional backbone.")

    def parameters(self) -> Iterable[Any]:
        return [*self.net.backbone.parameters(), self.head_rows(self.new), self.net.head.scale]

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        outputs, maps = with_maps(self.net, batch.images)
        losses = {"classification": self.criterion(outputs.logits, batch.labels.only(self.seen))}
        if self.task > 0:
            factor = math.sqrt(self.seen_classes / self.new_classes)
            targets, target_maps = with_maps(self.teacher, batch.images)
            spatial = pooled_map_distance(maps, target_maps)
            losses["spatial"] = factor * self.spatial_weight * spatial
            flat = cosine_distance(outputs.features, targets.features)
            losses["features"] = factor * self.feature_weight * flat
        return losses, outputs


def with_maps(net: Network, images: Tensor) -> tuple[Outputs, list[Tensor]]:
    with outputs_of(list(net.backbone.stages)) as maps, net.uncompiled():
        return net(images), maps
