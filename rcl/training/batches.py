"""The order of a task's images, as a pure function of seed, task and step."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from rcl.base.seeds import random_stream
from rcl.base.settings import TrainingSettings
from rcl.data.mapped import MappedImages


class ImageFeed:
    """Reads mapped images by the host's copy of the order, so that no step asks the device."""

    def __init__(self, images: MappedImages) -> None:
        self.images = images
        self._latest: tuple[Tensor, Tensor] | None = None

    def alongside(self, batches: Iterator[Tensor], on_host: Iterator[Tensor]) -> Iterator[Tensor]:
        for rows, pixels in zip(batches, self.images.read(on_host), strict=True):
            self._latest = rows, pixels
            yield rows

    def __getitem__(self, rows: Tensor) -> Tensor:
        if self._latest and self._latest[0] is rows:
            return self._latest[1]
        return self.images[rows]


@dataclass(frozen=True)
class Batches:
    """Each step's rows, from `first_step` on. An epoch keeps its last, partial batch."""

    images: int
    task: int
    settings: TrainingSettings
    device: torch.device
    first_step: int = 0
    read_ahead: Callable[[Tensor], None] | None = None  # is told each next step's rows
    skipped: bool = False  # by a method that takes no steps
    feed: ImageFeed | None = None

    @property
    def per_epoch(self) -> int:
        return math.ceil(self.images / self.settings.batch_size)

    @property
    def epochs(self) -> int:
        return 0 if self.skipped else self.settings.epochs

    @property
    def total(self) -> int:
        return self.epochs * self.per_epoch

    def __len__(self) -> int:
        return self.total - self.first_step

    def __iter__(self) -> Iterator[Tensor]:
        batches = self._rows(self.device, self.read_ahead)
        if self.feed is None:
            return batches
        return self.feed.alongside(batches, self._rows(torch.device("cpu"), None))

    def _rows(
        self, device: torch.device, read_ahead: Callable[[Tensor], None] | None
    ) -> Iterator[Tensor]:
        first_epoch, done = divmod(self.first_step, self.per_epoch)
        for epoch in range(first_epoch, self.epochs):
            random = random_stream(self.settings.seed, "epoch order", self.task, epoch)
            order = torch.from_numpy(random.permutation(self.images)).long()
            size = self.settings.batch_size
            for step, rows in enumerate(order.to(device).split(size)[done:], start=done):
                if read_ahead:
                    read_ahead(order[(step + 1) * size : (step + 2) * size])
                yield rows
            done = 0
