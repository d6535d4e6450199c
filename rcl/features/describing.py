"""An image's features from several layers, by which images are compared with each other."""

import torch
from torch import Tensor

from rcl.data.images.mapped import Images
from rcl.models.backbones.layers import unit_joined
from rcl.models.network import Network


def summaries_of(net: Network, images: Images) -> list[list[Tensor]]:
    """In parts, and from the feature cache if the network has one."""
    if net.frozen_features and net.frozen_features.serves(images):
        return list(net.frozen_features.summaries(images))
    return [net.summaries(part) for part in images.split(net.pass_size)]


def scored_and_described(net: Network, images: Images) -> tuple[Tensor, Tensor]:
    """The logits and the features. One pass gives both, unless the network has additions."""
    parts = summaries_of(net, images)
    features = torch.cat([*map(unit_joined, parts)])
    if net.additions:
        return net.score(images), features
    return net.score_features(map(net.head_spec.read, parts), images), features
