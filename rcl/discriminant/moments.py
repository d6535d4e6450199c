"""All that a discriminant needs to know of the images so far."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

# Multiples of the mean eigenvalue, of which the training data chooses one.
SHRINKAGES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
LEAST_VARIANCE = 1e-10  # of unit features. Below it lies only rounding


class Moments:
    """It stays on the CPU. Each class's images are summed in folds, which can be held out."""

    def __init__(self, features: int, classes: int, folds: int) -> None:
        self.images = 0
        self.mean = torch.zeros(features)
        self.scatter = torch.zeros(features, features)  # about the mean, or fp32 would cancel
        self.sums = torch.zeros(classes, folds, features)
        self.counts = torch.zeros(classes, folds)

    def take_over(self, saved: Mapping[str, Any]) -> None:
        """From moments of as many classes or fewer, with as many folds or a multiple."""
        self.images = saved["images"]
        self.mean.copy_(saved["mean"])
        self.scatter.copy_(saved["scatter"])
        for own, earlier in ((self.sums, saved["sums"]), (self.counts, saved["counts"])):
            own[: len(earlier)] = earlier.cpu().unflatten(1, (-1, own.shape[1])).sum(1)

    def add_images(self, features: Tensor) -> None:
        """By the pairwise update of Chan, Golub and LeVeque (1979)."""
        if not len(features):
            return
        mean, share = features.mean(0), len(features) / (self.images + len(features))
        centred, shift = features - mean, mean - self.mean
        self.scatter.addmm_(centred.T, centred).addr_(shift, shift, alpha=self.images * share)
        self.mean += share * shift
        self.images += len(features)

    def add_positives(self, features: Tensor, classes: Tensor, checksums: Tensor) -> None:
        """One row for each positive label. The image's checksum decides its fold."""
        folds = self.counts.shape[1]
        cells = classes * folds + checksums % folds
        self.sums.flatten(0, 1).index_add_(0, cells, features)
        self.counts.flatten().index_add_(0, cells, torch.ones(len(cells)))

    def move_classes(self, shifts: Tensor) -> None:
        """As if every image had moved by its class's row. Each image must have one class."""
        moved = self.sums + self.counts[:, :, None] * shifts[:, None]
        before = self.class_offsets()
        self.sums, self.mean = moved, moved.sum((0, 1)) / self.images
        after = self.class_offsets()
        self.scatter.addmm_(before.T, before, alpha=-1).addmm_(after.T, after)

    def class_offsets(self) -> Tensor:
        """Rows whose products with themselves add up to the scatter between the classes."""
        means, sizes = self.class_means()
        return (means - self.mean) * sizes.sqrt()[:, None]

    @property
    def present(self) -> Tensor:
        """The numbers of the classes that have an image."""
        return self.counts.any(1).nonzero().flatten()

    def class_means(self) -> tuple[Tensor, Tensor]:
        """Of the present classes, with their sizes."""
        sizes = self.counts.sum(1)[self.present]
        return self.sums.sum(1)[self.present] / sizes[:, None], sizes


class Spectrum(NamedTuple):
    """A covariance in its eigenbasis, where each shrinkage is a mere division."""

    variances: Tensor
    axes: Tensor

    @classmethod
    def of(cls, covariance: Tensor) -> "Spectrum":
        variances, axes = torch.linalg.eigh(covariance)
        return cls(variances.clamp_min(0), axes)

    def precisions(self, shrinkage: float) -> Tensor:
        return 1 / (self.variances + shrinkage * self.variances.mean().clamp_min(LEAST_VARIANCE))


class Fit(NamedTuple):
    """A row for each present class. `features @ weight.T + bias` are calibrated logits."""

    weight: Tensor
    bias: Tensor
    shrinkage: float
    thresholds: Tensor | None = None
