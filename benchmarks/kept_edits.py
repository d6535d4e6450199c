"""What a kept model's edits cost: python -m benchmarks.kept_edits

The features have DINOv2's width, and come from a random layer, since only their number counts here.
"""

import argparse
import csv
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.frozen_features import apart, write_images

CORRECTED, REPEATS = 100, 3
# The command itself, with a backbone of that width that takes no time.
COMMAND = """
import sys
from rcl.__main__ import main
if sys.argv[1] == "embeds":
    from benchmarks.wide_backbone import in_place_of_convnet
    in_place_of_convnet()
sys.exit(main(sys.argv[2:]))
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.peak_bytes / 1e9:5.2f} GB"


def cost_of(place: Path, *arguments: object, embeds: bool = False) -> Cost:
    """The whole command, from start to exit."""
    command = [sys.executable, "-c", COMMAND, "embeds" * embeds, *map(str, arguments)]
    environment = os.environ | {"RCL_CACHE": str(place / "cache")}
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit("The command failed.")
    return Cost(time.perf_counter() - start, 1024 * used.ru_maxrss)


def regression_seconds(model: Path, columns: int) -> float:
    """Of the fit alone, on the last so many features, which are already in memory."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    from rcl.classifier.kept import KeptModel

    sample = KeptModel(model).refitted()[0].trained
    features, classes = sample.features[:][:, -columns:].double(), sample.labels.positive_cells()[1]
    standardised, start = scale(features.numpy()), time.perf_counter()
    LogisticRegression(class_weight="balanced", max_iter=1000).fit(standardised, classes.numpy())
    return time.perf_counter() - start


def measure(place: Path, images: int, classes: int) -> tuple[Cost, Cost]:
    """The first lesson, and the median of some corrections."""
    model, edits = place / "model", []
    apart(write_images, place / "images", images, classes, 8)
    form = ("--backbone", "convnet", "--image-size", 8)
    first = cost_of(place, "learn", model, place / "images", *form, embeds=True)
    for step in range(1, REPEATS + 1):
        rows = [
            (f"images/class{n % classes}/{n}.jpg", f"class{(n + step) % classes}")
            for n in range(CORRECTED)
        ]
        with (place / "corrections.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "label"), *rows])
        edits.append(cost_of(place, "learn", model, place / "corrections.csv"))
    edit = Cost(median(e.seconds for e in edits), max(e.peak_bytes for e in edits))
    print(f"{images:,} images in {classes:,} classes")
    print(f"  The first rcl learn         {first}")
    print(f"  Correcting {CORRECTED} labels       {edit}", flush=True)
    return first, edit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20_000, help="in 20 classes; or 0")
    parser.add_argument("--large", type=int, default=200_000, help="in 1,000 classes; or 0")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if options.images:
            measure(place := Path(scratch, "usual"), options.images, 20)
            forgetting = cost_of(place, "forget", place / "model", place / "images/class0/0.jpg")
            print(f"  Forgetting one image        {forgetting}")
            for columns in (384, 2304):
                seconds = apart(regression_seconds, place / "model", columns)
                print(f"  Regression on {columns:5,} features{seconds:7.1f} s", flush=True)
        if options.large:
            counts = options.large // 10, options.large
            tenth, whole = (measure(Path(scratch, str(count)), count, 1000) for count in counts)
            ratios = (
                large.seconds / small.seconds for small, large in zip(tenth, whole, strict=True)
            )
            print("  They take {:.1f} and {:.1f} times as long as for a tenth.".format(*ratios))


if __name__ == "__main__":
    main()
