"""The plain data from which any backbone is built."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import Any

import torch
from torch import nn

from rcl.base.errors import UserError
from rcl.base.parts import Part
from rcl.base.rules import check_choice, check_range
from rcl.base.settings import LIBRARIES, check_input_size
from rcl.models.backbones.base import USUAL_SIDE, custom_backbone
from rcl.models.backbones.base import Backbone as Backbone
from rcl.models.backbones.small import ARCHITECTURES as ARCHITECTURES
from rcl.record.sharing import LOCAL_PATH

# Narrower channels-last networks corrupt torch's heap on AVX2 processors.
MIN_WIDTH = 8
TEXT_MODEL_TYPES = ("clip", "siglip", "siglip2")  # of the transformers library
OWN_KEYS = ("frozen", "input_size", "mean", "std")


@dataclass(frozen=True)
class BackboneSpec:
    """A backbone as plain data, which a saved model can hold and a run builds under its seed."""

    architecture: str  # one of ARCHITECTURES or LIBRARIES, or custom
    width: int | None = None
    model: str | None = None  # the library's name for it
    pretrained: bool = False
    weights: str | None = None  # a file of pretrained weights, instead of the hub's
    frozen: bool = False
    part: Part | None = None  # that builds a custom one
    input_size: int | None = None  # the side that it sees. None: the images' own
    min_input_size: int | None = None  # without an input_size, smaller images are enlarged to it
    blueprint: str | None = None  # a hub model's config as JSON, so that it opens without the hub

    def __post_init__(self) -> None:
        check_input_size(self.input_size)
        if self.min_input_size is not None:
            check_range("backbone.min_input_size", self.min_input_size, at_least=4, at_most=2048)
        if self.part:
            return
        check_choice("backbone.architecture", self.architecture, [*ARCHITECTURES, *LIBRARIES])
        if self.architecture in ARCHITECTURES:
            check_range("backbone.width", self.width, at_least=MIN_WIDTH)
        elif not self.is_on_hub:
            self.normalisation()  # which refuses an unknown model

    @classmethod
    def custom(cls, make: Callable[..., nn.Module], /, **settings: Any) -> "BackboneSpec":
        """`make` gets the settings, and `channels` and `side` if it names them."""
        part = make if isinstance(make, Part) else Part.of(make, **settings)
        frozen, size = bool(part.settings.get("frozen")), part.settings.get("input_size")
        return cls("custom", frozen=frozen, part=part, input_size=size)

    @property
    def is_pretrained(self) -> bool:
        settings = self.part.settings if self.part else vars(self)
        loads = bool(settings.get("pretrained") or settings.get("weights"))
        return loads and self.architecture not in ARCHITECTURES

    @property
    def is_on_hub(self) -> bool:
        """Whether the name alone does not say how to build it."""
        return self.architecture == "transformers" or str(self.model).startswith("hf-hub:")

    @property
    def has_text_encoder(self) -> bool:
        if self.architecture != "transformers":
            return False
        return self._blueprint()["config"]["model_type"] in TEXT_MODEL_TYPES

    def resolved(self) -> "BackboneSpec":
        """With all that is needed to build it again without the hub."""
        return replace(self, blueprint=json.dumps(self._blueprint())) if self.is_on_hub else self

    def _library(self) -> Any:
        """Each is imported only for its own models, as that takes seconds."""
        if self.architecture == "timm":
            from rcl.models.backbones import timm_models

            return timm_models
        from rcl.models.backbones import transformers_format

        return transformers_format

    def _blueprint(self) -> dict[str, Any]:
        if self.blueprint:
            return json.loads(self.blueprint)
        return self._library().blueprint_of(str(self.model))

    def describe(self) -> dict[str, Any]:
        if self.part:
            return self.part.describe()
        return {key: value for key, value in vars(self).items() if key != "part"}

    def shareable(self) -> dict[str, Any]:
        """As `describe`, for a file that others may get: of a local path, only its last name."""
        if self.part:  # it is built again from its settings, so they must stay whole
            return self.describe()
        shared = {"weights": self.weights and PureWindowsPath(self.weights).name}
        if self.blueprint:
            blueprint = without_paths(self._blueprint())
            shared["blueprint"] = json.dumps(blueprint)
            shared["model"] = blueprint.get("folder") or without_paths(self.model)
        return self.describe() | shared

    def normalisation(self) -> tuple[Sequence[float], Sequence[float]] | None:
        """The mean and deviation that the model expects. Grey images fill all its channels."""
        if self.part:
            mean, std = self.part.settings.get("mean"), self.part.settings.get("std")
            if (mean or std) and len(mean or []) != len(std or []):
                raise UserError("backbone.mean and backbone.std each need a number per channel.")
            return (mean, std) if mean and std else None
        if self.architecture not in LIBRARIES:
            return None
        blueprint = self._blueprint()
        return blueprint["mean"], blueprint["std"]

    def fitted(self, side: int) -> "BackboneSpec":
        """With a size of whole patches, as a transformer would ignore the pixels beyond them."""
        if self.architecture not in LIBRARIES:
            return self
        patch = self._library().patch_size(self._blueprint())
        size = self.input_size or max(side, self.min_input_size or 0)
        if size % patch == 0:
            return self if size == side else replace(self, input_size=size)
        smaller = max(1, size // patch) * patch
        if self.input_size:
            raise UserError(
                f"backbone.input_size={size} is no multiple of the {patch} px of a patch of "
                f"{self.model}. Use {smaller} or {smaller + patch}."
            )
        return replace(self, input_size=smaller)

    def build(self, channels: int, side: int | None = None) -> Backbone:
        """`side` is the images' size, for the models that are made for one size."""
        side = self.input_size or side
        if self.part:
            backbone = custom_backbone(without_own_keys(self.part), channels, side or USUAL_SIDE)
        elif self.architecture in LIBRARIES:
            backbone = self._library().library_backbone(
                str(self.model),
                blueprint=self._blueprint(),
                pretrained=self.pretrained,
                file=self.weights,
                side=side,
            )
        else:
            backbone = ARCHITECTURES[self.architecture](channels, self.width or 0)
        if not self.part:
            backbone.to(memory_format=torch.channels_last)
        return backbone.freeze() if self.frozen else backbone


def without_own_keys(part: Part) -> Part:
    """A custom backbone gets the keys that rcl itself acts on only if it names them."""
    settings = {k: v for k, v in part.settings.items() if k not in OWN_KEYS or part.names(k)}
    return replace(part, settings=settings)


def without_paths(value: Any) -> Any:
    """A model's config may name the files that it was trained from."""
    if isinstance(value, dict):
        kept = [key for key in value if not key.endswith("name_or_path")]
        return {key: without_paths(value[key]) for key in kept}
    if isinstance(value, list):
        return [without_paths(part) for part in value]
    if isinstance(value, str) and LOCAL_PATH.match(value):
        return PureWindowsPath(value).name  # which splits at both kinds of slash
    return value
