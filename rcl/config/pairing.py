"""Settle `buffer=auto` and `loss=auto`, and refuse the pairings that cannot work."""

from omegaconf import OmegaConf

from rcl.base.errors import LabelTypeError, UserError
from rcl.config.catalog import Catalog
from rcl.config.schema import CONF_FOLDER

DEFAULT_LOSSES = {"single_label": "ce", "multi_label": "bce"}
DEFAULT_BACKBONE = "convnet"


def pair(
    catalog: Catalog, groups: dict[str, str], labels: str
) -> tuple[dict[str, str], dict[str, str]]:
    """The group choices with a definite buffer and loss, and a complaint for any that is idle."""
    composed = catalog.compose([f"{group}={option}" for group, option in groups.items()])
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
        files = {f.stem: OmegaConf.load(f) for f in sorted(CONF_FOLDER.glob("strategy/*.yaml"))}
        able = [name for name in files if OmegaConf.select(files[name], f"supports.{labels}")]
        raise LabelTypeError(
            f"strategy={strategy} cannot train on {stream}. Choose from: {', '.join(able)}."
        )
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
    if backbone and chosen["backbone"] == DEFAULT_BACKBONE and "backbone" not in groups:
        settled["backbone"] = backbone  # a protocol's file can set values, and not groups
    parent = OmegaConf.select(composed, "strategy.traits.tuned_as")
    if parent and chosen["dataset"] not in catalog.loader.get_group_options(f"tuned/{strategy}"):
        settled["tuned"] = f"{parent}/{chosen['dataset']}"
    return groups | settled, dropped
