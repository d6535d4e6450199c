"""Where data sets are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def find_data_root(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("RCL_DATA") or user_cache_path("rcl")).expanduser()


def find_cache_root(given: str | Path | None = None) -> Path:
    """Where decoded images and features go. It is apart from the data, which may be read-only."""
    default = user_cache_path("rcl") / "decoded"
    return Path(given or os.environ.get("RCL_CACHE") or default).expanduser()
