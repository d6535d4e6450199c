"""A buffer that keeps each image's feature, and a method that holds the network to them."""

from dataclasses import dataclass

import torch
from torch.nn import functional as F

from rcl.buffers.policy import Policy
from rcl.strategies.replay import Replay


@dataclass
class FarthestFirst(Policy):
    """Stores images whose features lie far apart. It works with any replay method."""

    def setup(self):
        self.buffer.add_column("features", [self.buffer.net.features], self.features_of)

    def features_of(self, examples):
        return F.normalize(self.buffer.net.embed(examples.images))

    def end_task(self, data, task, seen):
        share = self.limit // (task + 1)
        stored = self.buffer.stored.columns["features"]
        self.buffer.keep(spread(stored, self.limit - share))
        self.buffer.append(data[spread(self.features_of(data), share)], task)


def spread(features, count):
    """Rows, each as far as possible from those chosen before it."""
    chosen, distances = [], features.new_full([len(features)], torch.inf)
    for _ in range(min(count, len(features))):
        row = int(distances.argmax())
        chosen.append(row)
        distances = torch.minimum(distances, (features - features[row]).norm(dim=1))
        distances[row] = -1
    return torch.tensor(chosen, dtype=torch.int64, device=features.device)


@dataclass
class FeatureReplay(Replay):
    weight: float

    def replay_losses(self):
        replay = self.buffer.draw()
        outputs = self.net(replay.images)
        drift = 1 - F.cosine_similarity(outputs.features, replay.columns["features"])
        return {
            "replay": self.criterion(outputs.logits, replay.labels),
            "features": self.weight * drift.mean(),
        }
