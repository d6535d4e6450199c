"""PBR's uncertainty-guided reservoir (Liu, Liu and Cui, 2024)."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.buffers.policy import Policy
from rcl.data.examples import Examples
from rcl.data.images.mapped import Images


@dataclass(kw_only=True)
class Uncertainty(Policy):
    """Toss a coin for each of a task's images, and on success store the next of a ranking."""

    rank: Literal["uncertainty", "certainty", "random"]  # most or least mutual information first
    coin: Literal["paper", "supplement"]
    draws: int
    dropout: float
    dropout_in: Literal["feature", "backbone"]
    rank_within: Literal["task", "class"]
    keep_best: bool = False  # no image is overwritten by a lower-ranked one of its own task

    def setup(self) -> None:
        self.task_sizes: list[int] = []

    def end_task(self, data: Examples, task: int, seen: Tensor) -> None:
        device, capacity, ranking = self.buffer.device, self.limit, self.ranking(data, seen)
        tosses = torch.arange(1, len(data) + 1, device=device)
        chances = capacity / (tosses + self.earlier_images())
        free = tosses <= capacity - len(self.buffer)
        successes = int((free | (torch.rand(len(data), device=device) < chances)).sum())
        slots = torch.randint(capacity, [successes], device=device)
        if self.keep_best:
            slots = without_own_victims(slots, len(self.buffer), capacity)
            successes = len(slots)
        self.buffer.write(slots, data[ranking[:successes]], task, capacity)
        self.task_sizes.append(len(data))

    def ranking(self, data: Examples, seen: Tensor) -> Tensor:
        if self.rank == "random":
            return torch.randperm(len(data), device=self.buffer.device)
        information = self.mutual_information(data.images, seen)
        ranking = information.argsort(descending=self.rank == "uncertainty", stable=True)
        if self.rank_within == "task":
            return ranking
        # The classes come in the random order of their images, and each gives its next best.
        classes = data.labels.values.argmax(1)[ranking]
        turns = classes[torch.randperm(len(data), device=classes.device)]
        mixed = torch.empty_like(ranking)
        mixed[turns.argsort(stable=True)] = ranking[classes.argsort(stable=True)]
        return mixed

    def earlier_images(self) -> float:
        """What the earlier tasks add to the coin's denominator."""
        sizes = torch.tensor(self.task_sizes, dtype=torch.float64)
        return float(sizes @ (-sizes).softmax(0) if self.coin == "paper" else sizes.sum())

    @torch.no_grad()
    def mutual_information(self, images: Images, seen: Tensor) -> Tensor:
        """The entropy of the mean prediction less the mean entropy, under Monte Carlo dropout."""
        net = self.buffer.net
        logits = torch.stack([net.head(features)[:, seen] for features in self.dropped(images)])
        if net.multi_label:  # each class is a distribution of its own, and the entropies add up
            probabilities = torch.cat([logits, -logits], dim=-1).sigmoid()
        else:
            probabilities = logits.softmax(-1)
        entropy = torch.special.entr
        return (entropy(probabilities.mean(0)) - entropy(probabilities).mean(0)).sum(-1)

    def dropped(self, images: Images) -> Iterator[Tensor]:
        """The pooled features under each draw of the dropout."""
        net = self.buffer.net
        if self.dropout_in == "feature":
            features = net.embed(images)
            yield from (F.dropout(features, self.dropout) for _ in range(self.draws))
            return
        with ExitStack() as hooks:
            for stage in net.backbone.stages:
                hooks.enter_context(
                    stage.register_forward_hook(lambda _, __, maps: F.dropout(maps, self.dropout))
                )
            yield from (net.embed(images) for _ in range(self.draws))


def without_own_victims(slots: Tensor, stored: int, capacity: int) -> Tensor:
    """Drop the writes over the task's own images. It ends with as many slots as with them."""
    into_free, victims = slots[: capacity - stored], slots[capacity - stored :]
    return torch.cat([into_free, victims[victims < stored].unique()])
