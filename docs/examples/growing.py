"""A network that gains a backbone with each task, and freezes the earlier ones."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from rcl.models.growth import ExtraBackbone
from rcl.strategies.replay import Replay


@dataclass
class Growing(Replay):
    auxiliary_weight: float

    # The first task has no auxiliary term, so runs that differ in its weight can share that task.
    later_settings = ("auxiliary_weight",)

    def setup(self):
        # This head only helps training, so it is the strategy's and not the network's.
        self.width = self.net.backbone.features
        self.auxiliary = nn.Linear(self.width, len(self.net.class_names) + 1).to(self.new.device)

    def start_task(self, data):
        if self.task > 0:
            self.net.backbone.freeze()
            for addition in self.net.additions:
                addition.backbone.freeze()
            self.net.add(ExtraBackbone)
            self.auxiliary.reset_parameters()

    def parameters(self):
        return [*self.net.parameters(), *self.auxiliary.parameters()]

    def losses(self, batch):
        images, labels = self.with_replay(batch)
        outputs = self.net(images)
        losses = {"classification": self.criterion(outputs.logits, labels.only(self.seen))}
        if self.task > 0:
            # The newest backbone alone must tell the new classes apart, and from all old ones.
            classes = labels.class_indices
            targets = torch.where(self.new[classes], classes + 1, 0)
            logits = self.auxiliary(outputs.features[:, -self.width :])
            losses["auxiliary"] = self.auxiliary_weight * cross_entropy(logits, targets)
        return losses, outputs
