"""What `rcl calibrate` adds to a network, and the step from its logits to an answer."""

import torch
from torch import Tensor, nn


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
    """Those that reach their thresholds or, if none does, the likeliest that has no threshold."""
    reached = (probabilities >= thresholds) & has_threshold
    likeliest = probabilities.masked_fill(has_threshold, -1).argmax(1, keepdim=True)
    is_likeliest = likeliest == torch.arange(len(thresholds), device=thresholds.device)
    return reached | (is_likeliest & ~has_threshold & ~reached.any(1, keepdim=True))
