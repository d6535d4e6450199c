"""Test-time augmentation: an image, its enlarged middle, and the mirror image of each."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.augment import Augmentation, mirrors
from rcl.data.images.mapped import Images, in_parts
from rcl.models.addition import Addition
from rcl.models.network import Network

MARGIN = 0.1  # the share of each side that the enlarged view leaves out, at both ends


class FourViews(Addition):
    """A linear head then scores the mean of the views' features, at a pass for each."""

    def __init__(self, net: Network, mirror: bool = True) -> None:
        super().__init__()
        self.mirror = mirror

    def embed(self, net: Network, images: Images) -> Tensor:
        return self._mean(net.embed(images), self._further_features(net, images))

    def change_scores(self, scores: Tensor, images: Images, net: Network) -> Tensor:
        return self._mean(scores, net.head_scores(self._further_features(net, images)))

    def _mean(self, plain: Tensor, further: Tensor) -> Tensor:
        """The image's own part comes ready, so that scoring does not repeat its pass."""
        count = 3 if self.mirror else 1
        return (plain + count * further) / (count + 1)

    def _further_features(self, net: Network, images: Images) -> Tensor:
        """The mean of the views that are not the image itself."""
        with net.uncached():
            parts = (further_views(part, self.mirror) for part in in_parts(images, net.pass_size))
            return torch.cat([torch.stack([*map(net.embed, views)]).mean(0) for views in parts])


class Views(NamedTuple):
    """Those that a test may use, as training has met their like."""

    any: bool
    mirror: bool

    @classmethod
    def under(cls, augmentation: str | Augmentation, *, wanted: bool) -> "Views":
        return cls(wanted and augmentation != "none", mirrors(augmentation))


def further_views(images: Tensor, mirror: bool) -> list[Tensor]:
    height, width = images.shape[1:3]
    top, left = round(MARGIN * height), round(MARGIN * width)
    middle = images[:, top : height - top, left : width - left].permute(0, 3, 1, 2).float()
    enlarged = F.interpolate(middle, (height, width), mode="bilinear").permute(0, 2, 3, 1)
    return [images.flip(2), enlarged, enlarged.flip(2)] if mirror else [enlarged]
