"""DINOv2 in 8 bits, and the commands on a kept model: python -m benchmarks.eight_bits"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.frozen_features import apart, bare_seconds, write_images
from benchmarks.kept_edits import cost_of

CLASSES = 4


def embedding_seconds(files: list[Path], side: int, threads: int, cache: Path) -> float:
    """For each file, from decoding it to storing its features and patches."""
    import torch

    from rcl.classifier.embedder import Embedder
    from rcl.classifier.recipe import Choices
    from rcl.classifier.versions import Machine

    torch.set_num_threads(threads)
    recipe = Choices(image_size=side, precision="int8").recipe(None)
    embedder = Embedder.new(recipe, Machine(cache_root=cache))
    embedder.embed(files[:1], None, is_first=True)
    start = time.perf_counter()
    embedder.embed(files[1:], None, is_first=False)
    return (time.perf_counter() - start) / len(files[1:])


def commands(place: Path, precision: str, side: int, threads: int) -> None:
    model, images, cores = place / precision, place / "images", ("--threads", threads)
    form = ("--image-size", side, "--precision", precision)
    for title, arguments in {
        "learn": ("learn", model, images, *form, *cores),
        "predict one image": ("predict", model, images / "class0" / "0.jpg", *cores),
        "predict all": ("predict", model, images, *cores),
        "review": ("review", model, "--out", place / f"{precision} review", *cores),
        "export": ("export", model, place / f"{precision}.onnx"),
    }.items():
        print(f"  {precision} {title:18}{cost_of(place, *arguments)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        place, threads = Path(scratch), options.threads
        apart(write_images, place / "images", options.images, CLASSES, 256)
        files = sorted(place.glob("images/*/*.jpg"))
        for side in (112, 224):
            bare = apart(bare_seconds, side, 32, threads, (1, 16), False)
            own = apart(embedding_seconds, files, side, threads, place / "own cache")
            print(
                f"At {side} px: {1 / own:.1f} images per second, {bare / own:.2f} times timm's "
                "bare forward passes in fp32",
                flush=True,
            )
        print(f"Whole commands on {len(files):,} images at 224 px")
        for precision in ("fp32", "int8"):
            commands(place, precision, 224, threads)


if __name__ == "__main__":
    main()
