"""Compose single-label images into a multi-label stream with hidden labels and two domains."""

from collections.abc import Mapping

import numpy as np
import torch

from rcl.base.rules import check_choice
from rcl.base.seeds import random_stream
from rcl.data.examples import Examples
from rcl.data.image_set import ImageSet, Rows
from rcl.data.labels import Labels
from rcl.data.overlap import tasks_without_overlap
from rcl.data.stream import Provenance, Stream, Task

TASKS = (
    ("A", (0, 1)),
    ("B", (0, 1)),
    ("A", (2, 3)),
    ("A", (4, 5)),
    ("B", (4, 5)),
    ("B", (6, 7)),
    ("B", (8, 9)),
)
DOMAINS = ("A", "B")
EMPTY_CHANCE = 0.25
CLASS_DECAY = 0.8


def mosaic_stream(
    name: str,
    source: ImageSet,
    *,
    pools: Mapping[str, Rows],
    counts: Mapping[str, int],
    split: str,
    seed: int,
    overlap: bool = True,
) -> Stream:
    """`pools` are the source rows of train, val and test, and `counts` their mosaics per domain."""
    check_choice("split", split, ["test", "val"])

    def compose(part: str) -> dict[str, Examples]:
        return {
            d: compose_domain(source, pools[part], counts[part], d, part, seed) for d in DOMAINS
        }

    by_domain = compose("train")
    offsets = {domain: index * counts["train"] for index, domain in enumerate(DOMAINS)}
    tasks = tuple(
        Task(classes, offsets[domain] + rows_showing(by_domain[domain], classes), domain)
        for domain, classes in TASKS
    )
    validation = pooled(compose("val"))
    if split == "val":
        scored = {domain: part[len(part) // 2 :] for domain, part in validation.items()}
        validation = {domain: part[: len(part) // 2] for domain, part in validation.items()}
    else:
        scored = pooled(compose("test"))
    return Stream(
        name=name,
        class_names=source.class_names,
        multi_label=True,
        mean=source.mean,
        std=source.std,
        tasks=tasks if overlap else tasks_without_overlap(tasks, seed),
        train=Examples.cat(*by_domain.values()),
        validation=validation,
        scored=scored,
        provenance=Provenance(sources=source.sources),
    )


def compose_domain(
    source: ImageSet, pool: Rows, count: int, domain: str, part: str, seed: int
) -> Examples:
    """`count` grids of 2 x 2 cells, labelled with the classes that they hold."""
    random = random_stream(seed, f"mosaic {part} {domain}")
    class_count = len(source.class_names)
    pool_classes = source.classes[pool]
    weights = CLASS_DECAY**pool_classes / np.bincount(pool_classes)[pool_classes]
    rows = random.choice(pool, size=(count, 2, 2), p=weights / weights.sum())
    filled = random.random_sample(rows.shape) >= EMPTY_CHANCE

    cells = source.images[rows] * filled[..., None, None, None]
    height, width, channels = cells.shape[3:]
    images = cells.swapaxes(2, 3).reshape(count, 2 * height, 2 * width, channels)
    if domain == "B":
        images = np.round(0.3 * 255 + 0.5 * images).astype(np.uint8)
    present = (source.classes[rows][..., None] == np.arange(class_count)) & filled[..., None]
    labels = Labels.observe(torch.from_numpy(present.any(axis=(1, 2))))
    ids = DOMAINS.index(domain) * count + torch.arange(count)
    return Examples(torch.from_numpy(images), labels, ids)


def rows_showing(examples: Examples, classes: tuple[int, ...]) -> torch.Tensor:
    return examples.labels.positive[:, list(classes)].any(1).nonzero().flatten()


def pooled(by_domain: dict[str, Examples]) -> dict[str, Examples]:
    """Keep, in each domain, the images that belong to at least one of its tasks."""
    return {
        domain: part[rows_showing(part, tuple(c for d, cs in TASKS if d == domain for c in cs))]
        for domain, part in by_domain.items()
    }
