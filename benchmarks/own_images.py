"""Time and memory on CIFAR-10 written out as files: python -m benchmarks.own_images SCRATCH"""

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image

SETTINGS = (
    *("dataset.image_size=32", "dataset.tasks=5", "backbone=convnet", "backbone.width=8"),
    *("strategy=finetune", "epochs=1", "batch_size=128", "threads=1"),
)


def write_images(root: Path, count: int) -> None:
    """As class folders, with a table of the same files in another order."""
    from rcl.data.cifar import CIFAR10, read_cifar
    from rcl.data.location import find_data_root

    source, rows = read_cifar(CIFAR10, find_data_root()), []
    chosen = (~source.is_test).nonzero()[0][:count]
    for number, pixels in zip(chosen, source.images[chosen], strict=True):
        name = source.class_names[source.classes[number]]
        (root / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name / f"{number}.png", compress_level=1)
        rows.append((f"{name}/{number}.png", name))
    with (root / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *rows])


def measure(title: str, *arguments: object) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", *map(str, arguments)]
    _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{title} failed.")
    print(
        f"{title:32}{used.ru_utime + used.ru_stime:7.1f} s of CPU"
        f"{time.perf_counter() - start:7.1f} s in all{used.ru_maxrss / 1024:7.0f} MiB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="a new folder, for images, cache and runs")
    parser.add_argument("--counts", type=int, nargs="+", default=[5_000, 50_000])
    options = parser.parse_args()
    for count in options.counts:
        place = options.scratch / str(count)
        root = place / "images"
        # In a process of its own, as a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_images, root, count).result()
        run = ("rcl.run", *SETTINGS, f"out={place}", f"cache_root={place / 'cache'}")
        folders = (*run, "dataset=folder", f"dataset.path={root}")
        measure(f"{count:,}: folders, first run", *folders)
        measure(f"{count:,}: the same, skipped", *folders)
        measure(
            f"{count:,}: table, decoded", *run, "dataset=table", f"dataset.path={root}/labels.csv"
        )
        results = sorted(place.glob("*/result.json"))
        measure(f"{count:,}: predict", "rcl.predict", results[0].parent, root, "--threads=1")
        hashes = {json.loads(result.read_bytes())["stream"]["hash"] for result in results}
        print(f"Folders and table give {'the same stream' if len(hashes) == 1 else 'TWO streams'}.")


if __name__ == "__main__":
    main()
