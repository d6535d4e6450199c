"""The benchmarks of pretrained transformers, which are class folders with a known content."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rcl.data.own.folders import read_folders
from rcl.data.own.published import PublishedSet
from rcl.data.own.recipe import PUBLISHED, Recipe
from rcl.data.own.stream import own_stream
from rcl.data.stream import Stream

CLASSES = {"imagenet100": 100, "imagenet_r": 200, "cub200": 200}
SETS = {
    "imagenet100": PublishedSet(
        title="ImageNet-100",
        folders=("imagenet100", "imagenet-100"),
        images=(),
        source="ILSVRC2012 from https://image-net.org, keep your 100 classes in train and val",
    ),
    "imagenet_r": PublishedSet(
        title="ImageNet-R",
        folders=("imagenet-r",),
        images=(30_000,),
        source="imagenet-r.tar from https://github.com/hendrycks/imagenet-r",
    ),
    "cub200": PublishedSet(
        title="CUB-200-2011",
        folders=("CUB_200_2011/images", "cub"),
        images=(11_788,),
        source="CUB_200_2011.tgz from https://www.vision.caltech.edu/datasets/cub_200_2011/",
    ),
}


def preset(
    *,
    benchmark: str,
    path: str | Path | None = None,
    data_root: str | Path | None = None,
    cache_root: str | Path | None = None,
    **settings: Any,
) -> Stream:
    """`settings` are the fields of `Recipe`. Without a test folder, val is the test set."""
    published, recipe = SETS[benchmark], Recipe(**PUBLISHED | settings)
    root = published.find(path, data_root)
    with published.pointing_to_source(is_published=path is None):
        listing = read_folders(root, version=recipe.reader_version)
    if (classes := len(listing.class_names)) != CLASSES[benchmark]:
        raise published.refusal(
            f"{root} has {classes:,} classes, and {published.title} has {CLASSES[benchmark]}."
        )
    if path is None:
        published.check_whole(listing)
    if all(entry.split != "test" for entry in listing.entries):
        entries = [e._replace(split="test") if e.split == "val" else e for e in listing.entries]
        listing = replace(listing, entries=entries)
    return own_stream(benchmark, listing, recipe, None, cache_root)
