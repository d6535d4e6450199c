"""Take a backbone's last ReLU away, so that a cosine head can use all directions."""

from typing import Any

from torch import nn

from rcl.models.addition import Addition
from rcl.models.backbones.small import SignedBlock
from rcl.models.network import Network


class SignedFeatures(Addition):
    """It changes rcl's own backbones. Others stay as they are, as pretrained weights need."""

    def __init__(self, net: Network) -> None:
        super().__init__()
        last_stage: Any = net.backbone.stages[-1]
        if net.backbone_spec.architecture == "convnet":
            last_stage[-1] = nn.Identity().train(last_stage.training)
        elif net.backbone_spec.architecture in ("resnet18", "resnet32"):
            last_stage[-1] = SignedBlock(last_stage[-1])
