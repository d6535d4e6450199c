"""A kept model against logistic regression on the same DINOv2: python -m benchmarks.kept_accuracy

It needs ham10000/labels.csv, solar/labels.csv or flowers/ under the data root. Both learn from all
but the test images. The regression is fitted at its default penalty and at a cross-validated one.
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold

from rcl.classifier.embedder import Embedder, Scan
from rcl.classifier.estimator import Classifier
from rcl.classifier.lessons import read_listing
from rcl.classifier.recipe import Choices
from rcl.classifier.scores import Estimate
from rcl.classifier.versions import Machine
from rcl.data.location import find_data_root
from rcl.data.own.columns import TableFormat

# Each set's labels, and the sizes of the largest and the smallest class of its tail.
SETS = {"ham10000/labels.csv": (300, 5), "solar/labels.csv": (300, 5), "flowers": (20, 2)}
TAIL_SEEDS = (0, 1, 2)
PENALTIES = {"C": [1e-4, 1e-3, 1e-2, 1e-1, 1, 10]}

Rows = NDArray[np.int64]


class Data(NamedTuple):
    files: NDArray[Any]
    classes: NDArray[Any]
    groups: NDArray[Any]
    is_test: NDArray[np.bool_]
    tokens: NDArray[np.float32]


class Scores(NamedTuple):
    kept: float
    default: float
    tuned: float
    estimate: Estimate


def read(path: Path, side: int) -> Data:
    listing = read_listing(path, TableFormat(), None)
    files = [listing.root / entry.file for entry in listing.entries]
    embedder = Embedder.new(Choices(image_size=side).recipe(None), Machine())
    parts = map(embedder.cached.summaries, Scan(embedder.form).batches(files))
    return Data(
        np.array(files),
        np.array([entry.positive[0] for entry in listing.entries]),
        np.array([entry.group or entry.file for entry in listing.entries]),
        np.array([entry.split == "test" for entry in listing.entries]),
        torch.cat([layers[-1].cpu() for part in parts for layers in part]).numpy(),
    )


def tail(data: Data, sizes: tuple[int, int], seed: int) -> Rows:
    """The classes keep their order by size, and equal ones take a random order."""
    random, names = np.random.RandomState(seed), np.unique(data.classes)
    pools = [np.flatnonzero((data.classes == n) & ~data.is_test) for n in random.permutation(names)]
    pools.sort(key=len, reverse=True)
    counts = np.geomspace(*sizes, len(pools)).round().astype(int)
    return np.concatenate([random.permutation(p)[:n] for p, n in zip(pools, counts, strict=True)])


def measure(data: Data, rows: Rows, side: int) -> Scores:
    def score(answers: NDArray[Any]) -> float:
        return 100 * recall_score(data.classes[data.is_test], answers, average="macro")

    classes, groups, tokens = data.classes[rows], data.groups[rows], data.tokens[rows]
    kept = Classifier(image_size=side).fit(data.files[rows], classes, groups)
    regression = LogisticRegression(class_weight="balanced", max_iter=1000)
    search = GridSearchCV(
        regression, PENALTIES, scoring="balanced_accuracy", cv=StratifiedGroupKFold()
    )
    with warnings.catch_warnings(action="ignore"):  # a small class is missing from some folds
        rivals = regression.fit(tokens, classes), search.fit(tokens, classes, groups=groups)
    default, tuned = (score(each.predict(data.tokens[data.is_test])) for each in rivals)
    assert kept.estimate_
    return Scores(score(kept.predict(data.files[data.is_test])), default, tuned, kept.estimate_)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=112)
    side, leads = parser.parse_args().side, defaultdict[str, list[float]](list)
    print("Balanced accuracy     images   kept  default   tuned  printed estimate")
    for name, sizes in SETS.items():
        if not (path := find_data_root() / name).exists():
            print(f"{path} is missing.")
            continue
        data, title = read(path, side), name.partition("/")[0]
        tails = [tail(data, sizes, seed) for seed in TAIL_SEEDS]
        for cut, draws in ((title, [np.flatnonzero(~data.is_test)]), (f"{title} tail", tails)):
            found = []
            for rows in draws:
                kept, default, tuned, estimate = scores = measure(data, rows, side)
                place = "within" if estimate.low <= kept / 100 <= estimate.high else "outside"
                cells = f"{cut:20}{len(rows):8,}{kept:7.2f}{default:9.2f}{tuned:8.2f}"
                print(cells, "", estimate, place, flush=True)
                found.append(scores)
            kept, default, tuned = np.mean([each[:3] for each in found], axis=0).tolist()
            if len(found) > 1:
                print(f"{'  mean':28}{kept:7.2f}{default:9.2f}{tuned:8.2f}")
            leads["default"].append(kept - default)
            leads["tuned"].append(kept - tuned)
    for rival, own in leads.items():
        print(f"Lead over the {rival} regression: mean {fmean(own):+.2f}, least {min(own):+.2f}")


if __name__ == "__main__":
    main()
