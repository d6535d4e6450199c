"""Classifiers on the pooled feature. A head has a row for every class from the start."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rcl.base.parts import Part
from rcl.base.rules import check_choice
from rcl.losses.classification import MASKED_LOGIT
from rcl.models.backbones.layers import signed_root, unit_joined
from rcl.models.custom import custom_head

BELOW_ANY_COSINE = -2.0
SHRINKAGE = 0.3
PROJECTED_AT_A_TIME = 2048
KINDS = (
    *("linear", "cosine", "scaled_cosine", "class_means", "discriminant", "ridge", "mahalanobis"),
    *("readout", "upright_cosine"),
)


def in_parts(rows: Any, size: int) -> Iterable[Tensor]:
    """An exported graph takes a batch of any size, and so cannot split it."""
    return [rows] if torch.compiler.is_exporting() else rows.split(size)


def cosines_by_proxy(features: Tensor, weight: Tensor) -> Tensor:
    """As [images, classes, proxies], where a class's row holds its proxies end to end."""
    proxies = F.normalize(weight.view(-1, features.shape[1]))
    return F.linear(F.normalize(features), proxies).unflatten(1, (len(weight), -1))


class Head(nn.Linear):
    def predict(self, features: Tensor) -> Tensor:
        """The scores that decide, where calling the head gives the logits that train."""
        return self(features)


class CosineHead(Head):
    def __init__(self, features: int, classes: int, temperature: float) -> None:
        super().__init__(features, classes, bias=False)
        self.temperature = temperature

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(F.normalize(features), F.normalize(self.weight)) / self.temperature


class ScaledCosineHead(Head):
    """Cosines times one learned scale. A class with several proxies weighs them by a softmax."""

    def __init__(self, features: int, classes: int, proxies: int = 1) -> None:
        super().__init__(features * proxies, classes, bias=False)
        self.scale = nn.Parameter(torch.ones(()))

    def proxy_cosines(self, features: Tensor) -> Tensor:
        return cosines_by_proxy(features, self.weight)

    def cosines(self, features: Tensor) -> Tensor:
        cosines = self.proxy_cosines(features)
        return (cosines.softmax(2) * cosines).sum(2)

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * self.cosines(features)


class UprightCosineHead(ScaledCosineHead):
    """Each proxy stands for a turn of the image. The head scores the first, which is upright."""

    def cosines(self, features: Tensor) -> Tensor:
        return self.proxy_cosines(features)[:, :, 0]


class RidgeHead(ScaledCosineHead):
    """Trains as a cosine head. It predicts by a linear readout of fixed random ReLU features."""

    projection: Tensor
    readout: Tensor

    def __init__(self, features: int, classes: int, width: int) -> None:
        super().__init__(features, classes)
        self.register_buffer("projection", torch.randn(features, width))
        self.register_buffer("readout", torch.zeros(classes, width))

    def project(self, features: Tensor) -> Tensor:
        return (features @ self.projection).relu()

    def predict(self, features: Tensor) -> Tensor:
        parts = in_parts(features, PROJECTED_AT_A_TIME)
        return torch.cat([F.linear(self.project(part), self.readout) for part in parts])


class MahalanobisHead(ScaledCosineHead):
    """Trains as a cosine head. It predicts the nearest mean, under each class's own metric."""

    means: Tensor
    precisions: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__(features, classes)
        self.register_buffer("means", torch.zeros(classes, features))
        self.register_buffer("precisions", torch.zeros(classes, features, features))

    def predict(self, features: Tensor) -> Tensor:
        features, distances = F.normalize(features), []
        for mean, precision in zip(self.means, self.precisions, strict=True):
            offsets = features - mean
            distances.append((offsets @ precision * offsets).sum(1))
        return (-torch.stack(distances, dim=1)).masked_fill(~self.means.any(1), MASKED_LOGIT)


class ClassMeanHead(Head):
    """Trains as a linear head, and predicts the nearest mean. A class without one never wins."""

    means: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__(features, classes)
        self.register_buffer("means", torch.zeros(classes, features))

    def fit_means(self, features: Tensor, positive: Tensor) -> None:
        self.means.copy_(F.normalize(positive.T.float() @ F.normalize(features)))

    def predict(self, features: Tensor) -> Tensor:
        cosines = F.linear(F.normalize(features), self.means)
        return cosines.masked_fill(~self.means.any(1), BELOW_ANY_COSINE)


class DiscriminantHead(CosineHead):
    """Trains as a cosine head. Once fitted, it predicts as Gaussians of one covariance would."""

    means: Tensor
    directions: Tensor

    def __init__(self, features: int, classes: int, temperature: float) -> None:
        super().__init__(features, classes, temperature)
        self.register_buffer("means", torch.zeros(classes, features))
        self.register_buffer("directions", torch.zeros(classes, features))

    def fit(self, features: dict[int, Tensor]) -> None:
        """From unit features by class, each class counting alike. One not given keeps its mean."""
        for index, rows in features.items():
            self.means[index] = rows.mean(0)
        covariance = torch.zeros_like(self.means.T @ self.means)
        for index, rows in features.items():
            centred = rows - self.means[index]
            covariance += centred.T @ centred / (len(rows) * len(features))
        self.directions.copy_(torch.linalg.solve(shrunk(covariance, SHRINKAGE), self.means.T).T)

    def forget_fit(self) -> None:
        self.directions.zero_()

    def predict(self, features: Tensor) -> Tensor:
        offsets = -(self.means * self.directions).sum(1) / 2
        offsets = offsets.masked_fill(~self.means.any(1), MASKED_LOGIT)
        fitted = F.linear(F.normalize(features), self.directions, offsets)
        return torch.where(self.directions.any(), fitted, self(features))


class ReadoutHead(CosineHead):
    """Trains as a cosine head on the `pooled` features, which come last.

    Once a strategy has fitted the linear `readout` of all features, that predicts.
    With several `proxies`, each stands for another view of the image, and has its own columns in
    the readout. The first view is the image itself.
    """

    def __init__(
        self, features: int, classes: int, temperature: float, pooled: int, proxies: int = 1
    ) -> None:
        super().__init__(pooled * proxies, classes, temperature)
        self.pooled = pooled
        self.readout = nn.Linear(features * proxies, classes).requires_grad_(False)
        self.forget_fit()

    def by_proxy(self, features: Tensor) -> Tensor:
        """Logits as [images, classes, proxies]."""
        return cosines_by_proxy(features[:, -self.pooled :], self.weight) / self.temperature

    def forward(self, features: Tensor) -> Tensor:
        return self.by_proxy(features).logsumexp(2)

    def forget_fit(self) -> None:
        self.readout.weight.zero_()
        self.readout.bias.zero_()

    def predict(self, features: Tensor) -> Tensor:
        weight, bias = self.readout.weight[:, : features.shape[1]], self.readout.bias
        return torch.where(bias.any(), F.linear(features, weight, bias), self(features))


def shrunk(covariance: Tensor, share: float) -> Tensor:
    """Drawn towards a multiple of the identity, so that few images still give an inverse."""
    spread = covariance.diagonal().mean().clamp_min(1e-6)
    return covariance.lerp(spread * torch.eye(len(covariance), device=spread.device), share)


class ProjectedHead(Head):
    """A linear head on a fixed random projection of the normalised feature, through a ReLU."""

    projection: Tensor

    def __init__(self, features: int, classes: int, width: int) -> None:
        super().__init__(width, classes)
        self.register_buffer("projection", torch.randn(features, width))

    def project(self, features: Tensor) -> Tensor:
        return (F.normalize(features) @ self.projection).relu()

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(self.project(features))


@dataclass(frozen=True)
class HeadSpec:
    kind: str = "linear"
    temperature: float = 1.0  # divides a cosine head's outputs
    projection: int | None = None  # random features before a linear head
    part: Part | None = None  # that builds a custom one
    layers: str | None = None  # it reads unit vectors: of the "last" layer, "several" or "blocks"
    proxies: int | None = None  # for each class, in a scaled or upright cosine head, or a readout

    def __post_init__(self) -> None:
        if not self.part:
            check_choice("head", self.kind, KINDS)
        if self.layers is not None:
            check_choice("head.layers", self.layers, ["last", "several", "blocks"])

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

    def build(self, features: int, classes: int, pooled: int | None = None) -> Head:
        """`pooled` is the backbone's own number of features, where the head reads more."""
        if self.part:
            return custom_head(self.part, features, classes)
        if self.kind == "readout":
            pooled, proxies = pooled or features, self.proxies or 1
            return ReadoutHead(features, classes, self.temperature, pooled, proxies)
        if self.kind == "ridge":
            return RidgeHead(features, classes, self.projection or features)
        if self.kind == "scaled_cosine":
            return ScaledCosineHead(features, classes, self.proxies or 1)
        if self.kind == "upright_cosine":
            return UprightCosineHead(features, classes, self.proxies or 1)
        if self.kind == "mahalanobis":
            return MahalanobisHead(features, classes)
        if self.projection:
            return ProjectedHead(features, classes, self.projection)
        if self.kind == "cosine":
            return CosineHead(features, classes, self.temperature)
        if self.kind == "discriminant":
            return DiscriminantHead(features, classes, self.temperature)
        return (ClassMeanHead if self.kind == "class_means" else Head)(features, classes)
