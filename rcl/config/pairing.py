"""Settle the options and tuned files that follow from others, and refuse what cannot work."""

import json
from collections.abc import Collection, Mapping
from typing import cast

from omegaconf import OmegaConf

from rcl.base.config_dirs import CONF_FOLDER
from rcl.base.errors import LabelTypeError, UserError
from rcl.base.settings import LIBRARIES
from rcl.config.catalog import Catalog, Choices, explained
from rcl.config.schema import DECLARATIONS, OPEN_GROUPS, Config

DEFAULT_LOSSES = {"single_label": "ce", "multi_label": "bce"}
DEFAULT_BACKBONE = "convnet"
OWN_RECIPES = ("ltcil",)
NAMING_KEYS = ("architecture", "model", "_target_")


def pair(
    catalog: Catalog, groups: dict[str, str], labels: str
) -> tuple[dict[str, str], dict[str, str]]:
    """The group choices with a definite buffer and loss, and a complaint for any that is idle."""
    composed = catalog.chosen(groups)
    chosen = composed.hydra.runtime.choices
    strategy, buffer, loss = chosen["strategy"], chosen["buffer"], chosen["loss"]
    stream = f"dataset={chosen['dataset']}, which is {labels.replace('_', '-')}"
    dropped = {}

    if not OmegaConf.is_dict(composed.strategy.get("supports")):
        raise UserError(
            f"strategy={strategy} does not say what it supports. Add to its file a line such as\n"
            "supports: {single_label: [reservoir], multi_label: [task_balanced]}"
        )
    buffers = composed.strategy.supports.get(labels)
    if not buffers:
        able = shipped_with(f"supports.{labels}")
        raise LabelTypeError(
            f"strategy={strategy} cannot train on {stream}. Choose from: {', '.join(able)}."
        )
    if buffers != ["none"] and not (CONF_FOLDER / "buffer" / f"{buffer}.yaml").exists():
        if labels not in composed.buffer.get("supports", [labels]):
            raise LabelTypeError(f"buffer={buffer} cannot store {stream}. Use buffer=auto.")
        buffers = [*buffers, buffer]  # a user's own, which no strategy's file can list
    if buffer not in ("auto", *buffers):
        complaint = f"strategy={strategy} cannot use buffer={buffer}. Choose from: "
        dropped["buffer"] = f"{complaint}{', '.join(buffers)}."
        # A sweep over buffers runs a method without memory once, and that is no mistake.
        if buffers != ["none"]:
            raise UserError(dropped["buffer"])

    if loss != "auto" and labels not in composed.loss.get("supports", [labels]):
        raise UserError(f"loss={loss} cannot train on {stream}. Use loss={DEFAULT_LOSSES[labels]}.")
    losses = OmegaConf.select(composed, "strategy.traits.losses")
    if losses and loss not in ("auto", *losses):
        raise UserError(
            f"strategy={strategy} cannot use loss={loss}. Choose from: {', '.join(losses)}."
        )
    default_loss = losses[0] if losses else DEFAULT_LOSSES[labels]
    settled = {
        "buffer": buffer if buffer in buffers else buffers[0],
        "loss": default_loss if loss == "auto" else loss,
    }
    backbone = OmegaConf.select(composed, f"dataset.traits.backbones.{composed.protocol}")
    if backbone and "backbone" not in groups and is_datasets_own(catalog, groups, chosen):
        # A protocol's file can set values, and not groups.
        variant = OmegaConf.select(composed, f"strategy.traits.backbones.{backbone}")
        settled["backbone"] = variant or backbone
    parent = OmegaConf.select(composed, "strategy.traits.tuned_as")
    tuned = catalog.loader.get_group_options(f"tuned/{strategy}") if parent else []
    if parent and chosen["dataset"] not in tuned and "tuned" not in groups:
        settled["tuned"] = f"{parent}/{chosen['dataset']}"
    if composed.protocol in OWN_RECIPES:
        check_protocol(composed.protocol, chosen["dataset"])
        # The packaged files were tuned for the data set's own protocol.
        if "tuned" not in groups and not catalog.is_users(f"tuned/{strategy}/{chosen['dataset']}"):
            settled["tuned"] = ""
    if chosen["head"] != "auto" and OmegaConf.select(composed, "strategy.traits.own_head"):
        dropped["head"] = f"strategy={strategy} brings a head of its own. Leave head out."
        settled["head"] = "auto"
    return groups | settled | parts_named(catalog, groups | settled), dropped


def shipped_with(declared: str) -> list[str]:
    """The packaged strategies whose own files declare this."""
    files = {f.stem: OmegaConf.load(f) for f in sorted(CONF_FOLDER.glob("strategy/*.yaml"))}
    return [name for name in files if OmegaConf.select(files[name], declared)]


def is_datasets_own(catalog: Catalog, groups: dict[str, str], chosen: Mapping[str, str]) -> bool:
    """Whether the backbone was not chosen by the strategy's file."""
    if chosen["backbone"] == DEFAULT_BACKBONE:
        return True
    plain = catalog.chosen(groups | {"strategy": "finetune"}).hydra.runtime.choices
    return chosen["backbone"] == plain["backbone"]


def check_protocol(protocol: str, dataset: str) -> None:
    defined = sorted(file.stem for file in (CONF_FOLDER / "protocol" / protocol).glob("*.yaml"))
    if dataset not in defined:
        raise UserError(
            f"protocol={protocol} is not defined for dataset={dataset}. "
            f"Use dataset={' or '.join(defined)}."
        )


def parts_named(catalog: Catalog, groups: dict[str, str]) -> dict[str, str]:
    """A file gives a schedule or an augmentation by name, whether that is built in or a part."""
    named = {}
    for group, built_in in OPEN_GROUPS.items():
        with explained():
            option = catalog.chosen(groups)[group]
        if isinstance(option, str) and option not in built_in:
            catalog.check_option(group, option)
            named[group] = option
    return named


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
    is_open = groups.get("backbone") in LIBRARIES
    naming = [key for key in NAMING_KEYS if not (is_open and key == "model")]
    if "backbone" not in typed or all(own.get(key) == theirs.get(key) for key in naming):
        return [], []
    changed = [key for key in own if key not in DECLARATIONS and own[key] != theirs[key]]
    restoring = [f"backbone.{key}={json.dumps(own[key], ensure_ascii=False)}" for key in changed]
    return restoring, [f"backbone.{key}" for key in theirs if key not in own]
