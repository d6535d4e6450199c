"""One small part of each kind. The folder of that kind has its YAML file."""

import numpy as np
import torch
from lightning import Callback
from sklearn.datasets import load_digits
from torch import nn

from rcl.data.class_incremental import class_incremental_stream
from rcl.data.image_set import ImageSet


def perceptron(channels, side, hidden):
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * side * side, hidden), nn.ReLU())


def dropout_head(features, classes, dropout):
    return nn.Sequential(nn.Dropout(dropout), nn.Linear(features, classes))


def drop_pixels(images, share):
    kept = torch.rand(*images.shape[:3], 1, device=images.device) >= share
    return images * kept


def exponential(epoch, epochs, last_share):
    return last_share ** (epoch / epochs)


def all_digits(tasks, split, seed):
    digits = load_digits()
    source = ImageSet(
        class_names=tuple(map(str, digits.target_names)),
        images=(digits.images[..., None] * 255 / 16).astype(np.uint8),
        classes=digits.target,
        is_test=np.arange(len(digits.target)) % 5 == 0,
        mean=(0.3,),
        std=(0.38,),
    )
    return class_incremental_stream("all_digits", source, tasks=tasks, split=split, seed=seed)


def top_k(logits, targets, k):
    return (logits.topk(k).indices == targets[:, None]).any(1).float().mean()


class WeightNorm(Callback):
    def on_train_epoch_end(self, trainer, learner):
        self.log("weight_norm", nn.utils.get_total_norm(learner.net.parameters()).detach())
