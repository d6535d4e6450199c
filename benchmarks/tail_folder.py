"""A long tail of CIFAR-10 as a user's folder: python -m benchmarks.tail_folder DIR"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from rcl.data.cifar import CIFAR10, read_cifar
from rcl.data.location import find_data_root

LARGEST, SMALLEST, TESTED = 300, 10, 100  # images a class


def write_tail(root: Path) -> None:
    source = read_cifar(CIFAR10, find_data_root())
    sizes = np.geomspace(LARGEST, SMALLEST, len(source.class_names)).round().astype(int)
    for index, (name, size) in enumerate(zip(source.class_names, sizes, strict=True)):
        for split, count in (("train", size), ("test", TESTED)):
            rows = np.flatnonzero((source.classes == index) & (source.is_test == (split == "test")))
            (root / split / name).mkdir(parents=True, exist_ok=True)
            for row in rows[:count]:
                Image.fromarray(source.images[row]).save(root / split / name / f"{row}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path)
    write_tail(parser.parse_args().folder)
