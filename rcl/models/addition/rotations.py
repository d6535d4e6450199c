"""An image at each quarter turn, for a network that has learned to tell the turns apart."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.data.images.mapped import Images
from rcl.models.addition import Addition
from rcl.models.addition.views import further_views
from rcl.models.heads import ReadoutHead, UprightCosineHead, in_parts
from rcl.models.network import Network

TURNS = 4


class FourTurns(Addition):
    """Adds the readout of the three turned images to the scores of the upright one."""

    def __init__(self, net: Network, four_views: bool) -> None:
        super().__init__()
        self.four_views = four_views

    def embed(self, net: Network, images: Images) -> Tensor:
        """As [images, turns, features], without the upright image."""
        with net.uncached():
            return torch.cat([self._embed(net, part) for part in in_parts(images, net.pass_size)])

    def _embed(self, net: Network, images: Tensor) -> Tensor:
        views = [images, *further_views(images)] if self.four_views else [images]
        by_turn = [
            torch.stack([net.embed(turned(view, turn)) for view in views]).mean(0)
            for turn in range(1, TURNS)
        ]
        return torch.stack(by_turn, dim=1)

    def change_scores(self, scores: Tensor, images: Images, net: Network) -> Tensor:
        weight = cast(ReadoutHead, net.head).readout.weight[:, net.features :]
        return scores + F.linear(self.embed(net, images).flatten(1), weight)


class MeanOfTurns(FourTurns):
    """Each turn of an image is scored by the proxies of that turn, and the scores are averaged."""

    def change_scores(self, scores: Tensor, images: Images, net: Network) -> Tensor:
        features = self.embed(net, images)
        for turn in range(1, TURNS):
            scores = scores + logits_by_turn(net, features[:, turn - 1])[:, turn]
        return scores / TURNS


def logits_by_turn(net: Network, features: Tensor) -> Tensor:
    """As [images, turns, classes], with any multipliers of the classes."""
    head = cast(UprightCosineHead, net.head)
    return net.changed_logits(head.scale * head.proxy_cosines(features).transpose(1, 2))


def check_square(images: Images, instead: str) -> None:
    height, width = images.shape[1:3]
    if height != width:
        raise UserError(
            f"A strategy with turns needs square images, and these are {width} by {height} "
            f"pixels. Use strategy={instead}."
        )


def turned(images: Tensor, turn: int) -> Tensor:
    """Anticlockwise, by so many quarters."""
    return images.rot90(turn, (1, 2)).contiguous()


def each_turned(images: Tensor, turns: Tensor) -> Tensor:
    """Each square image by its own number of quarters."""
    choices = torch.stack([turned(images, turn) for turn in range(TURNS)])
    return choices[turns, torch.arange(len(images), device=images.device)]


def randomly_turned(images: Tensor) -> tuple[Tensor, Tensor]:
    """The turned images, and each one's number of quarters."""
    turns = torch.randint(TURNS, (len(images),), device=images.device)
    return each_turned(images, turns), turns
