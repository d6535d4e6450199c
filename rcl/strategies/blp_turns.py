"""BLP for many classes, which also learns by which quarter an image was turned."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.examples import Batch, Examples
from rcl.data.images.mapped import Images
from rcl.models.addition.rotations import TURNS, FourTurns, check_square, randomly_turned
from rcl.models.heads import HeadSpec
from rcl.models.network import Network, Outputs
from rcl.strategies.base import Losses
from rcl.strategies.blp_many import ManyClassPropagation


@dataclass(kw_only=True)
class TurnedPropagation(ManyClassPropagation):
    """Each turn of a class is a class of its own (Lee et al., 2020), so the features keep more."""

    later_settings = (
        *("propagate", "multilayer", "centres", "four_views", "carry_means", "averaging"),
        *("later_epochs_share", "later_lr_share"),
    )

    def head(self) -> HeadSpec:
        return replace(super().head(), proxies=TURNS)

    def start_task(self, data: Examples) -> None:
        check_square(data.images, instead="blp_many")
        super().start_task(data)

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        """Class and turn are predicted jointly, in two terms so that any criterion fits."""
        images, labels = self.with_replay(batch)
        images, turns = randomly_turned(images)
        losses, outputs = self.losses_of(images, labels, len(batch.images))
        logits = self.readout_head.by_proxy(outputs.features)
        within_class = (logits * labels.values[:, :, None]).sum(1)
        return losses | {"turn": F.cross_entropy(within_class, turns)}, outputs

    def add_views(self) -> None:
        super().add_views()
        self.net.add(FourTurns, four_views=self.four_views)

    def features(self, net: Network, images: Images) -> Tensor:
        turns = next(each for each in net.additions if isinstance(each, FourTurns))
        others = self.ablated(turns.embed(net, images)).flatten(1)
        return torch.cat([super().features(net, images), others], dim=1)
