"""Let each image of a multi-label stream arrive only once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from rcl.base.errors import UserError
from rcl.base.seeds import random_stream
from rcl.data.stream import Task


def without_overlap(tasks: Sequence[Sequence[int]], seed: int) -> list[list[int]]:
    """Each task's rows, when a row stays in one of its tasks at random and no task goes empty."""
    joined: dict[int, list[int]] = {}
    for number, rows in enumerate(tasks):
        for row in rows:
            joined.setdefault(row, []).append(number)
    random = random_stream(seed, "overlap")
    chosen = {row: joined[row][random.randint(len(joined[row]))] for row in sorted(joined)}
    for number, rows in enumerate(tasks):
        sizes = np.bincount(list(chosen.values()), minlength=len(tasks))
        if not sizes[number]:
            spare = [row for row in rows if sizes[chosen[row]] > 1]
            if not spare:
                raise UserError(
                    f"dataset.overlap=false leaves task {number + 1} no image. Add images, or "
                    "use fewer tasks."
                )
            chosen[spare[0]] = number
    return [[row for row in rows if chosen[row] == number] for number, rows in enumerate(tasks)]


def tasks_without_overlap(tasks: Sequence[Task], seed: int) -> tuple[Task, ...]:
    once = without_overlap([task.members.tolist() for task in tasks], seed)
    return tuple(
        replace(task, members=torch.tensor(rows)) for task, rows in zip(tasks, once, strict=True)
    )
