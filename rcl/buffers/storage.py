"""The replay memory: preallocated slots on the device, filled from the first one on."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.data.augment import Augmentation
from rcl.data.examples import Batch, Examples
from rcl.data.images.mapped import MappedImages
from rcl.data.labels import Labels
from rcl.models.network import Network


class Buffer:
    """`draw`, `write` and `positives` keep fixed shapes and never wait for the device."""

    def __init__(
        self,
        net: Network,
        *,
        capacity: int,
        image_shape: tuple[int, ...],
        draw_size: int,
        augment: Augmentation,
        stores_logits: bool = False,
    ) -> None:
        self.net, self.capacity, self.augment = net, capacity, augment
        self.draw_size = min(draw_size, capacity)
        self.device = net.thresholds.device
        classes = len(net.class_names)

        column = self._empty_column
        self.columns = {
            "images": column(*image_shape, dtype=torch.uint8),
            "values": column(classes, dtype=torch.float32),
            "states": column(classes, dtype=torch.uint8),
            "ids": column(dtype=torch.int64),
            "tasks": column(dtype=torch.int64),
        }
        if stores_logits:
            self.columns["logits"] = column(classes, dtype=torch.float32)
        self._fillers: dict[str, Callable[[Examples], Tensor]] = {}
        self.count = torch.zeros((), dtype=torch.int64, device=self.device)
        self.drawable = 0  # min(count, draw_size), known without asking the device
        self.given_slots: Callable[[], Tensor] | None = None  # for each draw, in place of chance

    def add_column(
        self,
        name: str,
        shape: Sequence[int],
        fill: Callable[[Examples], Tensor],
        dtype: torch.dtype = torch.float32,
    ) -> None:
        """Store a tensor of this shape with each image. `fill` computes it for those that enter."""
        if name in (*self.columns, "logits"):
            raise UserError(f"The buffer already has a column '{name}'. Choose another name.")
        self.columns[name], self._fillers[name] = self._empty_column(*shape, dtype=dtype), fill

    def _empty_column(self, *shape: int, dtype: torch.dtype) -> Tensor:
        # A spare last slot takes refused images, so that a write has the same shape each step.
        return torch.zeros(self.capacity + 1, *shape, dtype=dtype, device=self.device)

    def __bool__(self) -> bool:
        return self.drawable > 0

    def __len__(self) -> int:
        return int(self.count)

    def __getitem__(self, slots: Tensor | slice) -> Examples:
        rows = {name: column[slots] for name, column in self.columns.items()}
        labels = Labels(rows["values"], rows["states"])
        added = {name: rows[name] for name in self._fillers}
        return Examples(rows["images"], labels, rows["ids"], rows.get("logits"), added)

    @property
    def stored(self) -> Examples:
        return self[: len(self)]

    @property
    def tasks(self) -> Tensor:
        """The task from which each stored image came."""
        return self.columns["tasks"][: len(self)]

    def positives(self) -> Tensor:
        """How many stored images show each class."""
        return self[: self.capacity].labels.positive.sum(0)

    def draw(self, first: int | None = None) -> Batch:
        """A replay batch of distinct slots, augmented anew. It is smaller while few are filled.

        With `first`, it comes from that many leading slots.
        """
        size = min(self.drawable, first or self.capacity)
        examples = self[self.given_slots() if self.given_slots else self.random_slots(size, first)]
        return Batch(self.augment(examples.pixels), examples)

    def random_slots(self, size: int, first: int | None = None) -> Tensor:
        empty = torch.arange(self.capacity, device=self.device) >= (first or self.count)
        keys = torch.rand(self.capacity, device=self.device).masked_fill(empty, -1)
        return keys.topk(size).indices

    def write(self, slots: Tensor, examples: Examples, task: int, limit: int) -> Tensor:
        """Store images in the free slots below `limit` first, and in `slots` once none is free.

        A slot from `limit` on refuses its image. Of two images for one slot, the later wins.
        Returns where each image went, which is the spare slot for those that were not kept.
        """
        order = torch.arange(len(examples), device=self.device)
        free = self.count + order
        slots = torch.where(free < limit, free, slots.masked_fill(slots >= limit, self.capacity))
        turns = order.float()  # as MPS cannot scatter a maximum of int64 before macOS 15
        last = turns.new_zeros(self.capacity + 1).scatter_reduce_(0, slots, turns, "amax")
        slots = slots.masked_fill(last[slots] != turns, self.capacity)

        self.count.add_(len(examples)).clamp_max_(limit)
        self.drawable = min(self.drawable + len(examples), self.draw_size, limit)
        if isinstance(examples.images, MappedImages):  # a whole task may be offered
            kept = slots < self.capacity
            self._fill(slots[kept], examples[kept], task)
        else:
            self._fill(slots, examples, task)
        return slots

    def _fill(self, slots: Tensor, examples: Examples, task: int) -> None:
        rows = {
            "images": examples.pixels,
            "values": examples.labels.values,
            "states": examples.labels.states,
            "ids": examples.ids,
            "tasks": torch.full_like(examples.ids, task),
        }
        if "logits" in self.columns:
            given = examples.logits
            rows["logits"] = self.net.score(examples.images) if given is None else given.detach()
        for name, fill in self._fillers.items():
            with torch.no_grad():
                rows[name] = examples.columns[name] if name in examples.columns else fill(examples)
        for name, column in self.columns.items():
            column[slots] = rows[name]

    def set_draw_size(self, size: int) -> None:
        self.draw_size = min(size, self.capacity)
        self.drawable = min(len(self), self.draw_size)

    def append(self, examples: Examples, task: int) -> None:
        """Store as many of the images as there are free slots."""
        self.write(torch.full_like(examples.ids, self.capacity), examples, task, self.capacity)

    def keep(self, slots: Tensor) -> None:
        """Free every slot but these."""
        self._replace({name: column[slots] for name, column in self.columns.items()})

    def relabel(self, labels: Labels) -> None:
        """Replace the labels of all stored images."""
        stored = self.stored.labels
        stored.values.copy_(labels.values)
        stored.states.copy_(labels.states)

    def state_dict(self) -> dict[str, Any]:
        return {name: column[: len(self)].clone() for name, column in self.columns.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._replace(state)

    def _replace(self, rows: dict[str, Tensor]) -> None:
        count = len(rows["images"])
        for name, column in self.columns.items():
            column.zero_()[:count] = rows[name]
        self.count.fill_(count)
        self.drawable = min(count, self.draw_size)
