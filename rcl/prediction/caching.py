"""Let a model whose backbone never trained find the features that its run has cached."""

import sys
from pathlib import Path

from rcl.data.location import find_cache_root
from rcl.features.frozen import FrozenFeatures
from rcl.models.network import Network
from rcl.prediction.predictor import Predictor


def backbone_is_frozen(predictor: Predictor) -> bool:
    net = predictor.net
    return bool(net.backbone_spec.frozen or not predictor.took_steps) and not net.additions


def attach_cache(net: Network, image_shape: tuple[int, ...], cache_root: str | Path | None) -> None:
    def tell(line: str) -> None:
        print(line, file=sys.stderr)

    net.frozen_features = FrozenFeatures(net, image_shape, find_cache_root(cache_root), tell)


def use_cache(predictor: Predictor, cache_root: str | Path | None) -> None:
    if backbone_is_frozen(predictor):
        attach_cache(predictor.net, predictor.image_shape, cache_root)
