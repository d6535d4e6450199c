"""The plain data from which a head is built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from rcl.base.errors import UserError
from rcl.base.parts import Part
from rcl.base.rules import check_choice
from rcl.models.backbones.layers import signed_root, unit_joined
from rcl.models.custom import custom_head
from rcl.models.heads.fitted import (
    ClassMeanHead,
    DiscriminantHead,
    MahalanobisHead,
    PatchHead,
    ReadoutHead,
    RidgeHead,
)
from rcl.models.heads.trained import (
    CosineHead,
    Head,
    ProjectedHead,
    ScaledCosineHead,
    UprightCosineHead,
)

# Each kind's class, and what it takes after the numbers of features and classes.
KINDS: dict[str, tuple[Callable[..., Head], tuple[str, ...]]] = {
    "linear": (Head, ()),
    "cosine": (CosineHead, ("temperature",)),
    "scaled_cosine": (ScaledCosineHead, ("proxies",)),
    "upright_cosine": (UprightCosineHead, ("proxies",)),
    "class_means": (ClassMeanHead, ()),
    "ridge": (RidgeHead, ("width",)),
    "discriminant": (DiscriminantHead, ("temperature",)),
    "readout": (ReadoutHead, ("temperature", "pooled", "proxies")),
    "mahalanobis": (MahalanobisHead, ()),
}


@dataclass(frozen=True)
class HeadSpec:
    kind: str = "linear"
    temperature: float = 1.0  # divides a cosine head's outputs
    projection: int | None = None  # random features before a linear head
    part: Part | None = None  # that builds a custom one
    layers: str | None = None  # it reads unit vectors: of the "last" layer, "several" or "blocks"
    proxies: int | None = None  # for each class, in a scaled or upright cosine head, or a readout
    patches: bool = False  # it has a direction for each class among the patches

    def __post_init__(self) -> None:
        if not self.part:
            check_choice("head", self.kind, list(KINDS))
        if self.layers is not None:
            check_choice("head.layers", self.layers, ["last", "several", "blocks"])
        if self.patches and (self.kind, self.layers, self.projection) != (
            "linear",
            "several",
            None,
        ):
            raise UserError("Only a linear head on several layers takes patches.")

    @classmethod
    def custom(cls, make: Callable[..., nn.Module], /, **settings: Any) -> "HeadSpec":
        """`make` gets the settings, and `features` and `classes` if it names them."""
        return cls("custom", part=make if isinstance(make, Part) else Part.of(make, **settings))

    def describe(self) -> dict[str, Any]:
        if self.part:
            return self.part.describe()
        return {key: value for key, value in vars(self).items() if key != "part"}

    def read(self, summaries: Sequence[Tensor]) -> Tensor:
        """The head's input, from the summaries of the backbone's layers."""
        if self.layers is None:
            return summaries[-1].contiguous()
        if self.layers == "blocks":
            return unit_joined([*map(signed_root, summaries), summaries[-1]])
        return unit_joined(summaries if self.layers == "several" else summaries[-1:])

    def build(self, features: int, classes: int, pooled: int | None = None, patch: int = 0) -> Head:
        """`pooled` is the backbone's own number of features, and `patch` that of a patch."""
        if self.part:
            return custom_head(self.part, features, classes)
        if self.patches:
            return PatchHead(features, classes, patch)
        if self.projection and self.kind == "linear":
            return ProjectedHead(features, classes, self.projection)
        offered = {
            "temperature": self.temperature,
            "proxies": self.proxies or 1,
            "width": self.projection or features,
            "pooled": pooled or features,
        }
        make, taken = KINDS[self.kind]
        return make(features, classes, *(offered[name] for name in taken))
