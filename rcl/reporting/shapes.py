"""What a stored file must look like before the report relies on it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rcl.base.files import DamagedFileError

# A shape is a type, a tuple of alternatives, a list of one shape, or a dictionary of shapes.
# A key that ends in "?" may be absent or null, and the key "*" stands for every key.
NUMBER = (int, float)
SCORE = (*NUMBER, type(None))
LARGEST = 1e100  # NaN and infinity fail this too

PART = {"name": str}
CONFIG = {
    "seed": int,
    "dataset": PART,
    "strategy": PART,
    "buffer?": {"name?": str, "size?": NUMBER, "per_class?": int},
    "loss?": dict,
    "backbone?": dict,
    "imbalance_ratio?": {"value?": NUMBER},
    "protocol?": str,
    "split?": str,
}
TASK = {"classes": [str], "domain": str, "train": int}
INFERRED = {"cells": int, "precision": SCORE, "recall": SCORE}
INTERVAL = {"value": SCORE, "low": SCORE, "high": SCORE}
FINDING = {
    **{"domain": str, "class": str, "images": int, "positives": int},
    **{"sensitivity?": INTERVAL, "specificity?": INTERVAL, "auroc?": INTERVAL},
}
RESULT = {
    "config": CONFIG,
    "stream": {"hash": str, "tasks": [TASK]},
    "matrices": {"*": [[SCORE]]},
    "summary": {"*": SCORE},
    "environment": {"code_hash?": str, "precision?": str},
    "per_class?": {"*": [[SCORE]]},
    "per_domain?": {"*": {"*": SCORE}},
    "inferred_labels?": [{"stream?": INFERRED, "memory?": INFERRED}],
    "findings?": [FINDING],
    "notes?": [str],
    "warnings?": [str],
    "metrics?": {"*": [SCORE]},
    "cost?": {"*": SCORE},
}
JOB_LIST = {"jobs": [{"folder": str, "config": CONFIG, "overrides?": [str]}], "arguments?": [str]}
FAILURE = {"error": str, "message": str}
MANIFEST = {"class_names": [str], "tasks": [{**TASK, "positives": [int]}]}
BUFFER_COUNTS = {"class_names": [str], "counts": [[int]]}


def checked(record: Any, shape: Any, path: Path) -> dict[str, Any]:
    if fault := next(faults(record, shape, ""), None):
        raise DamagedFileError(f"Cannot read {path}: {fault}.")
    return record


def faults(value: Any, shape: Any, place: str) -> Iterator[str]:
    kind: Any = type(shape) if isinstance(shape, list | dict) else shape
    if not isinstance(value, kind) or isinstance(value, bool):
        yield f"its {place or 'content'} is not what rcl writes"
    elif isinstance(value, NUMBER) and not abs(value) < LARGEST:
        yield f"its {place} is out of range"
    elif isinstance(shape, list):
        for part in value:
            yield from faults(part, shape[0], place)
    elif isinstance(shape, dict):
        yield from key_faults(value, shape, place)


def key_faults(value: Mapping[str, Any], shape: Mapping[str, Any], place: str) -> Iterator[str]:
    for pattern, part_shape in shape.items():
        for key in value if pattern == "*" else [pattern.removesuffix("?")]:
            inner = f"{place}.{key}".lstrip(".")
            if pattern.endswith("?") and value.get(key) is None:
                continue
            if key in value:
                yield from faults(value[key], part_shape, inner)
            else:
                yield f"it has no {inner}"
