"""What `rcl calibrate` adds to a network, and the step from its logits to an answer."""

import torch
from torch import Tensor, nn

from rcl.discriminant.answers import chosen_among


class Calibration(nn.Module):
    """An affine map of each class's logit."""

    scale: Tensor
    shift: Tensor
    has_threshold: Tensor  # the single-label classes that were given an operating point
    is_unfitted: Tensor  # those that the images lacked. Each keeps its distance from the best other

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(classes))
        self.register_buffer("shift", torch.zeros(classes))
        self.register_buffer("has_threshold", torch.zeros(classes, dtype=torch.bool))
        self.register_buffer("is_unfitted", torch.zeros(classes, dtype=torch.bool))

    def forward(self, logits: Tensor) -> Tensor:
        scaled = logits * self.scale
        shifted = scaled + self.shift
        before, after = (
            each.masked_fill(self.is_unfitted, -torch.inf).amax(-1, keepdim=True)
            for each in (scaled, shifted)
        )
        return torch.where(self.is_unfitted, scaled + (after - before), shifted)


def probabilities_of(logits: Tensor, trained: Tensor, *, multi_label: bool) -> Tensor:
    logits = logits.masked_fill(~trained, -torch.inf)
    return logits.sigmoid() if multi_label else logits.softmax(1)


def chosen_classes(probabilities: Tensor, thresholds: Tensor, has_threshold: Tensor) -> Tensor:
    return chosen_among(probabilities, thresholds, has_threshold, torch)
