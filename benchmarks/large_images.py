"""The memory and the wait for data when training on 70,000 generated radiographs. Linux only.

python -m benchmarks.large_images FOLDER [key=value ...]
"""

import argparse
import io
import os
import threading
import time
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from rcl.base.heap import keep_freed_memory
from rcl.config.build import build_experiment
from rcl.config.loading import load_config
from rcl.data.xray.nih import COLUMNS, FINDINGS, TABLES
from rcl.training.learner import Learner

TRAINING_SHARE = 0.8
DISTINCT_PICTURES = 64


def generate(folder: Path, patients: int) -> None:
    """One image a patient, each with one finding, in NIH's layout."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    random, pictures, rows = np.random.RandomState(0), [], [",".join(COLUMNS)]
    for _ in range(DISTINCT_PICTURES):
        coarse = Image.fromarray(random.randint(256, size=(8, 8), dtype=np.uint8))
        coarse.resize((320, 320), Image.Resampling.BICUBIC).save(file := io.BytesIO(), "JPEG")
        pictures.append(file.getvalue())
    for patient in range(patients):
        (folder / "images" / f"{patient}.jpg").write_bytes(pictures[patient % len(pictures)])
        rows.append(f"{patient}.jpg,{FINDINGS[patient % len(FINDINGS)]},{patient}")
    (folder / TABLES[0]).write_text("\n".join(rows))


class OwnMemory(threading.Thread):
    """The peak of the process's anonymous memory. Mapped pages are the system's to drop."""

    peak = 0

    def run(self) -> None:
        while True:
            line = Path("/proc/self/status").read_text().partition("RssAnon:")[2]
            self.peak = max(self.peak, 1024 * int(line.split()[0]))
            time.sleep(0.05)


def train(learner: Learner, steps: int) -> tuple[list[float], float]:
    """The wait of each step for its images, and the seconds of all steps."""
    waits, seconds = [], 0.0
    for phase in range(len(learner.phases)):
        learner.begin(phase)
        start = stepped = time.perf_counter()
        for rows in islice(learner.batches, steps):
            waits.append(time.perf_counter() - stepped)
            learner.training_step(rows)
            stepped = time.perf_counter()
        learner.hardware.synchronize()
        seconds += time.perf_counter() - start
        learner.strategy.end_task(learner.data)
    return waits, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the images and their cache: about 7 GB")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--images", type=int, default=70_000, help="to train on")
    parser.add_argument("--steps", type=int, default=5, help="of each task")
    options = parser.parse_intermixed_args()
    if not (options.folder / "nih" / TABLES[0]).exists():
        generate(options.folder / "nih", round(options.images / TRAINING_SHARE))
    (memory := OwnMemory(daemon=True)).start()
    keep_freed_memory()

    start, cache = time.perf_counter(), options.folder / "cache"
    places = [f"data_root={options.folder}", f"cache_root={cache}"]
    defaults = ["dataset=nih", "strategy=er", "backbone=timm", "backbone.pretrained=false"]
    config = load_config(*defaults, *places, *options.overrides)
    stream = build_experiment(config).stream
    print(f"{len(stream.train):,} training images, ready in {time.perf_counter() - start:.0f} s")
    print(f"Stream {stream.hash[:10]}, after a pass over all images: {memory.peak / 1e9:.2f} GB")

    del stream  # the system keeps the pages of a file while it is mapped
    for file in cache.glob("*/pixels.u8"):
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    learner = build_experiment(config).learner()
    with learner.hardware.configured():
        waits, seconds = train(learner, options.steps)
    print(
        f"{len(waits)} reads from a cold disk: {1000 * np.mean(waits or [0]):.1f} ms each, "
        f"{sum(waits) / seconds:.2%} of {seconds:.0f} s. Own memory: {memory.peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
