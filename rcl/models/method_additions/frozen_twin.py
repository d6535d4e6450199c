"""The pretrained backbone as it came, beside the one that trains."""

from dataclasses import replace

import torch
from torch import Tensor

from rcl.data.images.mapped import Images
from rcl.models.addition import Addition
from rcl.models.heads import HeadSpec
from rcl.models.network import Network


class FrozenTwin(Addition):
    """A frozen network with a head of its own. The scores are a weighted sum of the two."""

    weights: Tensor  # of the frozen scores and of the adapted ones

    def __init__(self, net: Network) -> None:
        super().__init__()
        self.net = Network(
            replace(net.backbone_spec, pretrained=False, weights=None, frozen=True),
            HeadSpec(layers="several"),
            class_names=net.class_names,
            multi_label=net.multi_label,
            mean=net.mean.tolist(),
            std=net.std.tolist(),
            side=net.side,
        ).requires_grad_(False)
        self.net.backbone.load_state_dict(net.backbone.state_dict())
        self.register_buffer("weights", torch.tensor([1.0, 0.0]))
        self.follow(net)

    def follow(self, net: Network) -> None:
        self.net.bf16, self.net.pass_size = net.bf16, net.pass_size

    def change_scores(self, scores: Tensor, images: Images, net: Network) -> Tensor:
        self.follow(net)
        return self.weights[0] * self.net.score(images) + self.weights[1] * scores
