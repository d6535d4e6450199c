"""The test crop of the methods for pretrained transformers."""

from typing import Any

import torch
from torch import Tensor, nn

from rcl.models.addition import Addition
from rcl.models.backbones.base import USUAL_SIDE
from rcl.models.network import Network, resized


class CentreCrop(Addition):
    """Outside training, the backbone sees this `share` of each side, enlarged to the whole."""

    zoom: Tensor  # a matrix, since runtimes differ in their bicubic interpolation

    def __init__(self, net: Network, share: float) -> None:
        super().__init__()
        side = net.backbone_spec.input_size or net.side or USUAL_SIDE
        margin = round(side * (1 / share - 1) / 2)
        enlarged = resized(torch.eye(side)[None, None], (side + 2 * margin, side))[0, 0]
        self.register_buffer("zoom", enlarged[margin : margin + side].clone(), persistent=False)
        net.backbone.register_forward_pre_hook(self.cropped, prepend=True)

    def cropped(self, backbone: nn.Module, inputs: Any) -> Any:
        return inputs if self.training else (self.zoom @ inputs[0] @ self.zoom.T,)
