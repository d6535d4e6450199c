"""Give a run with a frozen backbone its feature cache, and fill that before the first task."""

from pathlib import Path

from rcl.base.errors import UserError
from rcl.data.images.mapped import Images, rows_of
from rcl.features.frozen import INT8_NEEDS_FROZEN, FrozenFeatures, caches_in, networks_in
from rcl.models.network import Network
from rcl.record.watcher import Watcher
from rcl.training.learner import Learner


def attach_cache(learner: Learner, cache_root: Path | None, watcher: Watcher) -> None:
    shape = learner.stream.train.images.shape[1:]
    for net in networks_in(learner.net):
        if net.backbone_spec.frozen or not learner.strategy.takes_steps:
            net.frozen_features = FrozenFeatures(net, shape, cache_root, watcher.tell)
    if learner.net.int8 and (not learner.net.frozen_features or learner.net.additions):
        raise UserError(INT8_NEEDS_FROZEN)


def fill_cache(learner: Learner, watcher: Watcher, signals: list[int]) -> None:
    for features in caches_in(learner.net):
        needed = needed_images(learner, features.net)
        for images, total in features.fill([each for each in needed if features.serves(each)]):
            if signals:
                return
            watcher.embedded(images, total)


def needed_images(learner: Learner, net: Network) -> list[Images]:
    """A network that takes steps sees its training images anew, as they are augmented."""
    stream, strategy = learner.stream, learner.strategy
    sets = [examples.images for examples in stream.scored.values()]
    if stream.multi_label and not strategy.sets_thresholds:
        sets += [examples.images for examples in stream.validation.values()]
    if not strategy.takes_steps or net is not learner.net:
        sets.append(rows_of(stream.train.images, stream.members(stream.tasks)))
    return sets
