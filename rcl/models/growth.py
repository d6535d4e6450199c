"""Additions around the backbone: a further backbone, and corrections of the logits."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from rcl.models.addition import Addition
from rcl.models.network import Network


class ExtraBackbone(Addition):
    """A further backbone of the same kind, whose features follow the earlier ones.

    It starts as a copy of the latest one, or from random weights. The head grows with it.
    """

    def __init__(self, net: Network, copy_weights: bool = True) -> None:
        super().__init__()
        spec = replace(net.backbone_spec, pretrained=False, weights=None, frozen=False)
        self.backbone = spec.build(len(net.mean), net.side)
        if copy_weights:
            added = [each.backbone for each in net.additions if isinstance(each, ExtraBackbone)]
            self.backbone.load_state_dict([net.backbone, *added][-1].state_dict())
        net.widen_head(self.backbone.features)

    def change_features(self, features: Tensor, maps: Tensor) -> Tensor:
        return torch.cat([features, self.backbone(maps)[0]], dim=1)


class ClassScales(Addition):
    """Multiplies each class's logit by its `scale`, and adds its `shift`."""

    def __init__(self, net: Network) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(len(net.class_names)))
        self.shift = nn.Parameter(torch.zeros(len(net.class_names)))

    def change_logits(self, logits: Tensor) -> Tensor:
        return logits * self.scale + self.shift


class BiasCorrection(Addition):
    """One `scale` and one `shift` for the logits of all these classes."""

    corrected: Tensor

    def __init__(self, net: Network, classes: Sequence[int]) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(())), nn.Parameter(torch.zeros(()))
        mask = torch.isin(torch.arange(len(net.class_names)), torch.tensor(classes))
        self.register_buffer("corrected", mask)

    def change_logits(self, logits: Tensor) -> Tensor:
        return torch.where(self.corrected, logits * self.scale + self.shift, logits)
