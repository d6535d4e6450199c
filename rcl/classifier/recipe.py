"""What a user may choose of a model's features, and the backbone that a name stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rcl.base.config_dirs import CONF_FOLDER
from rcl.base.errors import UserError
from rcl.base.files import file_digest
from rcl.base.rules import check_range
from rcl.data.images.settings import Decoding

DEFAULT = {"image_size": 224, "contrast": {}, "weights": None}
DEFAULT_BACKBONE = "dinov2"
RANDOM_BACKBONE = "convnet"  # for trials without a download

Recipe = dict[str, Any]  # DEFAULT's keys, and the backbone's name and settings


@dataclass(frozen=True, kw_only=True)
class Choices:
    """None keeps the model's."""

    backbone: str | None = None
    weights: str | Path | None = None
    image_size: int | None = None
    window: Sequence[float] | None = None
    percentiles: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.image_size is not None:
            check_range("The image size", self.image_size, at_least=8, at_most=1024)

    def recipe(self, present: Recipe | None) -> Recipe:
        recipe: Recipe = dict(present or DEFAULT)
        if self.backbone or not present:
            name = self.backbone or DEFAULT_BACKBONE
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
        return recipe | {"image_size": int(self.image_size or recipe["image_size"])}


def backbone_named(name: str) -> dict[str, Any]:
    """A pretrained one of `conf/backbone`, a timm model, or one in the transformers format."""
    shipped = {f.stem: yaml.safe_load(f.read_bytes()) for f in CONF_FOLDER.glob("backbone/*.yaml")}
    if "model" in shipped.get(name, {}) or name == RANDOM_BACKBONE:
        settings = shipped[name]
        settings = shipped["timm"] | settings if "defaults" in settings else settings
    elif "/" in name and not name.startswith("hf-hub:"):
        settings = shipped["transformers"] | {"model": name}
    else:
        settings = shipped["timm"] | {"model": name}
    return {key: value for key, value in settings.items() if key not in ("defaults", "allowed")}


def name_in(recipe: Recipe) -> str:
    backbone = recipe["backbone"]
    return f"{backbone.get('model') or backbone['architecture']} at {recipe['image_size']} px"
