"""PBR's uncertainty-guided reservoir (Liu, Liu and Cui, 2024)."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.buffers.policy import Policy
from rcl.data.examples import Examples


@dataclass(kw_only=True)
class Uncertainty(Policy):
    """Toss a coin for each of a task's images, and on success store the next of a ranking."""

    rank: Literal["uncertainty", "random"]
    coin: Literal["paper", "supplement"]
    draws: int
    dropout: float

    def setup(self) -> None:
        self.task_sizes: list[int] = []

    def end_task(self, data: Examples, task: int, seen: Tensor) -> None:
        device, capacity = self.buffer.device, self.buffer.capacity
        if self.rank == "random":
            ranking = torch.randperm(len(data), device=device)
        else:
            ranking = self.mutual_information(data.images, seen).argsort(
                descending=True, stable=True
            )
        tosses = torch.arange(1, len(data) + 1, device=device)
        chances = capacity / (tosses + self.earlier_images())
        free = tosses <= capacity - len(self.buffer)
        successes = int((free | (torch.rand(len(data), device=device) < chances)).sum())
        slots = torch.randint(capacity, [successes], device=device)
        self.buffer.write(slots, data[ranking[:successes]], task)
        self.task_sizes.append(len(data))

    def earlier_images(self) -> float:
        """What the earlier tasks add to the coin's denominator."""
        sizes = torch.tensor(self.task_sizes, dtype=torch.float64)
        return float(sizes @ (-sizes).softmax(0) if self.coin == "paper" else sizes.sum())

    @torch.no_grad()
    def mutual_information(self, images: Tensor, seen: Tensor) -> Tensor:
        """The entropy of the mean prediction less the mean entropy, under Monte Carlo dropout."""
        net = self.buffer.net
        features = net.embed(images)
        logits = torch.stack(
            [net.head(F.dropout(features, self.dropout))[:, seen] for _ in range(self.draws)]
        )
        if net.multi_label:  # each class is a distribution of its own, and the entropies add up
            probabilities = torch.cat([logits, -logits], dim=-1).sigmoid()
        else:
            probabilities = logits.softmax(-1)
        entropy = torch.special.entr
        return (entropy(probabilities.mean(0)) - entropy(probabilities).mean(0)).sum(-1)
