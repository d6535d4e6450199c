"""Which settings make a run the run that it is, and the folder name that follows from them."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

# Recorded but not hashed.
UNHASHED = (
    *("device", "threads", "graph", "compile", "gpus", "jobs_per_device"),
    *("data_root", "cache_root", "out", "logger", "report"),
    *("rerun", "dry_run", "eval_every", "checkpoint_seconds", "keep_features"),
)


def settings_hash(config: Mapping[str, Any]) -> str:
    hashed = {key: value for key, value in config.items() if key not in UNHASHED}
    return hashlib.sha256(json.dumps(canonical(hashed), sort_keys=True).encode()).hexdigest()[:10]


def canonical(value: Any) -> Any:
    """1 and 1.0 are the same setting, and a null one is no setting.

    So a key that is added later with a default of null leaves the finished runs their names.
    """
    if isinstance(value, Mapping):
        return {str(key): canonical(part) for key, part in value.items() if part is not None}
    if isinstance(value, list | tuple):
        return [canonical(part) for part in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def run_name(config: Mapping[str, Any]) -> str:
    ratio, size = config["imbalance_ratio"]["value"], config["buffer"]["size"]
    words = [
        config["dataset"]["name"],
        ratio and f"ratio{ratio:g}",
        config["dataset"].get("order") == "shuffled" and "shuffled",
        config["strategy"]["name"],
        size and f"buffer{size}",
        config["protocol"],
        config["split"] == "val" and "val",
        f"seed{config['seed']}",
        settings_hash(config),
    ]
    return re.sub(r"[^\w.-]", "_", "-".join(filter(None, words)))
