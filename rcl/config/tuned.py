"""Keep a tuned file from undoing the backbone or the protocol that was typed."""

import json
from collections.abc import Collection
from typing import cast

from omegaconf import OmegaConf

from rcl.base.errors import UserError
from rcl.config.catalog import Catalog, Choices, explained
from rcl.config.schema import DECLARATIONS, Config

NAMING_KEYS = ("architecture", "model", "_target_")


def untuned_backbone(
    catalog: Catalog, groups: Choices, typed: Collection[str]
) -> tuple[list[str], list[str]]:
    """Where the file describes another backbone: overrides that restore ours, and keys to drop."""
    tuned = catalog.chosen(groups)
    option = tuned.hydra.runtime.choices.get("tuned") or ""
    folder, _, name = f"tuned/{option}".rpartition("/")
    if not {"backbone", "protocol"} & {*typed} or name not in catalog.loader.get_group_options(
        folder
    ):
        return [], []
    plain = catalog.chosen({**groups, "tuned": ""})
    if "protocol" in typed and tuned.protocol != plain.protocol:
        raise UserError(
            f"tuned/{option}.yaml sets protocol, which would undo protocol={groups['protocol']}. "
            "Delete that line, or write the file anew with python -m rcl.report."
        )
    with explained():
        own, theirs = (cast(Config, OmegaConf.to_container(c.backbone)) for c in (plain, tuned))
    # A library's option leaves the model open, so a file may well choose it.
    is_open = groups.get("backbone") in ("timm", "transformers")
    naming = [key for key in NAMING_KEYS if not (is_open and key == "model")]
    if "backbone" not in typed or all(own.get(key) == theirs.get(key) for key in naming):
        return [], []
    changed = [key for key in own if key not in DECLARATIONS and own[key] != theirs[key]]
    restoring = [f"backbone.{key}={json.dumps(own[key], ensure_ascii=False)}" for key in changed]
    return restoring, [f"backbone.{key}" for key in theirs if key not in own]
