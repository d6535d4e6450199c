"""Deal classes and training images to tasks. Free of torch, for config checks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rcl.base.errors import UserError, guess
from rcl.base.seeds import random_stream
from rcl.base.wording import some
from rcl.data.own.listing import Entry, clean_name, natural_order
from rcl.data.task_split import are_whole, is_whole, task_sizes

TaskSetting = int | str | Sequence[int] | Sequence[Sequence[str]] | None


class Dealt(NamedTuple):
    classes: list[str]
    rows: list[int]
    domain: str


def by_frequency(entries: Iterable[Entry]) -> list[str]:
    counts = Counter(name for entry in entries for name in entry.positive)
    return sorted(counts, key=lambda name: (-counts[name], name))


def in_order(ranked: Sequence[str], order: str | None, seed: int | None) -> list[str]:
    """`ranked` is by frequency. A bare seed, so that 1993 gives the field's usual order."""
    if seed is not None:
        return [sorted(ranked)[i] for i in np.random.RandomState(seed).permutation(len(ranked))]
    return sorted(ranked, key=natural_order) if order == "by_name" else list(ranked)


def class_groups(tasks: Any, ranked: Sequence[str]) -> list[list[str]]:
    """What `dataset.tasks` makes of the classes that have training images."""
    tasks = 1 if tasks is None else tasks
    if is_whole(tasks) and not 1 <= tasks <= len(ranked):
        raise UserError(
            f"dataset.tasks={tasks} cannot split the classes that have training images. "
            f"Give a count from 1 to {len(ranked)}."
        )
    if is_whole(tasks) or isinstance(tasks, str) or (tasks and are_whole(tasks)):
        names = iter(ranked)
        return [[*islice(names, size)] for size in task_sizes(tasks, len(ranked))]
    if not isinstance(tasks, list | tuple) or not all(
        task and isinstance(task, list | tuple) for task in tasks
    ):
        raise UserError(
            "dataset.tasks must be a count, or a list of class names for each task, "
            "as in dataset.tasks=[[cat,dog],[fox]]."
        )
    groups = [[clean_name(str(name)) for name in task] for task in tasks]
    named = Counter(name for group in groups for name in group)
    if strange := [name for name in named if name not in ranked]:
        raise UserError(
            f"dataset.tasks names {some(strange)}, with no training image. "
            f"{guess(strange[0], ranked)}Choose from: {some(ranked)}."
        )
    if twice := [name for name in named if named[name] > 1]:
        raise UserError(f"dataset.tasks names {some(twice)} more than once. Give each one task.")
    if missing := [name for name in ranked if name not in named]:
        raise UserError(f"dataset.tasks leaves out {some(missing)}. Give each class a task.")
    return groups


def deal(
    train: Mapping[int, Entry], tasks: TaskSetting, ranked: Sequence[str], seed: int
) -> list[Dealt]:
    """`train` holds the training images by row. A task has one domain, so each has its own."""
    has_column = any(entry.task for entry in train.values())
    if has_column and tasks is not None:
        raise UserError(
            "dataset.tasks and the table's task column clash. "
            "Leave it out, or give dataset.task_column=none."
        )
    if has_column and (blank := [entry.file for entry in train.values() if not entry.task]):
        raise UserError(f"These training images have no task: {some(blank, 5)}. Fill it in.")
    parts: dict[tuple[str, str], dict[int, Entry]] = defaultdict(dict)
    for row, entry in train.items():
        parts[entry.task, entry.domain][row] = entry
    groups, dealt = class_groups(tasks, ranked), []
    for task, domain in sorted(parts, key=lambda key: [*map(natural_order, key)]):
        part = parts[task, domain]
        present = {name for entry in part.values() for name in entry.positive}
        if not present:
            where = f"task {task}" if task else f"domain {domain}"
            raise UserError(f"No training image of {where} shows any class. Add some.")
        own = [names for group in groups if (names := [n for n in group if n in present])]
        dealt += deal_images(part, [Dealt(names, [], domain) for names in own], seed)
    return dealt


def deal_images(images: Mapping[int, Entry], tasks: list[Dealt], seed: int) -> list[Dealt]:
    """An image joins each task in which it has a positive, or else one in which it is labelled."""
    task_of = {name: number for number, task in enumerate(tasks) for name in task.classes}
    random = random_stream(seed, "negative images")
    for row, entry in images.items():
        joined = {task_of[name] for name in entry.positive}
        joined |= {task_of[name] for name in entry.crowds if name in task_of}
        if not joined:
            labelled = sorted({task_of[name] for name in task_of.keys() - {*entry.unknown}})
            joined = {labelled[random.randint(len(labelled))]} if labelled else set()
        for number in joined:
            tasks[number].rows.append(row)
    return tasks


def long_tailed(
    train: Mapping[int, Entry], ranked: Sequence[str], ratio: float, seed: int
) -> dict[int, Entry]:
    """Thin the classes to fall from the largest to `ratio` times that. Each keeps an image."""
    pools: dict[str, list[int]] = defaultdict(list)
    for row, entry in train.items():
        pools[entry.positive[0]].append(row)
    head, kept = max(map(len, pools.values())), []
    for rank, name in enumerate(ranked):
        size = max(1, int(head * ratio ** (rank / max(1, len(ranked) - 1))))
        kept += random_stream(seed, "subsample", rank).permutation(pools[name])[:size].tolist()
    return {row: train[row] for row in sorted(kept)}
