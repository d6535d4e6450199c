"""Real digits as a user's files, and a run on them."""

from pathlib import Path

import numpy as np
from pictures import write_table
from PIL import Image
from sklearn.datasets import load_digits
from toys import train

from rcl.config.build import build_experiment
from rcl.config.loading import load_config

DIGITS = load_digits()
NAMES = ["<b>zero</b>", "=one", "two", "thrée", "four", "five", "six", "seven", "eight", "nine"]
SMALL = ("dataset.image_size=8", "backbone=convnet", "precision=fp32")


def write_digit(root, row):
    file = Path(root, "images", f"{row}.png")
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((15 * DIGITS.images[row]).astype(np.uint8)).save(file)
    return file


def digit_run(root, *overrides, multi_label=False, wrong=()):
    """Of the first six digits, with 5 as a rare class. Returns the run's folder and the table."""
    lines = []
    for row, digit in enumerate(DIGITS.target.tolist()):
        split = ("train", "val", "test")[row % 3]
        if digit < 5 or (digit == 5 and (split != "train" or row < 500)):
            digit = (digit + 1) % 5 if row in wrong else digit
            label = NAMES[digit] + "|even" * (multi_label and digit % 2 == 0)
            lines.append([write_digit(root, row).relative_to(root), label, split])
    table = write_table(root / "labels.csv", ["path", "label", "split"], *lines)
    config = load_config("dataset=table", f"dataset.path={table}", *SMALL, *overrides)
    train(build_experiment(config), root / "run")
    return root / "run", table
