"""Keep a finished task's features, and which of its images the buffer took."""

import torch

from rcl.base.tensor_files import save_arrays
from rcl.record.folder import RunFolder
from rcl.training.learner import Learner

FEATURES_FORMAT = 1


def save_features(learner: Learner, phase: int, folder: RunFolder) -> None:
    shown = learner.stream.shown(learner.phases[phase]).to(learner.hardware.device)
    taken = learner.buffer.stored.ids[learner.buffer.tasks == phase]
    tensors = {
        "ids": shown.ids,
        "features": learner.strategy.embed(shown.images),
        "positive": shown.labels.positive,
        "stored": torch.isin(shown.ids, taken),
    }
    arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    save_arrays(arrays, folder.features(phase + 1), FEATURES_FORMAT)
