"""A single-label stream's class sizes and tasks. Free of torch, for config checks."""

import math
import re
from collections.abc import Sequence
from numbers import Integral
from typing import TypeGuard

from rcl.base.errors import UserError
from rcl.base.rules import check_range

VALIDATION_PARTS = 10  # split=val holds out one part in ten


def task_sizes(tasks: int | str | Sequence[int], classes: int) -> list[int]:
    """Each task's number of classes. Where a count does not divide them, early tasks get more."""
    if isinstance(tasks, str):
        return base_and_increments(tasks, classes)
    if is_whole(tasks) and 1 <= tasks <= classes:
        return [classes // tasks + (number < classes % tasks) for number in range(tasks)]
    if are_whole(tasks) and sum(tasks) == classes and min(tasks) >= 1:
        return list(tasks)
    raise UserError(
        f"dataset.tasks={tasks} cannot split {classes} classes. Give a count from 1 to {classes}, "
        f"or sizes that add up to {classes}, as in dataset.tasks=[{classes - 2},2]."
    )


def base_and_increments(split: str, classes: int) -> list[int]:
    """B10-C2 is a first task of 10 classes, and then tasks of 2. B0 means equal tasks."""
    found = re.fullmatch(r"B(\d{1,9})-?C(\d{1,9})", split, re.IGNORECASE)
    base, step = map(int, found.groups()) if found else (0, 0)
    if not step or base > classes or (classes - base) % step:
        raise UserError(
            f"dataset.tasks={split} cannot split {classes} classes. Give a count, each task's size "
            f"in brackets, or a first task and equal steps, as in B{max(0, classes - 2)}-C1."
        )
    return [base] * bool(base) + [step] * ((classes - base) // step)


def check_class_order(order: Sequence[int] | None, seed: int | None, classes: int) -> None:
    if order is not None and seed is not None:
        raise UserError("dataset.class_order and dataset.class_order_seed clash. Give only one.")
    if order is not None and not (are_whole(order) and sorted(order) == list(range(classes))):
        raise UserError(
            f"dataset.class_order must list each class number from 0 to {classes - 1} once, in "
            "brackets. For a random order, give dataset.class_order_seed instead."
        )
    if seed is not None and not (is_whole(seed) and 0 <= seed < 2**32):
        raise UserError(f"dataset.class_order_seed={seed} is no seed. Give a whole number from 0.")


def is_whole(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def are_whole(values: object) -> TypeGuard[Sequence[int]]:
    return isinstance(values, Sequence) and all(map(is_whole, values))


def check_ratio(ratio: float) -> None:
    if 1 < ratio < math.inf:
        raise UserError(
            f"imbalance_ratio={ratio:g} is above 1, but the ratio is the smallest class over the "
            f"largest. Did you mean imbalance_ratio={1 / ratio:.3g}?"
        )
    check_range("imbalance_ratio", ratio, above=0, at_most=1)


def class_sizes(classes: int, head_size: int, ratio: float, split: str = "test") -> list[int]:
    """Sizes that fall exponentially from `head_size` to `ratio` times that."""
    check_ratio(ratio)
    if split == "val":
        head_size -= head_size // VALIDATION_PARTS
    sizes = [int(head_size * ratio ** (rank / (classes - 1))) for rank in range(classes)]
    if 0 in sizes:
        smallest = min(1, (10_000 // head_size + 1) / 10_000)
        raise UserError(
            f"imbalance_ratio={ratio:g} leaves {sizes.count(0)} of {classes} classes empty, as the "
            f"largest has {head_size} images. Use imbalance_ratio={smallest:g} or more."
        )
    return sizes
