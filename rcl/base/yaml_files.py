"""YAML that someone else may have written, within limits that keep its reading quick."""

from pathlib import Path
from typing import Any

import yaml

from rcl.base.errors import UserError

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2**20, 32, 100_000


def read_yaml(file: Path) -> Any:
    check_limits(file)
    return yaml.safe_load(file.read_bytes())


def check_limits(file: Path) -> None:
    """An alias counts as all that it stands for."""
    if file.stat().st_size > MAX_BYTES:
        raise UserError(f"{file} has more than {MAX_BYTES:,} bytes, which is the limit for YAML.")
    values, anchored = 0, dict[str | None, tuple[int, int]]()  # each with its values and its depth
    opened: list[
        list[Any]
    ] = []  # each with its anchor, the values before it, and its deepest level
    for event in yaml.parse(file.read_bytes(), yaml.SafeLoader):
        size, depth = 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, values, 0])
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, inner = opened.pop()
            size, depth = 0, inner + 1
            anchored[anchor] = (values - before, depth)
        elif isinstance(event, yaml.AliasEvent):
            is_circular = any(event.anchor == anchor for anchor, *_ in opened)
            size, depth = (1, MAX_DEPTH) if is_circular else anchored.get(event.anchor, (1, 0))
        values += size
        if opened:
            opened[-1][2] = max(opened[-1][2], depth)
        if len(opened) + depth > MAX_DEPTH or values > MAX_VALUES:
            raise UserError(
                f"{file} is nested more than {MAX_DEPTH} deep or has more than {MAX_VALUES:,} "
                "values, which are the limits. Simplify it."
            )
