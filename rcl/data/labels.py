"""The label model: each (image, class) cell has a value and a state."""

from dataclasses import dataclass

import torch
from torch import Tensor

UNKNOWN, INFERRED, OBSERVED = 0, 1, 2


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
