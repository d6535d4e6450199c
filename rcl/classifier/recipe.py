"""What a user may choose of a model's features, and the backbone that a name stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rcl.base.config_dirs import CONF_FOLDER
from rcl.base.errors import UserError
from rcl.base.files import file_digest
from rcl.base.rules import check_choice, check_range
from rcl.data.images.settings import Decoding

DEFAULT = {"image_size": 224, "contrast": {}, "weights": None, "precision": "fp32"}
DEFAULT_BACKBONE, TEXT_BACKBONE = "dinov2", "siglip"
RANDOM_BACKBONE = "convnet"  # for trials without a download
PRECISIONS = ("fp32", "int8")

Recipe = dict[str, Any]  # DEFAULT's keys, and the backbone's name and settings


@dataclass(frozen=True, kw_only=True)
class Choices:
    """None keeps the model's."""

    backbone: str | None = None
    weights: str | Path | None = None
    image_size: int | None = None
    window: Sequence[float] | None = None
    percentiles: Sequence[float] | None = None
    precision: str | None = None
    needs_texts: bool = False  # a new model then takes a backbone with a text encoder

    def __post_init__(self) -> None:
        if self.image_size is not None:
            check_range("The image size", self.image_size, at_least=8, at_most=1024)
        if self.precision is not None:
            check_choice("precision", self.precision, PRECISIONS)

    def recipe(self, present: Recipe | None) -> Recipe:
        recipe: Recipe = dict(present or DEFAULT)
        if self.backbone or not present:
            name = self.backbone or (TEXT_BACKBONE if self.needs_texts else DEFAULT_BACKBONE)
            if name != recipe.get("name"):
                recipe |= {"name": name, "backbone": backbone_named(name), "weights": None}
        if self.weights:
            file = Path(self.weights).expanduser().absolute()
            if recipe["backbone"]["architecture"] != "timm":
                raise UserError("Only a timm model takes a file of weights. Name one as backbone.")
            known = recipe["weights"] or {}
            is_in_ledger = known.get("file") == str(file) and not file.exists()
            if not is_in_ledger and (digest := file_digest(file)) != known.get("digest"):
                recipe["weights"] = {"file": str(file), "digest": digest}
        if contrast := Decoding(window=self.window, percentiles=self.percentiles).contrast:
            recipe["contrast"] = contrast
        recipe["precision"] = self.precision or recipe["precision"]
        return recipe | {"image_size": int(self.image_size or recipe["image_size"])}


def backbone_named(name: str) -> dict[str, Any]:
    """A pretrained one of `conf/backbone`, a timm model, or one in the transformers format."""
    shipped = {f.stem: yaml.safe_load(f.read_bytes()) for f in CONF_FOLDER.glob("backbone/*.yaml")}
    if "model" in shipped.get(name, {}) or name == RANDOM_BACKBONE:
        settings = shipped[name]
        if "defaults" in settings:
            settings = shipped[settings["defaults"][0]] | settings
    elif "/" in name and not name.startswith("hf-hub:"):
        settings = shipped["transformers"] | {"model": name}
    else:
        settings = shipped["timm"] | {"model": name}
    return {key: value for key, value in settings.items() if key not in ("defaults", "allowed")}


def name_in(recipe: Recipe) -> str:
    backbone = recipe["backbone"]
    name = f"{backbone.get('model') or backbone['architecture']} at {recipe['image_size']} px"
    return f"{name} in int8" if recipe["precision"] == "int8" else name
