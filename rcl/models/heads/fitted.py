"""Heads that train by gradients, and predict by a classifier that is fitted in closed form."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.discriminant.moments import Moments
from rcl.discriminant.patches import cells_of
from rcl.discriminant.readout import FeatureMap, Readout
from rcl.discriminant.solver import solve_shrunk
from rcl.losses.classification import MASKED_LOGIT
from rcl.models.heads.trained import (
    BELOW_ANY_COSINE,
    CosineHead,
    Head,
    ScaledCosineHead,
    cosines_by_proxy,
)

SHRINKAGE = 0.3


class ClassMeanHead(Head):
    """Predicts the nearest mean. A class without one never wins."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__(features, classes)
        self.readout = Readout(FeatureMap(features, unit=True), classes)

    def fit_means(self, features: Tensor, positive: Tensor) -> None:
        means = F.normalize(positive.T.float() @ F.normalize(features))
        self.readout.weight.copy_(means)
        self.readout.bias.copy_(BELOW_ANY_COSINE * ~means.any(1))


class PatchHead(Head):
    """A linear head that also has a direction for each class among an image's patches."""

    directions: Tensor
    patch_scales: Tensor  # with which a class's best patch adds to its logit

    def __init__(self, features: int, classes: int, patch_features: int) -> None:
        super().__init__(features, classes)
        self.register_buffer("directions", torch.zeros(classes, patch_features))
        self.register_buffer("patch_scales", torch.zeros(classes))

    def maps(self, grids: Tensor) -> Tensor:
        """As [images, cells, classes]."""
        return F.linear(cells_of(grids), self.directions)

    def peaks(self, grids: Tensor) -> Tensor:
        return self.patch_scales * self.maps(grids).amax(1)


class RidgeHead(ScaledCosineHead):
    """Predicts from random ReLU features."""

    def __init__(self, features: int, classes: int, width: int) -> None:
        super().__init__(features, classes)
        self.readout = Readout(FeatureMap(features, width=width), classes)


class DiscriminantHead(CosineHead):
    """Predicts as Gaussians of one covariance would."""

    means: Tensor

    def __init__(self, features: int, classes: int, temperature: float) -> None:
        super().__init__(features, classes, temperature)
        self.register_buffer("means", torch.zeros(classes, features))
        self.readout = Readout(FeatureMap(features, unit=True), classes)

    def fit(self, features: dict[int, Tensor]) -> None:
        """From unit features by class, each class counting alike. One not given keeps its mean."""
        moments = Moments(self.in_features, len(features), dtype=torch.float64)
        for target, (index, rows) in zip(torch.eye(len(features)), features.items(), strict=True):
            self.means[index] = rows.mean(0)
            weights = torch.full([len(rows)], 1 / (len(rows) * len(features)))
            moments.add(rows, target.expand(len(rows), -1), weights)
        self.readout.weight.copy_(solve_shrunk(moments.within_scatter(), self.means, SHRINKAGE))
        offsets = -(self.means * self.readout.weight).sum(1) / 2
        self.readout.bias.copy_(offsets.masked_fill(~self.means.any(1), MASKED_LOGIT))


class ReadoutHead(CosineHead):
    """Trains on the `pooled` features, which come last, and predicts from all features.

    With several `proxies`, each stands for another view of the image, and has its own columns in
    the readout. The first view is the image itself.
    """

    def __init__(
        self, features: int, classes: int, temperature: float, pooled: int, proxies: int
    ) -> None:
        super().__init__(pooled * proxies, classes, temperature)
        self.pooled = pooled
        self.readout = Readout(FeatureMap(features * proxies), classes)

    def by_proxy(self, features: Tensor) -> Tensor:
        """Logits as [images, classes, proxies]."""
        return cosines_by_proxy(features[:, -self.pooled :], self.weight) / self.temperature

    def forward(self, features: Tensor) -> Tensor:
        return self.by_proxy(features).logsumexp(2)


class MahalanobisHead(ScaledCosineHead):
    """Predicts the nearest mean under each class's own metric, which no linear layer can."""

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
