"""What new data must agree with, when it continues an earlier run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Earlier:
    class_names: tuple[str, ...]
    multi_label: bool
    image_size: int
    channels: int
    fit: str
    splits: Mapping[str, str]  # of all earlier runs, by Origin.group and by Origin.digest
    tasks: int = 0
    decoding: Mapping[str, Any] = field(default_factory=dict)  # as the model has saved it
