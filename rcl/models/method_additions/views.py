"""Test-time augmentation: an image, its enlarged middle, and the mirror image of each."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.images.mapped import Images, in_parts
from rcl.models.addition import Addition
from rcl.models.network import Network

MARGIN = 0.1  # the share of each side that the enlarged view leaves out, at both ends


class FourViews(Addition):
    """A linear head then scores the mean of the views' features, which costs four passes."""

    def __init__(self, net: Network) -> None:
        super().__init__()

    def embed(self, net: Network, images: Images) -> Tensor:
        return mean_of_four(net.embed(images), further_features(net, images))

    def change_scores(self, scores: Tensor, images: Images, net: Network) -> Tensor:
        return mean_of_four(scores, net.head_scores(further_features(net, images)))


def mean_of_four(plain: Tensor, further: Tensor) -> Tensor:
    """The image's own part comes ready, so that scoring does not repeat its pass."""
    return (plain + 3 * further) / 4


def further_features(net: Network, images: Images) -> Tensor:
    """The mean of the three views that are not the image itself."""
    with net.uncached():
        parts = map(further_views, in_parts(images, net.pass_size))
        return torch.cat([torch.stack([*map(net.embed, views)]).mean(0) for views in parts])


def further_views(images: Tensor) -> list[Tensor]:
    height, width = images.shape[1:3]
    top, left = round(MARGIN * height), round(MARGIN * width)
    middle = images[:, top : height - top, left : width - left].permute(0, 3, 1, 2).float()
    enlarged = F.interpolate(middle, (height, width), mode="bilinear").permute(0, 2, 3, 1)
    return [images.flip(2), enlarged, enlarged.flip(2)]
