"""How a single-label set's classes are dealt to tasks. Free of torch, for config checks."""

from collections.abc import Sequence
from numbers import Integral
from typing import TypeGuard

from rcl.base.errors import UserError


def task_sizes(tasks: int | Sequence[int], classes: int) -> list[int]:
    """Each task's number of classes. Where a count does not divide them, early tasks get more."""
    if is_whole(tasks) and 1 <= tasks <= classes:
        return [classes // tasks + (number < classes % tasks) for number in range(tasks)]
    if are_whole(tasks) and sum(tasks) == classes and min(tasks) >= 1:
        return list(tasks)
    raise UserError(
        f"dataset.tasks={tasks} cannot split {classes} classes. Give a count from 1 to {classes}, "
        f"or sizes that add up to {classes}, as in dataset.tasks=[{classes - 2},2]."
    )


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
