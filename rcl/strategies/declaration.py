"""A strategy's YAML file states its traits and ranges, and its class reads them there.

The config checks need them before torch is imported, so the class cannot be their home.
"""

import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from rcl.base.config_dirs import CONF_FOLDER
from rcl.base.parts import path_of

# The traits that training needs too, each with its class attribute.
ATTRIBUTES = {"steps": "takes_steps", "sets_thresholds": "sets_thresholds"}


def shipped_declaration(kind: type) -> dict[str, Any]:
    """From the packaged file that is named like the class's module, if there is one."""
    package, _, name = kind.__module__.rpartition(".")
    return packaged_declaration(name) if package == __package__ else {}


def own_declaration(kind: type) -> dict[str, Any]:
    """From the first file that names a user's class. Each --config-dir is on the import path."""
    if kind.__module__.startswith("rcl."):
        return {}
    naming = re.compile(rf"_target_:\W*{re.escape(path_of(kind))}\b".encode())
    files = (file for path in sys.path for file in sorted(Path(path).glob("strategy/*.yaml")))
    return next((declaration_in(file) for file in files if naming.search(file.read_bytes())), {})


@cache
def packaged_declaration(name: str) -> dict[str, Any]:
    file = CONF_FOLDER / "strategy" / f"{name}.yaml"
    return declaration_in(file) if file.exists() else {}


def declaration_in(file: Path) -> dict[str, Any]:
    content: Any = OmegaConf.to_container(OmegaConf.load(file))
    return content.get("strategy", content)  # a file that sets other keys too nests its own


def declared_attributes(kind: type) -> dict[str, Any]:
    traits = (shipped_declaration(kind) or own_declaration(kind)).get("traits", {})
    return {name: traits[trait] for trait, name in ATTRIBUTES.items() if trait in traits}
