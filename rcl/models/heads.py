"""Classifiers on the pooled feature. A head has a row for every class from the start."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from rcl.rules import check_choice


class CosineHead(nn.Linear):
    def __init__(self, features: int, classes: int, temperature: float) -> None:
        super().__init__(features, classes, bias=False)
        self.temperature = temperature

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(F.normalize(features), F.normalize(self.weight)) / self.temperature


@dataclass(frozen=True)
class HeadSpec:
    kind: str = "linear"
    temperature: float = 1.0  # divides a cosine head's outputs

    def __post_init__(self) -> None:
        check_choice("head", self.kind, ["linear", "cosine"])

    def build(self, features: int, classes: int) -> nn.Linear:
        if self.kind == "cosine":
            return CosineHead(features, classes, self.temperature)
        return nn.Linear(features, classes)
