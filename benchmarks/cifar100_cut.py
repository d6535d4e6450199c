"""Write 20 classes of CIFAR-100 as class folders: python -m benchmarks.cifar100_cut DIR"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from rcl.data.cifar import CIFAR100, read_cifar
from rcl.data.location import find_data_root

CLASSES, IMAGES = 20, {"train": 50, "val": 20, "test": 50}


def write_cut(root: Path) -> None:
    """The first classes of the field's usual order, and the first images of each."""
    source = read_cifar(CIFAR100, find_data_root(None))
    for index in np.random.RandomState(1993).permutation(100)[:CLASSES]:
        train, test = (
            np.flatnonzero((source.classes == index) & (source.is_test == t)) for t in (0, 1)
        )
        for split, rows in {"train": train, "val": train[::-1], "test": test}.items():
            folder = root / split / source.class_names[index]
            folder.mkdir(parents=True, exist_ok=True)
            chosen = rows[: IMAGES[split]]
            for row, pixels in zip(chosen, source.images[chosen], strict=True):
                Image.fromarray(pixels).save(folder / f"{row}.png")


if __name__ == "__main__":
    write_cut(Path(sys.argv[1]))
