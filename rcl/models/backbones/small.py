"""The networks that learn small images from scratch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rcl.models.backbones.base import Backbone


class BatchNorm(nn.BatchNorm2d):
    """Uses the running statistics on one value a channel, as a last batch of one may give."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training or maps.numel() > self.num_features:
            return super().forward(maps)
        return F.batch_norm(
            maps, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


class GlobalMaxPool(nn.Module):
    # AdaptiveMaxPool2d has no deterministic gradient on CUDA.
    def forward(self, maps: Tensor) -> Tensor:
        return maps.amax(dim=(2, 3))


def convolution(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), BatchNorm(outputs), nn.ReLU(True)]


def convnet(channels: int, width: int) -> Backbone:
    stages = [
        nn.Sequential(*convolution(channels, width), nn.MaxPool2d(2)),
        nn.Sequential(*convolution(width, 2 * width)),
        nn.Sequential(*convolution(2 * width, 4 * width)),
    ]
    return Backbone(stages, GlobalMaxPool(), middle_depth=2, features=4 * width)


def resnet(channels: int, width: int, count: int, blocks: int) -> Backbone:
    """For small images: a 3x3 stride-1 stem, part of the first stage, and no max-pool."""
    from torchvision.models.resnet import BasicBlock  # seconds of import that convnet is spared

    def block(planes: int) -> nn.Module:
        return BasicBlock(planes, planes, norm_layer=BatchNorm)

    def halving_block(planes: int) -> nn.Module:
        shortcut = nn.Sequential(
            nn.Conv2d(planes // 2, planes, 1, 2, bias=False), BatchNorm(planes)
        )
        return BasicBlock(planes // 2, planes, 2, shortcut, norm_layer=BatchNorm)

    stem = convolution(channels, width)
    stages: list[nn.Module] = [nn.Sequential(*stem, *map(block, [width] * blocks))]
    for planes in (width * 2**number for number in range(1, count)):
        stages.append(nn.Sequential(halving_block(planes), *map(block, [planes] * (blocks - 1))))
    return Backbone(
        stages,
        nn.AdaptiveAvgPool2d(1),
        middle_depth=count - 1,
        features=width * 2 ** (count - 1),
        blocks=[part for stage in stages for part in stage.children() if type(part) is BasicBlock],
    )


def resnet18(channels: int, width: int) -> Backbone:
    return resnet(channels, width, count=4, blocks=2)


def resnet32(channels: int, width: int) -> Backbone:
    backbone = resnet(channels, width, count=3, blocks=5)
    for layer in backbone.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return backbone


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


class PaddedShortcut(nn.Module):
    """Halves a map and doubles its channels, without parameters."""

    def forward(self, maps: Tensor) -> Tensor:
        halved = maps[:, :, ::2, ::2]
        return torch.cat([halved, torch.zeros_like(halved)], dim=1)


def resnet32_podnet(channels: int, width: int) -> Backbone:
    """PODNet distils maps that no ReLU has cut, so no block has one after its sum."""
    backbone, blocks = resnet32(channels, width), []
    stage: Any
    for stage in backbone.stages:
        for place, block in enumerate(stage):
            if block in backbone.blocks:
                block.downsample = block.downsample and PaddedShortcut()
                stage[place] = SignedBlock(block)
                blocks.append(stage[place])
    backbone.blocks = tuple(blocks)
    return backbone


ARCHITECTURES: dict[str, Callable[[int, int], Backbone]] = {
    "convnet": convnet,
    "resnet18": resnet18,
    "resnet32": resnet32,
    "resnet32_podnet": resnet32_podnet,
}
