"""How many replaced labels `rcl review` finds: python -m benchmarks.wrong_labels DIR SEED

It writes CIFAR-100-LT as files into DIR, with 2% of the training labels replaced at random.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from rcl import review, run
from rcl.data.cifar import cifar100_lt

REPLACED_SHARE = 0.02


def write_noisy_table(root: Path, seed: int) -> set[str]:
    """Returns the files whose label is wrong."""
    stream, random = cifar100_lt(), np.random.RandomState(seed)
    (root / "images").mkdir(parents=True, exist_ok=True)
    rows, wrong = [("path", "label", "split")], set()
    for split, examples in (("train", stream.train), ("test", stream.scored["default"])):
        classes = examples.labels.class_indices.numpy().copy()
        count = round(REPLACED_SHARE * len(classes)) * (split == "train")
        replaced = random.choice(len(classes), count, replace=False)
        classes[replaced] = (classes[replaced] + random.randint(1, 100, count)) % 100
        files = [root / "images" / f"{number}.png" for number in examples.ids.tolist()]
        wrong |= {str(files[row]) for row in replaced}
        for file, pixels, index in zip(files, examples.pixels.numpy(), classes, strict=True):
            Image.fromarray(pixels).save(file)
            rows.append((str(file), stream.class_names[index], split))
    with (root / "labels.csv").open("w", newline="") as table:
        csv.writer(table).writerows(rows)
    return wrong


def measure(root: Path, seed: int) -> None:
    wrong, out = write_noisy_table(root, seed), root / f"seed{seed}"
    data = [f"dataset.path={root / 'labels.csv'}", "dataset.image_size=32", "dataset.val_share=0"]
    run.main(["strategy=bda", "dataset=table", *data, f"out={out}"])
    review.main([str(next(out.glob("table-*"))), "--out", str(out / "review")])
    with (out / "review" / "suspect_labels.csv").open(newline="") as table:
        suspects = [row["path"] for row in csv.DictReader(table)]
    found = len(wrong & {*suspects[: 2 * len(wrong)]})
    print(f"{found} of {len(wrong)} wrong labels are among the first {2 * len(wrong)} suspects.")


if __name__ == "__main__":
    measure(Path(sys.argv[1]).absolute(), int(sys.argv[2]))
