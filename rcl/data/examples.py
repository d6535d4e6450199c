"""Labelled images, as they are stored and as a training step sees them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rcl.data.labels import Labels


@dataclass(frozen=True)
class Examples:
    images: Tensor  # uint8 [images, height, width, channels], never augmented
    labels: Labels
    ids: Tensor  # each image's position in the data set's own files
    logits: Tensor | None = None  # stored outputs, for the methods that replay them

    @classmethod
    def cat(cls, *parts: "Examples") -> "Examples":
        """Stored logits are left behind."""
        images, ids = torch.cat([p.images for p in parts]), torch.cat([p.ids for p in parts])
        return cls(images, Labels.cat(*(part.labels for part in parts)), ids)

    def to(self, device: torch.device) -> "Examples":
        logits = None if self.logits is None else self.logits.to(device)
        return Examples(self.images.to(device), self.labels.to(device), self.ids.to(device), logits)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Tensor | slice) -> "Examples":
        logits = None if self.logits is None else self.logits[rows]
        return Examples(self.images[rows], self.labels[rows], self.ids[rows], logits)


@dataclass(frozen=True)
class Batch:
    images: Tensor  # augmented
    source: Examples

    @property
    def labels(self) -> Labels:
        return self.source.labels

    @property
    def logits(self) -> Tensor:
        if self.source.logits is None:
            raise AttributeError("This batch has no logits: set stores_logits on the strategy.")
        return self.source.logits
