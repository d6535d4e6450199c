"""Download and decode what a sweep will need, since a cluster's nodes often have no network."""

from collections.abc import Sequence

from rcl.config.schema import Config

# Between them, these decide which files a job reads.
SOURCE_KEYS = ("dataset", "imbalance_ratio", "seed", "split", "data_root", "cache_root", "backbone")


def prefetch(configs: Sequence[Config]) -> None:
    if not configs:
        return
    print("Fetching the jobs' data and weights.")
    from rcl.config.build import build_experiment

    distinct = {repr([config[key] for key in SOURCE_KEYS]): config for config in configs}
    backbones = {}
    for config in distinct.values():
        experiment = build_experiment(config | {"device": "cpu"})  # a login node has no GPU
        backbones[repr(config["backbone"])] = experiment.backbone, len(experiment.stream.mean)
    for backbone, channels in backbones.values():
        backbone.build(channels=channels)
