"""Give a run with a frozen backbone its feature cache, and fill that before the first task."""

from pathlib import Path

from rcl.data.images.mapped import Images, rows_of
from rcl.models.frozen_features import FrozenFeatures
from rcl.models.network import Network
from rcl.record.watcher import Watcher
from rcl.training.learner import Learner


def networks_in(net: Network) -> list[Network]:
    """Itself, and any that an addition holds."""
    return [module for module in net.modules() if isinstance(module, Network)]


def caches_in(net: Network) -> list[FrozenFeatures]:
    return [each.frozen_features for each in networks_in(net) if each.frozen_features]


def attach_cache(learner: Learner, cache_root: Path | None, watcher: Watcher) -> None:
    shape = learner.stream.train.images.shape[1:]
    for net in networks_in(learner.net):
        if net.backbone_spec.frozen or not learner.strategy.takes_steps:
            net.frozen_features = FrozenFeatures(net, shape, cache_root, watcher.tell)


def share_cache(net: Network, rebuilt: Network) -> None:
    """The rebuilt network finds those features only if its backbone is the same."""
    for own, theirs in zip(networks_in(net), networks_in(rebuilt), strict=False):
        if cache := own.frozen_features:
            shape, root = cache.image_shape, cache.cache_root
            theirs.frozen_features = FrozenFeatures(theirs, shape, root, lambda _: None)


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
