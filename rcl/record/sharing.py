"""A config as it may leave this computer."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

PATH_KEYS = re.compile(
    r"out|continue_from|weights|split_indices|(\w+_)?(path|root|dir|file|folder)"
)
LOCAL_PATH = re.compile(r"~|(\.{0,2}|[A-Za-z]:)[/\\].")


def without_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Each path becomes a digest, by which runs can still be told apart and grouped."""
    return {key: shareable(str(key).rpartition(".")[2], part) for key, part in settings.items()}


def shareable(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return without_paths(value)
    if isinstance(value, list):
        return [shareable(key, part) for part in value]
    if isinstance(value, str) and (PATH_KEYS.fullmatch(key) or LOCAL_PATH.match(value)):
        return f"path-{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:8]}"
    return value
