"""Download and decode what a sweep will need, since a cluster's nodes often have no network."""

from collections.abc import Sequence

from rcl.config.schema import Config

# Between them, these decide which files a job reads.
SOURCE_KEYS = ("dataset", "imbalance_ratio", "seed", "split", "backbone", "continue_from")


def prefetch(configs: Sequence[Config]) -> None:
    if not configs:
        return
    print("Fetching the jobs' data and weights.")
    from rcl.config.build import build_experiment

    distinct = {repr([config[key] for key in SOURCE_KEYS]): config for config in configs}
    built = set()
    for config in distinct.values():
        experiment = build_experiment(config | {"device": "cpu"})  # a login node has no GPU
        stream, backbone = experiment.stream, experiment.fitted_backbone
        if backbone not in built:
            backbone.build(len(stream.mean), side=stream.train.images.shape[1])
            built.add(backbone)
