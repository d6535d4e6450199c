"""Labelled images, as they are stored and as a training step sees them."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from rcl.data.images.mapped import Images, MappedImages, rows_of
from rcl.data.labels import Labels


@dataclass(frozen=True)
class Examples:
    images: Images  # uint8 [images, height, width, channels], never augmented
    labels: Labels
    ids: Tensor  # each image's position in the data set's own files
    logits: Tensor | None = None  # stored outputs, for the methods that replay them
    columns: dict[str, Tensor] = field(default_factory=dict)  # that were added to the buffer

    @classmethod
    def cat(cls, *parts: "Examples") -> "Examples":
        """Stored logits and columns are left behind."""
        labels, ids = Labels.cat(*(p.labels for p in parts)), torch.cat([p.ids for p in parts])
        if any(isinstance(part.images, MappedImages) for part in parts):
            return cls(MappedImages.cat(*(part.images for part in parts)), labels, ids)
        return cls(torch.cat([part.pixels for part in parts]), labels, ids)

    @property
    def pixels(self) -> Tensor:
        """The images as a tensor, which reads them all if they are mapped."""
        return self.images[:] if isinstance(self.images, MappedImages) else self.images

    def loaded(self) -> "Examples":
        return replace(self, images=self.pixels) if isinstance(self.images, MappedImages) else self

    def to(self, device: torch.device) -> "Examples":
        logits = None if self.logits is None else self.logits.to(device)
        columns = {name: column.to(device) for name, column in self.columns.items()}
        labels, ids = self.labels.to(device), self.ids.to(device)
        return Examples(self.images.to(device), labels, ids, logits, columns)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Tensor | slice) -> "Examples":
        return self.with_images(rows, rows_of(self.images, rows))

    def with_images(self, rows: Tensor | slice, images: Images) -> "Examples":
        """The examples in these rows, whose images are already at hand."""
        logits = None if self.logits is None else self.logits[rows]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Examples(images, self.labels[rows], self.ids[rows], logits, columns)


@dataclass(frozen=True)
class Batch:
    images: Tensor  # augmented
    source: Examples

    @property
    def labels(self) -> Labels:
        return self.source.labels

    @property
    def columns(self) -> dict[str, Tensor]:
        return self.source.columns

    @property
    def logits(self) -> Tensor:
        if self.source.logits is None:
            raise AttributeError("This batch has no logits: set stores_logits on the strategy.")
        return self.source.logits
