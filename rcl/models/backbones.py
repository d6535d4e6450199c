"""The built-in feature extractors, and the plain data from which any backbone is built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from rcl.base.rules import check_choice, check_range
from rcl.models.staged import Backbone as Backbone

# Narrower channels-last networks corrupt torch's heap on AVX2 processors.
MIN_WIDTH = 8


class BatchNorm(nn.BatchNorm2d):
    """Uses the running statistics on one value a channel, as a last batch of one may give."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.numel() > self.num_features:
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


def resnet18(channels: int, width: int) -> Backbone:
    """ResNet-18 for small images: a 3x3 stride-1 stem, part of the first stage, and no max-pool."""
    from torchvision.models.resnet import BasicBlock  # seconds of import that convnet is spared

    def block(planes: int) -> nn.Module:
        return BasicBlock(planes, planes, norm_layer=BatchNorm)

    def halving_block(planes: int) -> nn.Module:
        shortcut = nn.Sequential(
            nn.Conv2d(planes // 2, planes, 1, 2, bias=False), BatchNorm(planes)
        )
        return BasicBlock(planes // 2, planes, 2, shortcut, norm_layer=BatchNorm)

    stages = [nn.Sequential(*convolution(channels, width), block(width), block(width))]
    stages += [nn.Sequential(halving_block(width * k), block(width * k)) for k in (2, 4, 8)]
    return Backbone(stages, nn.AdaptiveAvgPool2d(1), middle_depth=3, features=8 * width)


ARCHITECTURES: dict[str, Callable[[int, int], Backbone]] = {
    "convnet": convnet,
    "resnet18": resnet18,
}


@dataclass(frozen=True)
class BackboneSpec:
    """A backbone as plain data, which a saved model can hold and a run builds under its seed."""

    architecture: str  # one of ARCHITECTURES, or timm
    width: int | None = None
    model: str | None = None  # timm's name for it
    pretrained: bool | None = None
    weights: str | None = None  # a file of pretrained weights, instead of the hub's
    frozen: bool | None = None

    def __post_init__(self) -> None:
        check_choice("backbone.architecture", self.architecture, [*ARCHITECTURES, "timm"])
        if self.architecture == "timm":
            self.normalisation()  # which refuses an unknown model
        else:
            check_range("backbone.width", self.width, at_least=MIN_WIDTH)

    @property
    def is_pretrained(self) -> bool:
        return self.architecture == "timm" and bool(self.pretrained or self.weights)

    def normalisation(self) -> tuple[Sequence[float], Sequence[float]] | None:
        """The mean and deviation that a timm model expects. Grey images fill its three channels."""
        if self.architecture != "timm":
            return None
        from rcl.models.pretrained import default_config  # timm takes seconds to import

        config = default_config(str(self.model))
        return config.mean, config.std

    def build(self, channels: int, side: int | None = None) -> Backbone:
        """`side` is the images' size, for the models that are made for one size."""
        if self.architecture == "timm":
            from rcl.models.pretrained import timm_backbone

            backbone = timm_backbone(
                str(self.model), pretrained=bool(self.pretrained), file=self.weights, side=side
            )
        else:
            backbone = ARCHITECTURES[self.architecture](channels, self.width or 0)
        return backbone.freeze() if self.frozen else backbone
