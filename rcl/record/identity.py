"""Which settings make a run the run that it is, and the folder name that follows from them."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

# Recorded but not hashed.
UNHASHED = (
    *("device", "threads", "graph", "compile", "gpus", "jobs_per_device"),
    *("data_root", "cache_root", "cache_features", "out", "logger", "report"),
    *("rerun", "dry_run", "eval_every", "checkpoint_seconds", "keep_features", "reuse_first_task"),
    "verbose",
)
# Each key that was added later, with the value that it had in effect before. At that value it is
# left out of the hash, so that earlier runs keep their names. Entries are never changed.
LATER_KEYS: dict[str, Any] = {
    "keep_optimizer": False,
    "refit_thresholds": False,
    "bootstrap": 0,
    "strategy.one_draw": False,
    "buffer.keep_best": False,
    "dataset.window": None,
    "dataset.percentiles": None,
    "dataset.exclude_classes": None,
    "dataset.min_images": None,
    "dataset.group_copies": False,
    "dataset.overlap": True,
    "dataset.scored": "all",
    "milestones": [],
    "milestone_factor": 0.1,
    "warmup_epochs": 0,
    "first_task": {},
    "head": {"name": "auto"},
    "metrics": {},
    "callbacks": {},
    "old_thresholds": "auto",
}
# A class's other import paths, with its first name. A run is hashed by that one.
ALIASES = {
    "rcl.strategies.agem.AGEM": "AveragedGEM",
    "rcl.strategies.bda.BDA": "BalancedDiscriminant",
    "rcl.strategies.blp.BLP": "BalancedPropagation",
    "rcl.strategies.cls_er.CLSER": "ComplementaryReplay",
    "rcl.strategies.csc.CSC": "ConfidenceSelfCalibration",
    "rcl.strategies.der.DER": "DarkReplay",
    "rcl.strategies.derpp.DERPP": "DarkReplayPlus",
    "rcl.strategies.dgr.DGR": "GradientReweighting",
    "rcl.strategies.er.ER": "ExperienceReplay",
    "rcl.strategies.er_ace.ERACE": "AsymmetricReplay",
    "rcl.strategies.fdr.FDR": "FunctionDistance",
    "rcl.strategies.gem.GEM": "GradientEpisodicMemory",
    "rcl.strategies.hal.HAL": "HindsightAnchors",
    "rcl.strategies.lwf.LwF": "LearningWithoutForgetting",
    "rcl.strategies.lwf_replay.LwFReplay": "DistilledReplay",
    "rcl.strategies.ncm.NCM": "NearestClassMean",
    "rcl.strategies.oewc.OEWC": "OnlineEWC",
    "rcl.strategies.pbr.PBR": "BalancedReplay",
    "rcl.strategies.pnn.PNN": "ProgressiveNetworks",
    "rcl.strategies.rclp.RCLP": "LabelPropagation",
    "rcl.strategies.si.SI": "SynapticIntelligence",
    "rcl.strategies.wa.WA": "WeightAligning",
    "rcl.buffers.gradient.GSS": "GradientDiversity",
    "rcl.buffers.partitioning.PRS": "PartitioningReservoir",
}


def settings_hash(config: Mapping[str, Any]) -> str:
    text = json.dumps(result_settings(config), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def result_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """What affects the result, in the one form that all equal configs of all releases share."""
    settings = canonical({key: value for key, value in config.items() if key not in UNHASHED})
    for key, before in LATER_KEYS.items():
        group, _, name = key.rpartition(".")
        part = settings.get(group) if group else settings
        if isinstance(part, dict) and name in part and part[name] == before:
            del part[name]
    for part in settings.values():
        if isinstance(part, dict) and isinstance(part.get("_target_"), str):
            part["_target_"] = first_path(part["_target_"])
    return settings


def first_path(target: str) -> str:
    return f"{target.rpartition('.')[0]}.{ALIASES[target]}" if target in ALIASES else target


def canonical(value: Any) -> Any:
    """1 and 1.0 are the same setting, and a null one is no setting."""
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
