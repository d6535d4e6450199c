"""CSC's classifier: a vector for each class, passed through two graphs over the classes."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.models.addition import Addition
from rcl.models.backbones.small import BatchNorm
from rcl.models.network import Network

SLOPE = 0.2  # of the leaky ReLU


class ClassGraph(Addition):
    """It appends its logits to the features, and fixes the head to pass just those on."""

    seen: Tensor  # the classes that are nodes so far

    def __init__(self, net: Network, width: int) -> None:
        super().__init__()
        if net.backbone_spec.part or net.backbone_spec.architecture == "transformers":
            raise UserError("CSC needs the last feature map. Use a built-in or a timm backbone.")
        channels, classes = net.features, len(net.class_names)
        self.activation = nn.Linear(channels, classes, bias=False)
        self.transform = nn.Linear(channels, width)
        self.general_edges = nn.Linear(classes, classes, bias=False)
        self.general = nn.Linear(width, width)
        self.summary, self.summary_norm = nn.Linear(width, width), BatchNorm(width)
        self.specific_edges = nn.Linear(2 * width, classes)
        self.specific = nn.Linear(width, width)
        self.classifier = nn.Linear(width, classes)
        self.register_buffer("seen", torch.zeros(classes, dtype=torch.bool))

        self.last_maps: list[Tensor] = []
        net.backbone.stages[-1].register_forward_hook(self.keep)
        net.widen_head(classes)
        for weight in net.head.requires_grad_(False).parameters():
            weight.zero_()
        net.head.weight[:, channels:].diagonal().fill_(1)

    def class_parameters(self) -> list[nn.Parameter]:
        """Those with a part for each class."""
        layers = (self.activation, self.general_edges, self.specific_edges, self.classifier)
        return [parameter for layer in layers for parameter in layer.parameters()]

    def keep(self, stage: nn.Module, inputs: Any, maps: Tensor) -> None:
        self.last_maps[:] = [maps]

    def change_features(self, features: Tensor, maps: Tensor) -> Tensor:
        last = self.last_maps.pop()
        if last.dim() == 4 and last.shape[1] == self.transform.in_features:
            last = last.movedim(1, 3)
        with torch.autocast(last.device.type, enabled=False):
            return torch.cat([features.float(), self.logits(last.flatten(1, -2).float())], dim=1)

    def logits(self, places: Tensor) -> Tensor:
        """From [images, places, channels]: the mean of the graph's answer and the maps' maxima."""
        activations = self.activation(places)
        vectors = activations.softmax(1).mT @ self.transform(places)
        nodes = vectors + self.through_graphs(vectors * self.seen[:, None])
        by_graph = (nodes * self.classifier.weight).sum(2) + self.classifier.bias
        return (by_graph + activations.amax(1)) / 2

    def through_graphs(self, nodes: Tensor) -> Tensor:
        """One graph is learned for all images, and the next is computed from the image."""
        mixed = F.leaky_relu(self.general_edges(nodes.mT).mT, SLOPE)
        nodes = (nodes + F.leaky_relu(self.general(mixed), SLOPE)) * self.seen[:, None]
        summary = self.summary(nodes.sum(1) / self.seen.sum().clamp_min(1))
        summary = F.leaky_relu(self.summary_norm(summary[:, :, None, None]).flatten(1), SLOPE)
        edges = self.specific_edges(torch.cat([summary[:, None].expand_as(nodes), nodes], dim=2))
        mixed = F.leaky_relu(edges.sigmoid() @ nodes, SLOPE)
        return F.leaky_relu(self.specific(mixed), SLOPE)
