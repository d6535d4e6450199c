"""Replay, and then a second stage that rebalances the classifier on evenly sampled classes."""

from dataclasses import dataclass

import torch

from rcl.data.examples import Examples
from rcl.data.samplers import ClassBalancedSampler
from rcl.models.growth import ClassScales
from rcl.strategies.replay import Replay
from rcl.strategies.stage import Stage


@dataclass
class BalancedStage(Replay):
    balance_epochs: int
    balance_lr: float

    def setup(self):
        # As part of the network, the scales are saved with the model.
        self.net.add(ClassScales)

    def start_task(self, data):
        scales = self.net.additions[0]
        with torch.no_grad():
            scales.scale.fill_(1)

    def parameters(self):
        return [*self.net.backbone.parameters(), *self.net.head.parameters()]

    def losses(self, batch):
        images, labels = self.with_replay(batch)
        outputs = self.net(images)
        return {"classification": self.criterion(outputs.logits, labels.only(self.seen))}, outputs

    def task_stages(self, data):
        balance = Stage(
            "balance",
            data=lambda data: Examples.cat(data, self.buffer.stored),
            sampler=ClassBalancedSampler(),
            parameters=self.classifier_groups,
            losses=self.balanced_losses,
            settings={"epochs": self.balance_epochs, "lr": self.balance_lr, "schedule": "cosine"},
            eval_mode=True,
        )
        return [Stage(), balance]

    def classifier_groups(self):
        return [
            {"params": self.net.head.parameters()},
            {"params": [self.net.additions[0].scale], "lr": self.balance_lr / 10, "name": "scales"},
        ]

    def balanced_losses(self, batch):
        logits = self.net(batch.images).logits
        return {"classification": self.criterion(logits, batch.labels.only(self.seen))}
