"""Running sums of features. They are the same in any order of the images, and keep no image."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

IMAGES_AT_A_TIME = 2048


class ClassSums:
    """Each class's features are summed in several parts, such as folds that can be held out."""

    saved: tuple[str, ...] = ("sums", "counts")

    def __init__(self, features: int, classes: int, parts: int = 1, **placement: Any) -> None:
        """`placement` is a dtype and a device, as torch takes them."""
        self.images: float = 0  # their total weight
        self.sums = torch.zeros(classes, parts, features, **placement)
        self.counts = torch.zeros(classes, parts, **placement)

    def add(
        self,
        features: Tensor,
        targets: Tensor,
        weights: Tensor | None = None,
        feature_map: Callable[[Tensor], Tensor] = lambda features: features,
    ) -> None:
        """`targets` are [images, classes] or [images, classes, parts]."""
        for start in range(0, len(features), IMAGES_AT_A_TIME):
            rows = slice(start, start + IMAGES_AT_A_TIME)
            mapped, cells = self._placed(feature_map(features[rows])), self._placed(targets[rows])
            own_weights = None if weights is None else self._placed(weights[rows])
            cells = weighted(cells.flatten(1), own_weights)
            self.add_images(mapped, own_weights)
            self.sums.flatten(0, 1).addmm_(cells.T, mapped)
            self.counts.flatten().add_(cells.sum(0))

    def add_images(self, features: Tensor, weights: Tensor | None = None) -> None:
        self.images += total_weight(features, weights)

    def add_positives(self, features: Tensor, classes: Tensor, checksums: Tensor) -> None:
        """For sparse labels: one row for each positive. The image's checksum decides its part."""
        parts = self.counts.shape[1]
        cells = classes * parts + checksums % parts
        self.sums.flatten(0, 1).index_add_(0, cells, features)
        self.counts.flatten().index_add_(0, cells, self.counts.new_ones(len(cells)))

    def remove_positives(self, features: Tensor, classes: Tensor, checksums: Tensor) -> None:
        """A copy has another checksum than the image that was added, so its part may be empty."""
        for row, index, checksum in zip(features, classes, checksums, strict=True):
            counts = self.counts[index]
            part = checksum % len(counts) if counts[checksum % len(counts)] else counts.argmax()
            self.sums[index, part] -= row
            counts[part] = (counts[part] - 1).clamp_min(0)
        self.sums[~self.counts.any(1)] = 0

    @property
    def present(self) -> Tensor:
        """The numbers of the classes that have an image."""
        return self.counts.any(1).nonzero().flatten()

    def class_means(self) -> tuple[Tensor, Tensor]:
        """Of the present classes over all parts, with their sizes."""
        sizes = self.counts.sum(1)[self.present]
        return self.sums.sum(1)[self.present] / sizes[:, None], sizes

    def state_dict(self) -> dict[str, Any]:
        """Empty at first, so that a continued run hands over its state as it was saved."""
        if not self.images:
            return {}
        # Doubles travel as integers of the same bits: state passes the device, and MPS has none.
        dtype = torch.int64 if self.sums.dtype == torch.float64 else self.sums.dtype
        return {"images": self.images} | {n: getattr(self, n).view(dtype) for n in self.saved}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """It may be of fewer classes, and of a multiple of the parts."""
        if not state:
            return
        self.images = state["images"]
        for name in self.saved:
            own = getattr(self, name)
            saved = state[name].to(own.device).view(own.dtype)
            if name in ClassSums.saved:
                own[: len(saved)] = saved.unflatten(1, (-1, own.shape[1])).sum(1)
            else:
                own.copy_(saved)

    def _placed(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.sums.device).to(self.sums.dtype)  # in this order, for MPS


class Moments(ClassSums):
    """Adds the scatter of all images about `mean`.

    If `centred`, that follows the images' mean, or fp32 would cancel. Otherwise it stays 0, and the
    scatter is the Gram matrix.
    """

    saved = (*ClassSums.saved, "mean", "scatter")

    def __init__(
        self, features: int, classes: int, parts: int = 1, *, centred: bool = True, **placement: Any
    ) -> None:
        super().__init__(features, classes, parts, **placement)
        self.centred = centred
        self.mean = torch.zeros(features, **placement)
        self.scatter = torch.zeros(features, features, **placement)

    def add_images(self, features: Tensor, weights: Tensor | None = None) -> None:
        """By the pairwise update of Chan, Golub and LeVeque (1979)."""
        if not len(features):
            return
        total = total_weight(features, weights)
        mean = weighted(features, weights).sum(0) / total if self.centred else self.mean
        deviations = features - mean
        self.scatter.addmm_(weighted(deviations, weights).T, deviations)
        self.count_in(total, mean)

    def count_in(self, total: float, mean: Tensor) -> None:
        """For images whose scatter about their own `mean` has been added."""
        if self.centred:
            shift, share = mean - self.mean, total / (self.images + total)
            self.scatter.addr_(shift, shift, alpha=self.images * share)
            self.mean += share * shift
        self.images += total

    def of_columns(self, columns: slice) -> "Moments":
        """To read, as it shares its tensors."""
        part = copy.copy(self)
        part.sums, part.mean = self.sums[:, :, columns], self.mean[columns]
        part.scatter = self.scatter[columns, columns]
        return part

    def within_scatter(self, parts: slice = slice(None)) -> Tensor:
        """About each image's own class mean. In those `parts`, each image must have one class."""
        offsets = self._class_offsets(parts)
        return self.scatter.addmm(offsets.T, offsets, alpha=-1)

    def move_classes(self, shifts: Tensor) -> None:
        """As if every image had moved by its class's row. Each image must have one class."""
        within = self.within_scatter()
        self.sums = self.sums + self.counts[:, :, None] * shifts[:, None]
        self.mean = self.sums.sum((0, 1)) / self.images
        offsets = self._class_offsets()
        self.scatter = within.addmm_(offsets.T, offsets)

    def _class_offsets(self, parts: slice = slice(None)) -> Tensor:
        """Rows whose products with themselves add up to the scatter between the classes."""
        sums, sizes = self.sums[:, parts].sum(1), self.counts[:, parts].sum(1, keepdim=True)
        present = sizes[:, 0] > 0
        return (sums[present] / sizes[present] - self.mean) * sizes[present].sqrt()


def weighted(rows: Tensor, weights: Tensor | None) -> Tensor:
    return rows if weights is None else weights[:, None] * rows


def total_weight(rows: Tensor, weights: Tensor | None) -> float:
    return len(rows) if weights is None else float(weights.sum())
