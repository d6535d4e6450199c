"""What bda and the feature cache cost: python -m benchmarks.frozen_features"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

WIDE_BACKBONE = "_target_: benchmarks.wide_backbone.WideBackbone\n"
CLASSES, TASKS = 1000, 10  # of the large stream
BARE_BATCH_SIZES = (16, 32, 64)


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    embedded_images: int


def write_images(root: Path, count: int, classes: int, side: int) -> None:
    """Distinct JPEG files. Each class is a coarse pattern under coarse noise."""
    random = np.random.RandomState(0)
    patterns = random.randint(128, size=(classes, 8, 8, 3))
    for number in range(count):
        folder = root / f"class{number % classes}"
        folder.mkdir(parents=True, exist_ok=True)
        pixels = patterns[number % classes] + random.randint(128, size=(8, 8, 3))
        Image.fromarray(pixels.astype(np.uint8)).resize((side, side)).save(folder / f"{number}.jpg")


def bare_seconds(
    side: int,
    images: int,
    threads: int,
    sizes: tuple[int, ...] = BARE_BATCH_SIZES,
    bf16: bool = True,
) -> float:
    """For each image, of timm's own forward pass at the fastest batch size, and in bf16 if fast."""
    import timm
    import torch

    from rcl.training.device.hardware import computes_bf16

    torch.set_num_threads(threads)
    model = timm.create_model("vit_small_patch14_dinov2", num_classes=0, img_size=side).eval()
    times = []
    with (
        torch.no_grad(),
        torch.autocast("cpu", enabled=bf16 and computes_bf16(torch.device("cpu"))),
    ):
        for size in sizes:
            maps, batches = torch.randn(size, 3, side, side), max(1, images // size)
            model(maps)
            start = time.perf_counter()
            for _ in range(batches):
                model(maps)
            times.append((time.perf_counter() - start) / (batches * size))
    return min(times)


def apart(function: Any, *arguments: Any) -> Any:
    """In a process of its own, as a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as worker:
        return worker.submit(function, *arguments).result()


def run_bda(place: Path, seed: int, *settings: str) -> Cost:
    """The whole command, from start to exit. Another seed draws other splits of the same files."""
    out = place / f"seed{seed}"
    command = [sys.executable, "-m", "rcl.run", "strategy=bda", "dataset=folder", "device=cpu"]
    command += [f"dataset.path={place / 'images'}", f"cache_root={place / 'cache'}", f"out={out}"]
    command += ["dataset.val_share=0", f"seed={seed}", *settings]
    start = time.perf_counter()
    _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("The run failed.")
    result = json.loads(next(out.glob("*/result.json")).read_bytes())
    return Cost(seconds, 1024 * used.ru_maxrss, result["cost"]["embedded_images"])


def first_and_further_run(place: Path, images: int, side: int, threads: int) -> None:
    apart(write_images, place / "images", images, 20, side)
    settings = (f"dataset.image_size={side}", f"threads={threads}")
    before = apart(bare_seconds, side, images // 100, threads)
    first = run_bda(place, 0, *settings)
    bare = first.embedded_images * (before + apart(bare_seconds, side, images // 100, threads)) / 2
    further = run_bda(place, 1, *settings)
    print(f"DINOv2 on {images:,} files at {side} px, with threads={threads}")
    print(f"  Bare forward passes {bare:7.1f} s")
    print(f"  First run           {first.seconds:7.1f} s, {first.seconds / bare:.3f} of those")
    print(
        f"  Further run         {further.seconds:7.1f} s, 1/{first.seconds / further.seconds:.1f} "
        f"of the first, with {further.embedded_images} images embedded",
        flush=True,
    )


def many_classes(place: Path, images: int, threads: int) -> None:
    (place / "conf" / "backbone").mkdir(parents=True)
    (place / "conf" / "backbone" / "wide.yaml").write_text(WIDE_BACKBONE)
    settings = ["backbone=wide", "dataset.image_size=8", f"dataset.tasks={TASKS}"]
    settings += [f"threads={threads}", f"--config-dir={place / 'conf'}"]
    print(f"{CLASSES:,} classes in {TASKS} tasks, from cached features of DINOv2's width")
    seconds = []
    for count in (images // 10, images):
        apart(write_images, place / str(count) / "images", count, CLASSES, 8)
        run_bda(place / str(count), 0, *settings)
        cost = run_bda(place / str(count), 1, *settings)
        seconds.append(cost.seconds)
        print(
            f"  {count:7,} images {cost.seconds:7.1f} s, {seconds[-1] / seconds[0]:.1f} times the "
            f"first, {cost.peak_bytes / 1e9:.2f} GB, with {cost.embedded_images} images embedded",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20_000, help="for DINOv2; 0 leaves it out")
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--large", type=int, default=200_000, help="in many classes; or 0")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if options.images:
            first_and_further_run(Path(scratch), options.images, options.side, options.threads)
        if options.large:
            many_classes(Path(scratch), options.large, options.threads)


if __name__ == "__main__":
    main()
