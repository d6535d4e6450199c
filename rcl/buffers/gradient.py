"""Greedy gradient-based sample selection (Aljundi et al., 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.buffers.policy import Policy
from rcl.data.examples import Examples
from rcl.models.gradients import batch_gradient, image_gradients


@dataclass(kw_only=True)
class GradientDiversity(Policy):
    """Keep images whose gradients differ.

    A score is 1 plus the largest cosine with the gradients of `comparisons` random stored images.
    """

    comparisons: int

    def setup(self) -> None:
        self.scores = torch.zeros(self.buffer.capacity + 1, device=self.buffer.device)

    def after_step(self, examples: Examples, task: int) -> None:
        buffer, stored = self.buffer, len(self.buffer)
        rivals = buffer[buffer.random_slots(min(self.comparisons, stored))]
        if stored < self.limit:
            examples = examples[: self.limit - stored]
        elif not self.opposes(examples, rivals):
            return
        scores = self.score(examples, rivals)
        slots = self.victims(scores) if stored == self.limit else torch.zeros_like(examples.ids)
        self.scores[buffer.write(slots, examples, task, self.limit)] = scores

    def opposes(self, examples: Examples, rivals: Examples) -> bool:
        """Whether the batch scores under 1. The first rival that agrees with it settles that."""
        gradient = batch_gradient(self.buffer.net, examples, self.criterion)
        return all((part @ gradient < 0).all() for part in self.directions(rivals))

    def score(self, examples: Examples, rivals: Examples) -> Tensor:
        if not len(rivals):
            return self.scores.new_ones(len(examples))
        held = list(self.directions(rivals))
        cosines = [
            torch.cat([part @ rival.T for rival in held], dim=1).amax(1)
            for part in self.directions(examples)
        ]
        return 1 + torch.cat(cosines).nan_to_num()  # a diverged loss is told by its own check

    def victims(self, scores: Tensor) -> Tensor:
        """Draw a slot by its score s, and take it for a score c with probability s / (s + c)."""
        weights = self.scores[: self.limit].clamp_min(1e-12)
        slots = weights.multinomial(len(scores), replacement=True)
        taken = torch.rand_like(scores) < weights[slots] / (weights[slots] + scores)
        return slots.masked_fill(~taken, self.limit)

    def directions(self, examples: Examples) -> Iterator[Tensor]:
        return map(F.normalize, image_gradients(self.buffer.net, examples, self.criterion))
