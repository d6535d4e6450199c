"""The features by which training images are judged, from a backbone that has not learned them."""

from pathlib import Path

import torch
from torch import Tensor

from rcl.data.images.mapped import Images
from rcl.models.backbones import BackboneSpec
from rcl.models.backbones.layers import unit_joined
from rcl.models.heads import HeadSpec
from rcl.models.method_additions.frozen_twin import FrozenTwin
from rcl.models.network import Network
from rcl.prediction.predictor import Predictor, attach_cache, backbone_is_frozen
from rcl.training.device.hardware import without_tf32

DINOV2 = BackboneSpec(
    "timm", model="vit_small_patch14_dinov2.lvd142m", pretrained=True, min_input_size=112
)
IMAGES_AT_A_TIME = 2048


class Judge:
    """`choice` is own, dinov2, or auto for the model's own backbone unless that was trained."""

    def __init__(self, predictor: Predictor, choice: str, cache_root: str | Path | None) -> None:
        twins = [each.net for each in predictor.net.additions if isinstance(each, FrozenTwin)]
        self.is_impartial = choice != "own" or bool(twins) or backbone_is_frozen(predictor)
        if choice == "dinov2" or (
            choice == "auto" and not (twins or backbone_is_frozen(predictor))
        ):
            self.net, self.name = dinov2(predictor.side).to(predictor.device), "DINOv2"
        else:
            self.net, self.name = [*twins, predictor.net][0], "the model's backbone"
        self.net.bf16, self.net.pass_size = predictor.net.bf16, predictor.net.pass_size
        if self.is_impartial:
            attach_cache(self.net, predictor.image_shape, cache_root)

    def features(self, images: Images) -> Tensor:
        parts, device = [], self.net.mean.device
        for part in images.split(IMAGES_AT_A_TIME):
            with without_tf32(device):
                described = self.net.descriptions(part.to(device), patches=False)
                parts += [unit_joined(summaries).cpu() for summaries, _ in described]
        return torch.cat(parts)


def dinov2(side: int) -> Network:
    spec = DINOV2.fitted(side)
    mean, std = spec.normalisation() or ((), ())
    return Network(
        spec, HeadSpec(), class_names=["unused"], multi_label=False, mean=mean, std=std, side=side
    ).eval()
