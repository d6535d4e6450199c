"""Give a run with a frozen backbone its feature cache, and fill that before the first task."""

from pathlib import Path

from rcl.data.mapped import Images, rows_of
from rcl.models.frozen_features import FrozenFeatures
from rcl.record.watcher import Watcher
from rcl.training.learner import Learner


def attach_cache(learner: Learner, cache_root: Path | None, watcher: Watcher) -> None:
    net = learner.net
    if net.backbone_spec.frozen or not learner.strategy.takes_steps:
        shape = learner.stream.train.images.shape[1:]
        net.frozen_features = FrozenFeatures(net, shape, cache_root, watcher.tell)


def fill_cache(learner: Learner, watcher: Watcher, signals: list[int]) -> None:
    if not (features := learner.net.frozen_features):
        return
    sets = [images for images in needed_images(learner) if features.serves(images)]
    for images, total in features.fill(sets):
        if signals:
            return
        watcher.embedded(images, total)


def needed_images(learner: Learner) -> list[Images]:
    """A step sees its images anew, as they are augmented."""
    stream, strategy = learner.stream, learner.strategy
    sets = [examples.images for examples in stream.scored.values()]
    if stream.multi_label and not strategy.sets_thresholds:
        sets += [examples.images for examples in stream.validation.values()]
    if not strategy.takes_steps:
        sets.append(rows_of(stream.train.images, stream.members(stream.tasks)))
    return sets
