"""The RCLP paper's seven tasks, and its four NIH tasks alone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.rules import check_choice, check_range
from rcl.base.seeds import random_stream
from rcl.base.wording import counted
from rcl.data.examples import Examples
from rcl.data.images.cache import ImageCache
from rcl.data.images.copies import Picture, pairs_of_copies, split_warnings
from rcl.data.images.distortions import Distortions
from rcl.data.images.mapped import MappedImages
from rcl.data.images.settings import IMAGENET_MEAN, IMAGENET_STD, READER_VERSION
from rcl.data.images.sketch_file import Sketch
from rcl.data.images.sketches import copy_sets, pixels_in, sketch
from rcl.data.labels import Labels
from rcl.data.location import find_cache_root, find_data_root
from rcl.data.messages import printable_errors
from rcl.data.overlap import tasks_without_overlap
from rcl.data.stream import Origin, Provenance, Stream, Task
from rcl.data.xray.chexpert import read_chexpert
from rcl.data.xray.cohort import Cohort, Recipe
from rcl.data.xray.nih import read_nih
from rcl.data.xray.radiograph import Hospital, Radiograph
from rcl.data.xray.split_indices import index_files, published_cohort

ACUTE = ("Consolidation", "Pneumonia", "Pneumothorax")
COMMON = ("Atelectasis", "Cardiomegaly", "Edema", "Effusion")
TASKS = (
    ("CheXpert", ACUTE),
    ("NIH", ACUTE),
    (
        "CheXpert",
        ("Lung Opacity", "Enlarged Cardiomediastinum", "Fracture", "Lung Lesion", "Pleural Other"),
    ),
    ("CheXpert", COMMON),
    ("NIH", COMMON),
    ("NIH", ("Emphysema", "Fibrosis", "Hernia", "Infiltration")),
    ("NIH", ("Mass", "Nodule", "Pleural_Thickening")),
)
ROTATION = {"CheXpert": 15.0, "NIH": 10.0}


def chest_xray(
    *,
    data_root: str | Path | None = None,
    cache_root: str | Path | None = None,
    official_test: bool = False,
    nih_batch_share: float = 1.0,
    reader_version: int = READER_VERSION,
    **settings: Any,
) -> Stream:
    """Takes the settings of `xray_stream`."""
    root = find_data_root(data_root)
    hospitals = [read_chexpert(root, reader_version), read_nih(root, official_test=official_test)]
    stream = xray_stream(
        "chest_xray", hospitals, cache_root, official_test=official_test, **settings
    )
    share = {"CheXpert": 1.0, "NIH": nih_batch_share}
    tasks = tuple(replace(task, batch_share=share[task.domain]) for task in stream.tasks)
    return replace(stream, tasks=tasks).with_provenance(reader_version=reader_version)


def nih(
    *,
    data_root: str | Path | None = None,
    cache_root: str | Path | None = None,
    official_test: bool = False,
    **settings: Any,
) -> Stream:
    """Takes the settings of `xray_stream`."""
    hospital = read_nih(find_data_root(data_root), official_test=official_test)
    return xray_stream("nih", [hospital], cache_root, official_test=official_test, **settings)


@printable_errors()
def xray_stream(
    name: str,
    hospitals: Sequence[Hospital],
    cache_root: str | Path | None,
    *,
    image_size: int = 256,
    partial: bool = False,
    overlap: bool = True,
    split_indices: str | Path | None = None,
    split: str = "test",
    **choices: Any,
) -> Stream:
    """`choices` are the fields of `Recipe`."""
    check_choice("split", split, ["test", "val"])
    check_range("dataset.image_size", image_size, at_least=32, at_most=1024)
    recipe, cohorts, remarks = Recipe(**choices), {}, []
    unused_remarks = []
    indices = Path(split_indices).expanduser().absolute() if split_indices else None
    if indices and (recipe.official_test or not recipe.one_per_patient):
        raise UserError(
            "dataset.split_indices chooses the images and their splits. "
            "Leave dataset.official_test and dataset.one_per_patient out."
        )
    for hospital in hospitals:
        present = hospital.present(partial=partial)
        if indices:
            published = published_cohort(indices, hospital, TASKS).items()
            cohort = {
                name: recipe.labelled([i for i in part if i.file]) for name, part in published
            }
        else:
            cohort = recipe.cohort(hospital.domain, present)
        cohorts[hospital.domain] = roles(cohort, split)
        if partial:
            remarks.append(
                f"{len(present):,} of the {len(hospital.radiographs):,} {hospital.domain} images "
                "are present, and the stream is drawn from those."
            )
        if unused := len(present) - sum(map(len, cohorts[hospital.domain].values())):
            causes = ["one_per_patient=true"] * recipe.one_per_patient
            causes += ["keep_normal=false"] * (not recipe.keep_normal)
            causes += ["split=val"] * (split == "val")
            left_out = counted(unused, f"{hospital.domain} image")
            unused_remarks.append(f"Left out, by {' and '.join(causes)}: {left_out}.")
    class_names = tuple(dict.fromkeys(c for d, classes in TASKS if d in cohorts for c in classes))
    tasks = deal({d: cohort["train"] for d, cohort in cohorts.items()}, class_names, recipe.seed)
    if not overlap:
        tasks = tasks_without_overlap(tasks, recipe.seed)

    # The training images come first, domain by domain, as the tasks count them.
    parts = {(role, d): cohorts[d][role] for role in ("train", "fit", "scored") for d in cohorts}
    for (role, domain), images in parts.items():
        if role != "train" and not images:
            raise UserError(f"Too few {domain} images are present to fill each split. Add more.")
    numbers, splits = count(), {"train": "train", "fit": "val", "scored": split}
    origins = {
        next(numbers): Origin(str(image.file), f"{domain} {image.patient}", splits[role])
        for (role, domain), images in parts.items()
        for image in images
    }
    root, files = hospitals[0].folder.parent, [origin.file for origin in origins.values()]
    cache = ImageCache(root, find_cache_root(cache_root), side=image_size, channels=1)
    pixels, rows, _, readings = cache.read(files)
    mapped = MappedImages((pixels,), rows)
    sketches = sketch(mapped)
    pictures = [Picture(origin.file, origin.split) for origin in origins.values()]
    lines = unused_remarks + [line for hospital in hospitals for line in hospital.warnings]
    lines += Distortions(cache.fit, cache.decoding, is_fixed=True).of(files, readings)
    lines += split_warnings(pairs_of_copies(pictures, copy_sets(sketches, pixels_in(mapped))))
    labels = Labels.cat(*(label(images, d, class_names) for (_, d), images in parts.items()))
    everything = Examples(mapped, labels, torch.arange(len(files)))
    ids = dict(zip(parts, everything.ids.split([*map(len, parts.values())]), strict=True))
    return Stream(
        name=name,
        class_names=class_names,
        multi_label=True,
        mean=IMAGENET_MEAN[1],
        std=IMAGENET_STD[1],
        tasks=tasks,
        train=everything[torch.cat([ids["train", domain] for domain in cohorts])],
        validation={domain: everything[ids["fit", domain]] for domain in cohorts},
        scored={domain: everything[ids["scored", domain]] for domain in cohorts},
        provenance=Provenance(
            sources=(
                *(s for hospital in hospitals for s in hospital.sources),
                *(index_files(indices, [*cohorts]) if indices else ()),
                *map(root.joinpath, files),
            ),
            origins=origins,
            root=root,
            sketches={row: Sketch(cells.tobytes()) for row, cells in enumerate(sketches)},
            split=split,
        ),
        messages=(*remarks, *lines),
    )


def roles(cohort: Cohort, split: str) -> Cohort:
    """Under split=val, half of the validation patients fit the thresholds, and half are scored."""
    if split == "test":
        return {"train": cohort["train"], "fit": cohort["val"], "scored": cohort["test"]}
    fitting = set(sorted({image.patient for image in cohort["val"]})[::2])
    return {
        "train": cohort["train"],
        "fit": [image for image in cohort["val"] if image.patient in fitting],
        "scored": [image for image in cohort["val"] if image.patient not in fitting],
    }


def deal(
    train: dict[str, list[Radiograph]], class_names: Sequence[str], seed: int
) -> tuple[Task, ...]:
    """An image joins each task of its domain in which it has a finding, or else one at random."""
    members: dict[int, list[int]] = {
        n: [] for n, (domain, _) in enumerate(TASKS) if domain in train
    }
    rows, random = count(), random_stream(seed, "normal images")
    for domain, images in train.items():
        own = [number for number in members if TASKS[number][0] == domain]
        for image, row in zip(images, rows, strict=False):
            joined = [number for number in own if image.findings.intersection(TASKS[number][1])]
            for number in joined or [own[random.randint(len(own))]]:
                members[number].append(row)
    tasks = []
    for number, joined in members.items():
        domain, classes = TASKS[number]
        if not joined:
            raise UserError(
                f"No {domain} training image shows {' or '.join(classes)}. Add more images."
            )
        indices = tuple(map(class_names.index, classes))
        tasks.append(Task(indices, torch.tensor(joined), domain, rotation=ROTATION[domain]))
    return tuple(tasks)


def label(images: Sequence[Radiograph], domain: str, class_names: Sequence[str]) -> Labels:
    """A finding that a hospital does not report is unknown there."""

    def table(field: str) -> Tensor:
        return torch.tensor([[c in getattr(image, field) for c in class_names] for image in images])

    reported = {name for task_domain, classes in TASKS if task_domain == domain for name in classes}
    known = torch.tensor([name in reported for name in class_names]) & ~table("uncertain")
    return Labels.observe(table("findings")).only(known)
