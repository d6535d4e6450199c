from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.examples import Examples
from rcl.models.heads import HeadSpec
from rcl.models.network import Network
from rcl.strategies.base import Strategy

TEMPERATURE = 0.1  # spreads the scores, and changes no decision


@dataclass
class NearestClassMean(Strategy):
    """The nearest mean of a frozen backbone's normalised features (Mensink et al., 2013).

    A multi-label class has two means: of the images that show it, and of those known not to.
    """

    takes_steps = False

    def head(self) -> HeadSpec:
        return HeadSpec("cosine", TEMPERATURE)

    def remark(self) -> str | None:
        is_continued = self.counts.any()  # then its weights are the earlier run's
        return None if is_continued else random_backbone_remark(self.net)

    def setup(self) -> None:
        weight = self.net.head.weight
        self.sums = weight.new_zeros(2, *weight.shape)  # of each class's positives and negatives
        self.counts = weight.new_zeros(2, len(weight), 1)

    @torch.no_grad()
    def start_task(self, data: Examples) -> None:
        """All learning happens here, so that the thresholds are fitted to its result."""
        self.count(F.normalize(self.net.embed(data.images)), sides(data))
        present, absent = F.normalize(self.sums, dim=2)
        self.net.head.weight.copy_(present - absent if self.net.multi_label else present)

    def count(self, features: Tensor, sides: Tensor) -> None:
        self.sums += sides @ features
        self.counts += sides.sum(2, keepdim=True)


def random_backbone_remark(net: Network) -> str | None:
    if net.backbone_spec.is_pretrained or net.backbone_spec.part:
        return None
    return "This method never trains its backbone, which is random here. Use backbone=timm."


def sides(data: Examples) -> Tensor:
    """[2, classes, images]: where a class is present, and where it is known to be absent."""
    positive = data.labels.positive
    return torch.stack([positive.T, (data.labels.known & ~positive).T]).float()


NCM = NearestClassMean
