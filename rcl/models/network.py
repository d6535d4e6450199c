"""A backbone and a head, with the preprocessing and the thresholds that belong to them."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rcl.data.mapped import Images
from rcl.models.backbones import Backbone, BackboneSpec
from rcl.models.heads import HeadSpec


class Outputs(NamedTuple):
    logits: Tensor
    features: Tensor  # pooled
    middle: Tensor  # in the backbone's precision; the other two are always fp32


@cache
def compiled_backbone() -> Callable[[Backbone, Tensor], tuple[Tensor, Tensor]]:
    return torch.compile(lambda backbone, maps: backbone(maps), dynamic=False)


class Network(nn.Module):
    """Takes [images, height, width, channels] pixels from 0 to 255, as uint8 or as floats.

    Normalisation happens here and nowhere else, so no path can skip or repeat it.
    """

    mean: Tensor
    std: Tensor
    thresholds: Tensor  # the probability from which a multi-label class counts as present

    def __init__(
        self,
        backbone: BackboneSpec,
        head: HeadSpec,
        *,
        class_names: Sequence[str],
        multi_label: bool,
        mean: Sequence[float],
        std: Sequence[float],
        side: int | None = None,
    ) -> None:
        super().__init__()
        self.backbone_spec, self.head_spec = backbone, head
        self.class_names = tuple(class_names)
        self.multi_label = multi_label
        self.backbone = backbone.build(len(mean), side)
        self.head = head.build(self.backbone.features, len(class_names))
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("std", torch.tensor(std), persistent=False)
        self.register_buffer("thresholds", torch.full([len(class_names)], 0.5))
        self.bf16 = False
        self.pass_size = 128  # images at a time, where a whole set is passed through
        self.compiled_sizes: frozenset[int] = frozenset()  # of the batches that train compiled
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Outputs:
        # Each further size or mode would be compiled anew, which a rare one never pays back.
        compiles = self.training and torch.is_grad_enabled() and len(images) in self.compiled_sizes
        run = compiled_backbone() if compiles else Backbone.__call__
        with self.autocast():
            features, middle = run(self.backbone, self.normalised(images))
        features = features.float()
        return Outputs(self.head(features), features, middle)

    def middle(self, images: Tensor) -> Tensor:
        """The middle feature map, without the stages behind it."""
        with self.autocast():
            return self.backbone.middle(self.normalised(images))

    def embed(self, images: Images) -> Tensor:
        """The pooled features of any number of images: in eval mode, in batches, no gradient."""
        with self.evaluating(), torch.no_grad():
            return torch.cat([self(part).features for part in images.split(self.pass_size)])

    def score(self, images: Images) -> Tensor:
        """The head's predictions for any number of images, computed as in `embed`."""
        with torch.no_grad():
            return self.head.predict(self.embed(images))

    def decide(self, images: Images) -> Tensor:
        """1 where a class passes its threshold, else 0."""
        return (self.score(images).sigmoid() >= self.thresholds).float()

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for name, tensor in self.state_dict().items():
            digest.update(name.encode() + tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def normalised(self, images: Tensor) -> Tensor:
        # Permuting the stored layout gives channels-last without a copy.
        return ((images / 255 - self.mean) / self.std).permute(0, 3, 1, 2)

    def autocast(self) -> torch.autocast:
        # Only the backbone is cast: heads, losses and a strategy's own algebra stay in fp32.
        return torch.autocast(self.mean.device.type, torch.bfloat16, self.bf16, cache_enabled=False)

    @contextmanager
    def uncompiled(self) -> Iterator[None]:
        sizes, self.compiled_sizes = self.compiled_sizes, frozenset()
        try:
            yield
        finally:
            self.compiled_sizes = sizes

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Eval mode for a while, after which each module has its own mode back."""
        modes = [(module, module.training) for module in self.modules()]
        self.eval()
        try:
            yield
        finally:
            for module, training in modes:
                module.training = training
