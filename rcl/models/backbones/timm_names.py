"""What a timm name stands for: a registered architecture, or a model on the Hugging Face hub."""

import inspect
from functools import cache
from typing import Any

import timm
from timm.models import load_model_config_from_hf

from rcl.base.errors import UserError, first_line, guess

HUB_PREFIX = "hf-hub:"
CONFIG_KEYS = ("mean", "std", "input_size", "fixed_input_size")

Blueprint = dict[str, Any]  # the architecture, its arguments, and CONFIG_KEYS


def default_config(name: str) -> Any:
    """timm's facts about a registered model, such as its normalisation."""
    architecture = name.partition(".")[0]
    if not timm.is_model(architecture):
        from_hub = f"For a timm model on the hub, give {HUB_PREFIX}{name}. " * ("/" in name)
        raise UserError(
            f"backbone.model={name} is not a timm model. {guess(architecture, timm.list_models())}"
            f"{from_hub}timm.list_models(pretrained=True) lists the names."
        )
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        tags = ", ".join(timm.list_pretrained(f"{architecture}.*")) or architecture
        raise UserError(
            f"backbone.model={name} has an unknown tag. Choose from: {tags}."
        ) from error


@cache
def blueprint_of(name: str) -> Blueprint:
    if name.startswith(HUB_PREFIX):
        config, architecture, arguments = hub_config(name)
    else:
        config, architecture, arguments = vars(default_config(name)), name, {}
    config = vars(timm.models.PretrainedCfg()) | config
    facts = {key: config[key] for key in CONFIG_KEYS}
    return {"architecture": architecture, "arguments": arguments, **facts}


def hub_config(name: str) -> Any:
    try:
        return load_model_config_from_hf(name.removeprefix(HUB_PREFIX))
    except KeyError as error:
        raise UserError(
            f"backbone.model={name} is not in timm's format. For the transformers format, use "
            f"backbone=transformers backbone.model={name.removeprefix(HUB_PREFIX)}."
        ) from error
    except Exception as error:  # the hub's client and its HTTP library each have their own
        raise UserError(
            f"Cannot get backbone.model={name}: {first_line(error)[:200]}.\n"
            "Check the name and the network. A gated model needs `hf auth login` first."
        ) from error


def without_sources(blueprint: Blueprint) -> tuple[str, dict[str, Any]]:
    """A blueprint may be a stranger's, so it names no file or address to load."""
    default_config(blueprint["architecture"])
    loading = inspect.signature(timm.create_model).parameters
    arguments = {key: value for key, value in blueprint["arguments"].items() if key not in loading}
    return blueprint["architecture"], arguments
