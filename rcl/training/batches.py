"""The order of a task's images, as a pure function of seed, task and step."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.seeds import random_stream
from rcl.base.settings import TrainingSettings
from rcl.data.examples import Examples
from rcl.data.images.mapped import MappedImages
from rcl.data.samplers import Sampler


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
    stage: int = 0
    sampler: Callable[[np.random.RandomState], Any] | None = None  # gives an epoch's `images` rows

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
        return max(0, self.total - self.first_step)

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
            order, size = self.order(epoch), self.settings.batch_size
            for step, rows in enumerate(order.to(device).split(size)[done:], start=done):
                if read_ahead:
                    read_ahead(order[(step + 1) * size : (step + 2) * size])
                yield rows
            done = 0

    def order(self, epoch: int) -> Tensor:
        later_stage = [self.stage] if self.stage else []
        random = random_stream(self.settings.seed, "epoch order", self.task, epoch, *later_stage)
        order = self.sampler(random) if self.sampler else random.permutation(self.images)
        if len(order) != self.images:
            raise UserError(
                f"The sampler gave {len(order)} rows, and {self.images} before. "
                "Give the same number in every epoch."
            )
        return torch.as_tensor(order).long()


def batches_of(
    data: Examples,
    settings: TrainingSettings,
    sampler: Sampler | None,
    *,
    task: int,
    stage: int,
    skipped: bool,
) -> Batches:
    feed = ImageFeed(data.images) if isinstance(data.images, MappedImages) else None
    device = data.ids.device
    batches = Batches(len(data), task, settings, device, skipped=skipped, feed=feed, stage=stage)
    if sampler is None:
        return batches
    sample = partial(sampler, data.labels.positive.cpu().numpy())
    rows = np.asarray(sample(random_stream(settings.seed, "epoch length")))
    if not (rows.ndim == 1 and len(rows) and np.isin(rows, range(len(data))).all()):
        raise UserError(f"A sampler must give one or more rows from 0 to {len(data) - 1}.")
    return replace(batches, images=len(rows), sampler=sample)
