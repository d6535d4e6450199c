"""The label model: each (image, class) cell has a value and a state."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

UNKNOWN, INFERRED, OBSERVED = 0, 1, 2
MOST_DENSE_CELLS = 2**22  # of a stream's labels, which take 5 bytes each

Cells = NDArray[np.int64]  # [2, cells]


@dataclass(frozen=True)
class Labels:
    """Class masks given to the methods are boolean, of shape [classes] or [images, classes]."""

    values: Tensor  # float32 [images, classes], within [0, 1], and 0 wherever unknown
    states: Tensor  # uint8 [images, classes]

    @classmethod
    def observe(cls, truth: Tensor) -> "Labels":
        """Fully observed labels from a boolean [images, classes] table."""
        return cls(truth.float(), torch.full_like(truth, OBSERVED, dtype=torch.uint8))

    @classmethod
    def cat(cls, *parts: "Labels") -> "Labels":
        return cls(torch.cat([p.values for p in parts]), torch.cat([p.states for p in parts]))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def known(self) -> Tensor:
        return self.states != UNKNOWN

    @property
    def observed(self) -> Tensor:
        return self.states == OBSERVED

    @property
    def positive(self) -> Tensor:
        return self.values > 0.5

    @property
    def class_indices(self) -> Tensor:
        """Each image's class, on a single-label stream."""
        return self.values.argmax(1)

    def frequencies(self) -> Tensor:
        return self.values.mean(0)

    def only(self, classes: Tensor) -> "Labels":
        """Make every cell outside `classes` unknown, which takes it out of any loss."""
        return Labels(self.values.masked_fill(~classes, 0), self.states.masked_fill(~classes, 0))

    def infer(self, classes: Tensor, values: Tensor | float) -> "Labels":
        """Fill the unknown cells of `classes`. A known cell is never replaced."""
        cells = classes & ~self.known
        filled = torch.where(cells, values, self.values)
        return Labels(filled, self.states.masked_fill(cells, INFERRED))

    def overruled(self, later: "Labels") -> "Labels":
        """Each cell that `later` knows takes its value from there."""
        known = later.known
        return Labels(
            later.values.where(known, self.values), later.states.where(known, self.states)
        )

    def to(self, device: torch.device) -> "Labels":
        return Labels(self.values.to(device), self.states.to(device))

    def __getitem__(self, rows: Tensor | slice) -> "Labels":
        return Labels(self.values[rows], self.states[rows])


@dataclass(frozen=True)
class PackedLabels:
    """Observed labels at a bit for each cell, for more images and classes than `Labels` holds."""

    positive_bits: NDArray[np.uint8]  # [images, bytes]
    known_bits: NDArray[np.uint8] | None  # None: single-label, so every cell is known
    columns: NDArray[np.int64]  # each class's bit

    @classmethod
    def of(cls, labels: Labels, *, multi_label: bool) -> "PackedLabels":
        positive, known = (
            np.packbits(table.numpy(), axis=1, bitorder="little")
            for table in (labels.positive, labels.known)
        )
        return cls(positive, known if multi_label else None, np.arange(labels.values.shape[1]))

    @classmethod
    def of_cells(cls, shape: tuple[int, int], positive: Cells, unknown: Cells) -> "PackedLabels":
        """From the rows and the classes of some cells. All others are known to be absent."""
        images, classes = shape
        tables = np.zeros((2, images, (classes + 7) // 8), np.uint8)
        for table, (rows, own) in zip(tables, (positive, unknown), strict=True):
            np.bitwise_or.at(table, (rows, own // 8), (1 << own % 8).astype(np.uint8))
        return cls(tables[0] & ~tables[1], ~tables[1], np.arange(classes))

    @property
    def multi_label(self) -> bool:
        return self.known_bits is not None

    @property
    def positive(self) -> Tensor:
        return self._unpacked(self.positive_bits)

    @property
    def known(self) -> Tensor:
        if self.known_bits is None:
            return torch.tensor(True).expand(len(self), len(self.columns))
        return self._unpacked(self.known_bits)

    def positive_cells(self) -> tuple[Tensor, Tensor]:
        """Their rows and their classes."""
        rows, places = self.positive_bits.nonzero()
        bits = np.unpackbits(self.positive_bits[rows, places, None], axis=1, bitorder="little")
        cells, bit = bits.nonzero()
        class_of = np.full(8 * self.positive_bits.shape[1], -1)
        class_of[self.columns] = np.arange(len(self.columns))
        rows, classes = rows[cells], class_of[8 * places[cells] + bit]
        return torch.from_numpy(rows[classes >= 0]), torch.from_numpy(classes[classes >= 0])

    def of_classes(self, classes: Tensor) -> "PackedLabels":
        return PackedLabels(self.positive_bits, self.known_bits, self.columns[classes.numpy()])

    def __getitem__(self, rows: Tensor | slice) -> "PackedLabels":
        places = rows.numpy() if isinstance(rows, Tensor) else rows
        known = None if self.known_bits is None else self.known_bits[places]
        return PackedLabels(self.positive_bits[places], known, self.columns)

    def __len__(self) -> int:
        return len(self.positive_bits)

    def _unpacked(self, bits: NDArray[np.uint8]) -> Tensor:
        cells = (bits.take(self.columns // 8, axis=1) >> (self.columns % 8).astype(np.uint8)) & 1
        return torch.from_numpy(cells.view(np.bool_))


class SparseLabels(Labels):
    """Many observed labels, at two bits a cell. Any few rows of them are plain `Labels` again."""

    bits: PackedLabels

    def __init__(self, bits: PackedLabels) -> None:
        object.__setattr__(self, "bits", bits)

    @classmethod
    def unless_few(cls, bits: PackedLabels) -> Labels:
        """The classes must have the bits in their own order."""
        sparse = cls(bits)
        is_few = len(bits) * len(bits.columns) <= MOST_DENSE_CELLS
        return Labels(sparse.values, sparse.states) if is_few else sparse

    @property
    def values(self) -> Tensor:
        return self.positive.float()

    @property
    def states(self) -> Tensor:
        return self.known.to(torch.uint8) * OBSERVED

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.bits), len(self.bits.columns)

    @property
    def known(self) -> Tensor:
        return self.bits.known

    @property
    def positive(self) -> Tensor:
        return self.bits.positive

    def frequencies(self) -> Tensor:
        images, classes = self.shape
        return self.bits.positive_cells()[1].bincount(minlength=classes) / images

    def only(self, classes: Tensor) -> Labels:
        kept, bits = np.packbits(classes.numpy(), axis=-1, bitorder="little"), self.bits
        assert bits.known_bits is not None
        return SparseLabels(
            PackedLabels(bits.positive_bits & kept, bits.known_bits & kept, bits.columns)
        )

    def to(self, device: torch.device) -> Labels:
        return self if device.type == "cpu" else super().to(device)

    def __getitem__(self, rows: Tensor | slice) -> Labels:
        return self.unless_few(self.bits[rows])
