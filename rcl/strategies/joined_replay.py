"""The base of the strategies whose exemplars join each task's data."""

from dataclasses import dataclass

import torch

from rcl.data.examples import Batch, Examples
from rcl.models.network import Outputs
from rcl.strategies.replay import Replay


@dataclass
class JoinedReplay(Replay):
    """There is no replay batch. An epoch passes once over the task and the exemplars."""

    def training_data(self, data: Examples) -> Examples:
        return Examples.cat(data, self.buffer.stored)

    def after_step(self, batch: Batch, outputs: Outputs) -> None:
        """The exemplars are among the task's data, so the buffer must stand still until its end."""

    def end_task(self, data: Examples) -> None:
        new = data[: len(data) - len(self.buffer)]
        if self.policy.stores_in_steps:
            order = torch.randperm(len(new), device=new.ids.device)
            for rows in order.split(self.settings.batch_size):
                self.policy.after_step(new[rows].loaded(), self.task)
        super().end_task(new)
