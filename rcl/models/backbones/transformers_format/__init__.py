"""A vision model in the format of the transformers library, built by that library's own code.

Its blueprint holds its config, and what was found out when it was first read: how its processor
treats pixels, and where its features are. A stored model is thus always read in the same way.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from rcl.base.errors import UserError, is_out_of_memory
from rcl.base.wording import some
from rcl.models.backbones.base import Backbone, brief, measured

try:
    import transformers
except ImportError as error:
    raise UserError(
        "backbone=transformers needs the transformers extra. Run: pip install transformers"
    ) from error

from rcl.models.backbones.transformers_format.configs import (
    Blueprint,
    check_built_in,
    config_of,
    errors_only,
    model_class,
    own_side,
    unmasked,
    vision_part,
    without_sources,
)
from rcl.models.backbones.transformers_format.configs import patch_size as patch_size
from rcl.models.backbones.transformers_format.encoder import TransformersBackbone
from rcl.models.backbones.transformers_format.pixels import pixel_facts
from rcl.models.backbones.transformers_format.trial import check_takes_images, feature_facts


@cache
def blueprint_of(name: str) -> Blueprint:
    source = located(name)
    with refusals_explained(name):
        settings = transformers.PretrainedConfig.get_config_dict(source)[0]
        processing = transformers.ImageProcessingMixin.get_image_processor_dict(source)[0]
        model_type = settings.get("model_type")
        if model_type == "timm_wrapper" or "pretrained_cfg" in settings:
            raise UserError(
                f"backbone.model={name} is in timm's format. "
                f"Use backbone=timm backbone.model=hf-hub:{name}."
            )
        check_built_in(model_type, name)
        blueprint: Blueprint = {"config": unmasked(without_sources(settings))}
        check_takes_images(name, blueprint)
        blueprint |= pixel_facts(name, source, processing, config_of(blueprint))
        blueprint |= feature_facts(name, blueprint)
    if Path(source).is_dir():
        blueprint["folder"] = Path(source).resolve().name
    return blueprint


def located(name: str) -> str:
    return str(Path(name).expanduser()) if name.startswith("~") else name


def library_backbone(
    name: str, *, blueprint: Blueprint, pretrained: bool, file: str | None, side: int | None
) -> Backbone:
    if file:
        raise UserError(
            "backbone=transformers takes no weights file. Give its folder as the model."
        )
    config = config_of(blueprint)
    with refusals_explained(name):
        kind, options = model_class(config, blueprint)
        if pretrained:
            options |= {"dtype": "float32", "ignore_mismatched_sizes": True}
            whole, report = kind.from_pretrained(
                located(name), config=config, output_loading_info=True, **options
            )
            model = vision_part(whole)
            check_loaded(name, whole, report)
        else:
            model = vision_part(kind(config, **options))
    backbone, usual = TransformersBackbone(model, blueprint), own_side(config)
    return measured(backbone, name, len(blueprint["mean"]), side or usual, usual)


def check_loaded(name: str, model: Any, report: dict[str, Any]) -> None:
    absent = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    lacking = [key for key in model.state_dict() if key in absent and not may_lack(model, key)]
    if lacking:
        raise UserError(
            f"The weights of backbone.model={name} lack {some(lacking, 3)}, which would stay "
            "random. Choose another model."
        )


def may_lack(model: Any, key: str) -> bool:
    """The pooling's norm is first trained with a classifier, and does not start at random."""
    if model.base_model is model:
        is_pooling = key.startswith("pooler.")
    else:
        is_pooling = not key.startswith(f"{model.base_model_prefix}.")
    return is_pooling and "Norm" in type(model.get_submodule(key.rpartition(".")[0])).__name__


@contextmanager
def refusals_explained(name: str) -> Iterator[None]:
    """Without the library's reports on the head that it leaves out, or a bar beside rcl's."""
    logging = transformers.logging
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        with errors_only(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Initializing zero-element tensors")
            yield
    except Exception as error:  # the hub, the file formats and the models each have their own
        if isinstance(error, UserError) or is_out_of_memory(error):
            raise
        raise UserError(
            f"Cannot get backbone.model={name}: {brief(error)}.\nGive the hub's name or the "
            "folder of a vision model with its preprocessor_config.json. A gated model needs "
            "`hf auth login` first."
        ) from error
    finally:
        if had_bars:
            logging.enable_progress_bar()
