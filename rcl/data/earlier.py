"""What new data must agree with, when it continues an earlier run."""

from collections.abc import Mapping
from dataclasses import dataclass

from rcl.data.images.settings import DEFAULT_DECODING, Decoding


@dataclass(frozen=True, kw_only=True)
class Earlier:
    class_names: tuple[str, ...]
    multi_label: bool
    image_size: int
    channels: int
    fit: str
    splits: Mapping[str, str]  # of all earlier runs, by Origin.group and by Origin.digest
    tasks: int = 0
    decoding: Decoding = DEFAULT_DECODING
