from dataclasses import dataclass

import torch
from scipy.optimize import nnls
from torch import Tensor

from rcl.base.errors import SolverError, UserError
from rcl.data.examples import Batch, Examples
from rcl.models.gradients import flatten, unflatten
from rcl.models.network import Outputs
from rcl.strategies.base import PlainSteps
from rcl.strategies.replay import Replay

RIDGE = 0.001


@dataclass
class GradientEpisodicMemory(Replay):
    """GEM (Lopez-Paz and Ranzato, 2017): take no step that opposes an earlier task's memory."""

    gamma: float

    later_settings = ("gamma",)

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps()

    def setup(self) -> None:
        if self.buffer.capacity < self.policy.task_count:
            raise UserError(
                f"GEM needs an exemplar per task. Use buffer.size={self.policy.task_count} or more."
            )

    def start_task(self, data: Examples) -> None:
        episodes = [(self.buffer.tasks == k).nonzero().flatten() for k in range(self.task)]
        self.episodes = [slots for slots in episodes if len(slots)]  # a policy may drop a task

    def step(self, batch: Batch) -> Outputs:
        references = [self.reference(self.buffer[slots]) for slots in self.episodes]
        losses, outputs = self.losses(batch)
        gradient = self.gradient(losses)
        if references:
            own, earlier = flatten(gradient), torch.stack(references)
            if (earlier @ own < 0).any():
                gradient = unflatten(self.project(own, earlier), gradient)
        self.apply(gradient)
        return outputs

    def reference(self, memory: Examples) -> Tensor:
        logits = self.net(self.augment(memory.pixels)).logits
        return flatten(self.gradient({"memory": self.criterion(logits, memory.labels)}))

    def project(self, gradient: Tensor, earlier: Tensor) -> Tensor:
        """g + G'v, for the v >= gamma that minimises v'(GG' + ridge I)v / 2 + (Gg)'v."""
        rows = in_double(earlier)
        quadratic = (rows @ rows.T).cpu() + RIDGE * torch.eye(len(rows), dtype=rows.dtype)
        linear = (rows @ in_double(gradient)).cpu() + self.gamma * quadratic.sum(1)
        try:  # with v = gamma + u and a Cholesky factor, this is least squares for u >= 0
            factor = torch.linalg.cholesky(quadratic)
            target = -torch.linalg.solve_triangular(factor, linear[:, None], upper=False)
            excess, _ = nnls(factor.T.numpy(), target.flatten().numpy())
        except (RuntimeError, ValueError) as error:
            raise SolverError(
                f"GEM's projection failed in task {self.task + 1}: {error}\nLower lr."
            ) from error
        return gradient + ((rows.new_tensor(excess) + self.gamma) @ rows).float().to(gradient)


def in_double(tensor: Tensor) -> Tensor:
    return (tensor.cpu() if tensor.is_mps else tensor).double()  # MPS has no doubles
