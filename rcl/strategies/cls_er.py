import copy
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from rcl.data.examples import Batch
from rcl.models.network import Network, Outputs
from rcl.models.teacher import frozen_copy
from rcl.strategies.base import Losses
from rcl.strategies.replay import Replay


@dataclass
class ComplementaryReplay(Replay):
    """CLS-ER (Arani et al., 2022): replay, held to the surer of two moving averages.

    `net` is the stable average, as that one predicts and is saved. A working copy takes the steps.
    """

    consistency: float
    decay: float
    plastic_rate: float
    stable_rate: float

    def setup(self) -> None:
        self.working, self.plastic = copy.deepcopy(self.net), frozen_copy(self.net)
        self.steps = self.net.thresholds.new_zeros(())

    def parameters(self) -> Iterable[nn.Parameter]:
        return (parameter for parameter in self.working.parameters() if parameter.requires_grad)

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        images, labels = self.with_replay(batch)
        outputs, count = self.working(images), len(batch.images)
        losses = {"classification": self.criterion(outputs.logits, labels)}
        if self.buffer:
            stable, plastic = self.net.score(images[count:]), self.plastic.score(images[count:])
            lead = ((stable.softmax(1) - plastic.softmax(1)) * labels.values[count:]).sum(1)
            surer = torch.where(lead[:, None] > 0, stable, plastic)
            losses["consistency"] = self.consistency * mse_loss(outputs.logits[count:], surer)
        return losses, outputs

    def after_step(self, batch: Batch, outputs: Outputs) -> None:
        super().after_step(batch, outputs)
        self.steps += 1
        self.average(self.plastic, self.plastic_rate)
        self.average(self.net, self.stable_rate)

    def average(self, net: Network, rate: float) -> None:
        """A step that is not drawn has weight 0, so that the host never waits for the coin."""
        weight = (1 / (self.steps + 1)).clamp_min(1 - self.decay)
        weight = weight * (torch.rand_like(weight) < rate)
        means, latest = averaged_tensors(net), averaged_tensors(self.working)
        # A GPU takes all tensors in a few launches only if each has weights of its own layout.
        repeated = weight.expand(max(map(Tensor.numel, means))).contiguous()
        weights = [repeated.as_strided(mean.shape, mean.stride()) for mean in means]
        torch._foreach_lerp_(means, latest, weights)


def averaged_tensors(net: Network) -> list[Tensor]:
    return [tensor for tensor in net.state_dict().values() if tensor.is_floating_point()]
