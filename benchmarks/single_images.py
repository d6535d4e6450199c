"""Classes of 50 images down to 1, on a frozen DINOv2 at 112 px: python -m benchmarks.single_images

It needs CIFAR-100 or flowers/ under the data root. Only the largest of the three folders of Flowers
has enough images, so the classes are drawn from `test`, and `train` is scored. The rival is a
balanced logistic regression on the class token, at the best of its penalties on the scored images.
"""

import argparse
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional as F

from rcl.config.build import build_experiment
from rcl.config.loading import load_config
from rcl.data.labels import Labels, PackedLabels
from rcl.data.location import find_cache_root, find_data_root
from rcl.discriminant.sample import Sample
from rcl.discriminant.solver import SHRINKAGES
from rcl.features.frozen import FrozenFeatures

SIZES, HEAD, TAIL = (50, 1), 20, 3  # the head has at least so many images, and the tail at most
SEEDS = (10, 11, 12, 13, 14)
PENALTIES = (0.1, 10, 1000)


class Features(NamedTuple):
    rows: Tensor
    classes: NDArray[np.int64]


def embedded(*settings: str) -> tuple[Features, Features, int]:
    """The training images, the scored ones, and the width of the class token."""
    experiment = build_experiment(load_config("strategy=bda", *settings))
    stream, net = experiment.stream, experiment.learner().net
    shape = stream.train.images.shape[1:]
    net.frozen_features = FrozenFeatures(net, shape, find_cache_root(), print)
    train, scored = (
        Features(net.embed(part.images).cpu(), part.labels.class_indices.numpy())
        for part in (stream.train, *stream.scored.values())
    )
    return train, scored, net.backbone.features


def tail(classes: NDArray[np.int64], seed: int) -> NDArray[np.int64]:
    """The classes keep their order by size, and those with enough images take a random order."""
    random, counts = np.random.RandomState(seed), np.bincount(classes)
    order = sorted(random.permutation(len(counts)), key=lambda c: -min(int(counts[c]), SIZES[0]))
    sizes = np.geomspace(*SIZES, len(order)).round().astype(int)
    pools = (random.permutation(np.flatnonzero(classes == index)) for index in order)
    return np.concatenate([pool[:size] for pool, size in zip(pools, sizes, strict=True)])


def scores(answers: NDArray[Any], truth: NDArray[np.int64], sizes: NDArray[Any]) -> list[float]:
    recalls = 100 * np.bincount(truth, answers == truth) / np.bincount(truth)
    return [recalls.mean(), recalls[sizes >= HEAD].mean(), recalls[sizes <= TAIL].mean()]


def measure(pool: Features, scored: Features, width: int, seed: int) -> list[list[float]]:
    rows = tail(pool.classes, seed)
    features, classes = pool.rows[rows], pool.classes[rows]
    labels = Labels.observe(F.one_hot(torch.from_numpy(classes)).bool())
    sample = Sample(features, PackedLabels.of(labels, multi_label=False), torch.arange(len(rows)))
    solver, sizes = sample.solver()[0], np.bincount(classes)
    assert solver
    own = F.linear(scored.rows, *solver.fit(SHRINKAGES)[:2]).argmax(1).numpy()
    rivals = []
    for penalty in PENALTIES:
        regression = LogisticRegression(C=penalty, class_weight="balanced", max_iter=1000)
        answers = regression.fit(features[:, -width:], classes).predict(scored.rows[:, -width:])
        rivals.append(scores(answers, scored.classes, sizes))
    return [scores(own, scored.classes, sizes), max(rivals)]


def report(title: str, pool: Features, scored: Features, width: int) -> None:
    found = np.array([measure(pool, scored, width, seed) for seed in SEEDS])
    for name, own in zip(("bda", "regression"), found.swapaxes(0, 1), strict=True):
        cells = (f"{column.mean():6.2f} ± {column.std(ddof=1):4.2f}" for column in own.T)
        print(f"{title:10}{name:11}", *cells, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="fp32")
    precision, root = f"precision={parser.parse_args().precision}", find_data_root()
    print(f"Balanced accuracy over {len(SEEDS)} draws: all classes, the head and the tail")
    if any(root.glob("cifar-100-*")):
        report("CIFAR-100", *embedded("dataset=cifar100_lt", precision))
    if (root / "flowers").is_dir():
        folder = ("dataset=folder", f"dataset.path={root / 'flowers'}", "dataset.image_size=112")
        small, large, width = embedded(*folder, precision)
        report("Flowers", large, small, width)


if __name__ == "__main__":
    main()
