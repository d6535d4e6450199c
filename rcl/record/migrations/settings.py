"""Give a stored config each setting that came after it, with the value that was then in effect.

A default may therefore change freely. An earlier run is found by its migrated settings.
"""

import copy
from collections.abc import Mapping
from typing import Any

from rcl.base.parts import registered_name

Settings = dict[str, Any]

TOP_LEVEL: Settings = {
    "keep_optimizer": False,
    "refit_thresholds": False,
    "old_thresholds": "auto",
    "bootstrap": 0,
    "milestones": [],
    "milestone_factor": 0.1,
    "warmup_epochs": 0.0,
    "first_task": {"epochs": None, "lr": None, "milestones": None},
    "metrics": {},
    "callbacks": {},
}
OF_THE_COMMAND: Settings = {"head": {"name": "auto"}, "cache_root": None, "cache_features": True}
BLP: Settings = {
    **dict.fromkeys(["imprint", "multilayer", "centres", "four_views", "carry_means"], False),
    **{"rotations": False, "absence": 0.0, "averaging": 0.0, "adapted_share": None},
    **{"later_epochs_share": 1.0, "later_lr_share": 1.0},
}
OWN_IMAGES: Settings = {
    **dict.fromkeys(["window", "percentiles", "exclude_classes", "min_images"]),
    "group_copies": False,
}
BY_PART: dict[str, Settings] = {
    "DarkReplayPlus": {"one_draw": False},
    "BalancedPropagation": BLP,
    "ManyClassPropagation": BLP | {"classifier": "running"},
    "TurnedPropagation": BLP | {"classifier": "running", "rotations": True},
    "PretrainedPropagation": BLP | {"imprint": True},
    "BalancedDiscriminant": {"patches": False, "names": None, "descriptions": None},
    "Uncertainty": {"keep_best": False},
    "folder": OWN_IMAGES,
    "table": OWN_IMAGES | {"overlap": True, "scored": "all"},
    **{name: {"group_copies": False} for name in ("voc", "coco")},
    **{
        name: {"overlap": True} for name in ("digits_mosaic", "cifar10_mosaic", "nih", "chest_xray")
    },
}


def migrate_config(stored: Mapping[str, Any]) -> Settings:
    """It changes no config of the present release. What is damaged is left for its reader."""
    config = filled(stored, TOP_LEVEL)
    if "protocol" in config:
        config = filled(config, OF_THE_COMMAND)
    elif isinstance(backbone := config.get("backbone"), dict) and "architecture" in backbone:
        config["backbone"] = filled(backbone, {"pretrained": False, "frozen": False})
    for group in ("dataset", "strategy", "buffer"):
        if isinstance(part := config.get(group), dict):
            later = BY_PART.get(registered_name(str(part.get("_target_"))), {})
            if "classifier" in later and "rotations" not in part:  # the class itself chose it
                part = part | {"classifier": None}
            if "patches" in later and "patches" not in part and may_have_text_encoder(config):
                part = part | {"names": False}
            config[group] = filled(part, later)
    return config


def may_have_text_encoder(config: Settings) -> bool:
    backbone = config.get("backbone")
    return isinstance(backbone, dict) and backbone.get("architecture") == "transformers"


def filled(settings: Mapping[str, Any], earlier_values: Settings) -> Settings:
    """A null meant the earlier value too."""
    lacking = {key: value for key, value in earlier_values.items() if settings.get(key) is None}
    return {**settings, **copy.deepcopy(lacking)}
