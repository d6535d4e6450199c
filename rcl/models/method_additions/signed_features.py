"""Take a backbone's last ReLU away, so that a cosine head can use all directions."""

from typing import Any

from torch import Tensor, nn

from rcl.models.addition import Addition
from rcl.models.network import Network


class SignedBlock(nn.Module):
    """torchvision's basic block, up to its sum. The layers keep their names."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.downsample: Any = None
        for name, layer in block.named_children():
            setattr(self, name, layer)
        self.training = block.training

    def forward(self: Any, maps: Tensor) -> Tensor:
        shortcut = self.downsample(maps) if self.downsample else maps
        return self.bn2(self.conv2(self.relu(self.bn1(self.conv1(maps))))) + shortcut


class SignedFeatures(Addition):
    """It changes rcl's own backbones. Others stay as they are, as pretrained weights need."""

    def __init__(self, net: Network) -> None:
        super().__init__()
        last_stage: Any = net.backbone.stages[-1]
        if net.backbone_spec.architecture == "convnet":
            last_stage[-1] = nn.Identity().train(last_stage.training)
        elif net.backbone_spec.architecture in ("resnet18", "resnet32"):
            last_stage[-1] = SignedBlock(last_stage[-1])
