import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from rcl.data.examples import Examples
from rcl.losses.classification import MASKED_LOGIT
from rcl.strategies.adapting import TaskwiseLoss

JITTER = 1e-4  # added to each variance
LOGIT_NORM = 0.1
OLDEST_SHARE = 0.9  # of its length, which an old mean keeps


@dataclass
class SLCA(TaskwiseLoss):
    """SLCA (Zhang et al., 2023): a slow backbone, and a head that is aligned on Gaussian draws."""

    backbone_lr_share: float
    alignment_epochs: int
    alignment_lr: float
    draws: int

    when_checked: ClassVar = {"draws": 8}

    def setup(self) -> None:
        self.gaussians: dict[int, tuple[int, Tensor, Tensor]] = {}  # task, mean, Cholesky factor
        self.unaligned: dict[str, Tensor] = {}

    def start_task(self, data: Examples) -> None:
        if self.unaligned:
            self.net.head.load_state_dict(self.unaligned)

    def parameters(self) -> Iterable[Any]:
        lr = self.backbone_lr_share * self.settings.lr
        backbone = {"params": self.net.backbone.parameters(), "lr": lr, "name": "backbone"}
        return [self.head_rows(self.new), backbone]

    def end_task(self, data: Examples) -> None:
        features, classes = self.net.embed(data.images), data.labels.class_indices
        for index in classes.unique().tolist():
            self.gaussians[index] = (self.task, *gaussian_of(features[classes == index]))
        self.unaligned = {name: part.clone() for name, part in self.net.head.state_dict().items()}
        if self.task > 0:
            self.align_head()

    def align_head(self) -> None:
        head, epochs = self.net.head, self.alignment_epochs
        optimizer = torch.optim.SGD(head.parameters(), momentum=0.9, weight_decay=5e-4)
        tasks = torch.zeros(len(self.seen), self.task + 1)
        for index, (task, *_) in self.gaussians.items():
            tasks[index, task] = 1
        tasks = tasks.to(self.seen.device)
        for epoch in range(epochs):
            share = (1 + math.cos(math.pi * epoch / epochs)) / 2
            optimizer.param_groups[0]["lr"] = share * self.alignment_lr
            features, classes = self.drawn()
            for rows in torch.randperm(len(classes), device=classes.device).split(self.draws):
                alignment_loss(head(features[rows]), classes[rows], tasks).backward()
                optimizer.step()
                optimizer.zero_grad()

    def drawn(self) -> tuple[Tensor, Tensor]:
        features = []
        for task, mean, factor in self.gaussians.values():
            shrink = OLDEST_SHARE + (1 - OLDEST_SHARE) * (task + 1) / (self.task + 1)
            noise = torch.randn(self.draws, len(mean), device=mean.device)
            features.append(shrink * mean + noise @ factor.T)
        classes = torch.tensor(list(self.gaussians), device=self.seen.device)
        return torch.cat(features), classes.repeat_interleave(self.draws)


def gaussian_of(features: Tensor) -> tuple[Tensor, Tensor]:
    rows = features.cpu().double()  # MPS has no doubles
    covariance = rows.T.cov(correction=int(len(rows) > 1)) + JITTER * torch.eye(rows.shape[1])
    return features.mean(0), torch.linalg.cholesky(covariance).float().to(features.device)


def alignment_loss(logits: Tensor, classes: Tensor, tasks: Tensor) -> Tensor:
    """`tasks` is [classes, tasks], with a 1 where the task has the class."""
    norms = (logits.square() @ tasks).clamp_min(1e-14).sqrt().mean(1, keepdim=True)
    scaled = (logits / (LOGIT_NORM * norms)).masked_fill(~tasks.any(1), MASKED_LOGIT)
    return F.cross_entropy(scaled, classes)
