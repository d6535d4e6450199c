"""The config files that rcl ships, each as it is written."""

from functools import cache
from pathlib import Path
from typing import cast

from omegaconf import OmegaConf

from rcl.base.config_dirs import CONF_FOLDER
from rcl.reporting.runs import Settings, flattened


@cache
def shipped_paths() -> dict[str, Path]:
    """A record's words are looked up here, and never made into a path."""
    files = CONF_FOLDER.rglob("*.yaml")
    return {file.relative_to(CONF_FOLDER).with_suffix("").as_posix(): file for file in files}


@cache
def shipped(name: str) -> Settings:
    """Empty where there is none. The result is shared between callers."""
    path = shipped_paths().get(name)
    return flattened(cast(Settings, OmegaConf.to_container(OmegaConf.load(path)))) if path else {}
