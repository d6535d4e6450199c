"""A frozen transformer that gains low-rank updates with each task, and replays a little."""

from dataclasses import dataclass

from rcl.models.adapters import LoRA
from rcl.models.heads import HeadSpec
from rcl.strategies.replay import Replay


@dataclass
class TaskLoRA(Replay):
    rank: int
    layers: list[str]
    head_lr: float

    def head(self):
        return HeadSpec("cosine", temperature=0.1)

    def setup(self):
        self.net.backbone.freeze()

    def start_task(self, data):
        # The earlier tasks' updates stay in the network, and are never trained again.
        self.net.additions.requires_grad_(False)
        self.net.add(LoRA, rank=self.rank, on=self.layers)

    def parameters(self):
        return [
            {"params": self.net.additions[-1].parameters()},
            {"params": self.net.head.parameters(), "lr": self.head_lr, "name": "head"},
        ]

    def losses(self, batch):
        images, labels = self.with_replay(batch)
        outputs = self.net(images)
        return {"classification": self.criterion(outputs.logits, labels.only(self.seen))}, outputs
