"""A stream of tasks, and the one place where labels are hidden from training."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rcl.data.augment import ROTATION_DEGREES
from rcl.data.examples import Examples
from rcl.data.images.settings import DEFAULT_DECODING, READER_VERSION, Decoding
from rcl.data.images.sketch_file import Sketch, packed
from rcl.data.messages import WARNING

HASHED_IMAGES, COUNTED_IMAGES = 256, 4096  # at a time


@dataclass(frozen=True)
class Task:
    classes: tuple[int, ...]
    members: Tensor  # rows of Stream.train
    domain: str = "default"
    batch_share: float = 1.0  # of batch_size and replay_batch_size
    rotation: float = ROTATION_DEGREES  # the limit of augmentation=flip_rotate


class Origin(NamedTuple):
    file: str
    group: str  # such as the patient. It never spans two splits
    split: str
    digest: str = ""  # of the file's content, where the reader takes one


class Past(NamedTuple):
    """The leading tasks of a stream that an earlier run has learned. They have no members."""

    sizes: tuple[int, ...] = ()
    positives: tuple[list[int], ...] = ()  # by task and class
    weights_sha256: str = ""
    repeats: Examples | None = None  # the new images that it has learned, with its labels for them


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where a stream's images came from, and how their files became pixels."""

    sources: tuple[Path, ...] = ()  # the files that were read
    origins: Mapping[int, Origin] = field(default_factory=dict)  # by id, where images are files
    root: Path = Path()  # where the origins' paths start
    sketches: Mapping[int, Sketch] = field(default_factory=dict)  # by id, as the origins
    split: str = "test"  # of the origins that are scored
    fit: str = "stretch"  # how a file was brought to the images' shape
    decoding: Decoding = DEFAULT_DECODING
    reader_version: int = READER_VERSION  # by which the files were chosen

    def group_of(self, image_id: int) -> str:
        """Such as the patient. An image without a file is a group of its own."""
        return self.origins[image_id].group if image_id in self.origins else str(image_id)


@dataclass(frozen=True, kw_only=True)
class Stream:
    """All labels here are the full truth. Strategies get only what `shown` lets through."""

    name: str
    class_names: tuple[str, ...]
    multi_label: bool
    mean: tuple[float, ...]
    std: tuple[float, ...]
    tasks: tuple[Task, ...]
    train: Examples
    validation: dict[str, Examples]  # by domain; fits the thresholds of a multi-label stream
    scored: dict[str, Examples]  # by domain; the test images, or held-out ones under split=val
    scores_all_images: bool = True  # or, as on a single-label stream, those with a class seen
    provenance: Provenance = field(default_factory=Provenance)
    messages: tuple[str, ...] = ()  # what the reader has to tell the user
    past: Past = field(default_factory=Past)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The messages that the record keeps."""
        return tuple(line for line in self.messages if line.startswith(WARNING))

    def telling(self, *lines: str) -> "Stream":
        return replace(self, messages=(*self.messages, *lines))

    def with_provenance(self, **changes: Any) -> "Stream":
        return replace(self, provenance=replace(self.provenance, **changes))

    def class_mask(self, tasks: Sequence[Task]) -> Tensor:
        mask = torch.zeros(len(self.class_names), dtype=torch.bool)
        mask[[index for task in tasks for index in task.classes]] = True
        return mask

    def members(self, tasks: Sequence[Task]) -> Tensor:
        return torch.cat([task.members for task in tasks]).unique()

    def shown(self, tasks: Sequence[Task]) -> Examples:
        """The training images of tasks that are learned together, with what those tasks observe.

        One class rules out the others, so a single-label stream hides nothing. In a multi-label
        stream an image shows the classes that the given tasks have in its domain.
        """
        members = self.members(tasks)
        examples = self.train[members]
        if not self.multi_label:
            return examples
        if len(domains := {task.domain for task in tasks}) == 1:
            return replace(examples, labels=examples.labels.only(self.class_mask(tasks)))
        visible = torch.zeros(self.train.labels.shape, dtype=torch.bool)
        for domain in domains:
            alike = [task for task in tasks if task.domain == domain]
            visible[self.members(alike)] = self.class_mask(alike)
        return replace(examples, labels=examples.labels.only(visible[members]))

    def thinned(self, sizes: Sequence[int]) -> "Stream":
        """The leading new tasks, each with at most so many of its images, evenly spaced."""
        tasks = [
            replace(task, members=task.members[:: max(1, len(task.members) // size)][:size])
            for task, size in zip(self.tasks[len(self.past.sizes) :], sizes, strict=False)
        ]
        return replace(self, tasks=tuple(tasks), past=Past())

    @property
    def sizes(self) -> list[int]:
        new = self.tasks[len(self.past.sizes) :]
        return [*self.past.sizes, *(len(task.members) for task in new)]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def positives(self) -> list[list[int]]:
        """By task, how many of its images have each class, shown or hidden."""
        labels, new = self.train.labels, self.tasks[len(self.past.sizes) :]
        counts = [
            sum(labels[rows].positive.sum(0) for rows in task.members.split(COUNTED_IMAGES))
            for task in new
        ]
        return [*self.past.positives, *(torch.as_tensor(each).tolist() for each in counts)]

    def learned_sketches(self) -> dict[int, Sketch]:
        """The provenance's sketches, with the labels that the tasks show."""
        sketches = dict(self.provenance.sketches)
        for task in self.tasks if sketches else ():
            for rows in task.members.split(COUNTED_IMAGES):
                labels = self.train.labels[rows]
                if self.multi_label:
                    labels = labels.only(self.class_mask([task]))
                bits = packed(labels.positive), packed(labels.known)
                for number, *shown in zip(self.train.ids[rows].tolist(), *bits, strict=True):
                    sketches[number] = sketches[number].overruled(*shown)
        return sketches

    @cached_property
    def hash(self) -> str:
        """A digest of every image, label and task, whatever files they came from."""
        layout = [self.class_names, [(task.classes, task.domain) for task in self.tasks]]
        digest = hashlib.sha256((repr(layout) + self.past.weights_sha256).encode())
        for task in self.tasks:
            digest.update(task.members.numpy().tobytes())
        for part in (self.train, *self.validation.values(), *self.scored.values()):
            starts = range(0, len(part), COUNTED_IMAGES)
            labels = (
                getattr(part.labels[start : start + COUNTED_IMAGES], table)
                for table in ("values", "states")
                for start in starts
            )
            for tensor in chain(part.images.split(HASHED_IMAGES), labels):
                digest.update(tensor.contiguous().numpy().data)
        return digest.hexdigest()

    def outline(self) -> dict[str, Any]:
        tasks = [
            {
                "classes": [self.class_names[index] for index in task.classes],
                "domain": task.domain,
                "train": size,
            }
            for task, size in zip(self.tasks, self.sizes, strict=True)
        ]
        return {"hash": self.hash, "tasks": tasks}

    def manifest(self) -> dict[str, Any]:
        """The outline, and which images and how many positives of each class a task holds."""
        manifest = self.outline()
        for entry, task, counts in zip(
            manifest["tasks"], self.tasks, self.positives(), strict=True
        ):
            entry |= {"positives": counts, "ids": self.train.ids[task.members].tolist()}
        manifest["reader_version"] = self.provenance.reader_version
        return {"class_names": self.class_names, "multi_label": self.multi_label, **manifest}
