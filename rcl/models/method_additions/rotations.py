"""An image rotated by each quarter, for a network that has learned to tell the rotations apart."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.data.images.mapped import Images, in_parts
from rcl.models.addition import Addition
from rcl.models.heads.trained import UprightCosineHead
from rcl.models.method_additions.views import further_views
from rcl.models.network import Network

ROTATIONS = 4


class FourRotations(Addition):
    """Adds the readout of the three rotated images to the scores of the upright one."""

    def __init__(self, net: Network, four_views: bool, mirror: bool = True) -> None:
        super().__init__()
        self.four_views, self.mirror = four_views, mirror

    def embed(self, net: Network, images: Images) -> Tensor:
        """As [images, rotations, features], without the upright image."""
        with net.uncached():
            return torch.cat([self._embed(net, part) for part in in_parts(images, net.pass_size)])

    def _embed(self, net: Network, images: Tensor) -> Tensor:
        views = [images, *further_views(images, self.mirror)] if self.four_views else [images]
        by_rotation = [
            torch.stack([net.embed(rotated(view, rotation)) for view in views]).mean(0)
            for rotation in range(1, ROTATIONS)
        ]
        return torch.stack(by_rotation, dim=1)

    def change_scores(self, scores: Tensor, images: Images, net: Network) -> Tensor:
        weight = net.head.readout.weight[:, net.features :]
        return scores + F.linear(self.embed(net, images).flatten(1), weight)


class MeanOfRotations(FourRotations):
    """Each rotation of an image is scored by its own proxies, and the scores are averaged."""

    def change_scores(self, scores: Tensor, images: Images, net: Network) -> Tensor:
        features = self.embed(net, images)
        for rotation in range(1, ROTATIONS):
            scores = scores + logits_by_rotation(net, features[:, rotation - 1])[:, rotation]
        return scores / ROTATIONS


def logits_by_rotation(net: Network, features: Tensor) -> Tensor:
    """As [images, rotations, classes], with any multipliers of the classes."""
    head = cast(UprightCosineHead, net.head)
    return net.changed_logits(head.scale * head.proxy_cosines(features).transpose(1, 2))


def check_square(images: Images, instead: str) -> None:
    height, width = images.shape[1:3]
    if height != width:
        raise UserError(
            f"A strategy with rotations needs square images, and these are {width} by {height} "
            f"pixels. Use strategy={instead}."
        )


def rotated(images: Tensor, rotation: int) -> Tensor:
    """Anticlockwise, by so many quarters."""
    return images.rot90(rotation, (1, 2)).contiguous()


def each_rotated(images: Tensor, rotations: Tensor) -> Tensor:
    """Each square image by its own number of quarters."""
    choices = torch.stack([rotated(images, rotation) for rotation in range(ROTATIONS)])
    return choices[rotations, torch.arange(len(images), device=images.device)]


def randomly_rotated(images: Tensor) -> tuple[Tensor, Tensor]:
    """The rotated images, and each one's number of quarters."""
    rotations = torch.randint(ROTATIONS, (len(images),), device=images.device)
    return each_rotated(images, rotations), rotations
