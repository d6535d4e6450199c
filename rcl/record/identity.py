"""Which settings make a run the run that it is, and the folder name that follows from them."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rcl.base.parts import registered_name
from rcl.record.migrations.settings import migrate_config

HASH_LENGTH = 10
# Recorded but not hashed.
UNHASHED = (
    *("device", "threads", "graph", "compile", "gpus", "jobs_per_device"),
    *("data_root", "cache_root", "cache_features", "out", "logger", "report"),
    *("rerun", "dry_run", "eval_every", "checkpoint_seconds", "keep_features", "reuse_first_task"),
    *("verbose", "part_keys"),
)


def settings_hash(config: Mapping[str, Any]) -> str:
    text = json.dumps(result_settings(config), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:HASH_LENGTH]


def same_settings(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return settings_hash(with_parent_resolved(first)) == settings_hash(with_parent_resolved(second))


def with_parent_resolved(config: Mapping[str, Any]) -> dict[str, Any]:
    """All spellings of one parent's path name one run."""
    parent = config.get("continue_from")
    return {**config, "continue_from": parent and str(Path(parent).expanduser().resolve())}


def result_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """What affects the result, in the one form that all equal configs of all releases share."""
    return canonical(hashed_keys(migrate_config(config)))


def hashed_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in UNHASHED}


def canonical(value: Any) -> Any:
    """1 and 1.0 are the same setting, a null one is no setting, and a part goes by its name."""
    if isinstance(value, Mapping):
        settings = {str(key): canonical(part) for key, part in value.items() if part is not None}
        if isinstance(target := settings.get("_target_"), str):
            settings["_target_"] = registered_name(target)
        return settings
    if isinstance(value, list | tuple):
        return [canonical(part) for part in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def run_name(config: Mapping[str, Any], *, names_any_protocol: bool = False) -> str:
    """The default protocol is no paper's where the images are the user's own."""
    is_unnamed = config["dataset"].get("path") and config["protocol"] == "paper"
    ratio, size = config["imbalance_ratio"]["value"], config["buffer"]["size"]
    words = [
        config["dataset"]["name"],
        ratio and f"ratio{ratio:g}",
        config["dataset"].get("order") == "shuffled" and "shuffled",
        config["strategy"]["name"],
        size and f"buffer{size}",
        None if is_unnamed and not names_any_protocol else config["protocol"],
        config["split"] == "val" and "val",
        f"seed{config['seed']}",
        settings_hash(config),
    ]
    return re.sub(r"[^\w.-]", "_", "-".join(word for word in words if word))
