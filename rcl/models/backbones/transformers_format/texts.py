"""A model's text encoder, which gives each text a direction among the pooled image features."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional as F

from rcl.models.backbones.transformers_format import blueprint_of, located, refusals_explained
from rcl.models.backbones.transformers_format.configs import config_of, model_class


@torch.no_grad()
def text_directions(name: str, texts: Sequence[str]) -> Tensor:
    """Their products with a unit feature are the model's own logits, but for a constant.

    Each text has a pass of its own, so its direction never depends on the others.
    """
    model, tokenizer = text_encoder(name)
    length = model.config.text_config.max_position_embeddings
    directions = []
    for text in texts:
        # SigLIP was trained on padded texts, and reads the last place.
        tokens = tokenizer(
            text.lower(),
            padding="max_length",
            max_length=length,
            truncation=True,
            return_tensors="pt",
        )
        directions.append(F.normalize(model.get_text_features(tokens["input_ids"]).pooler_output))
    scaled = model.logit_scale.exp() * torch.cat(directions)
    if projection := getattr(model, "visual_projection", None):  # CLIP's, which follows the pooling
        return scaled @ projection.weight / projection.weight.square().sum(0).mean().sqrt()
    return scaled


@lru_cache(maxsize=1)
def text_encoder(name: str) -> tuple[Any, Any]:
    blueprint = blueprint_of(name)
    config = config_of(blueprint)
    with refusals_explained(name), torch.random.fork_rng(devices=[]):
        kind, _ = model_class(config, blueprint)
        model = kind.from_pretrained(located(name), config=config, dtype="float32")
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            located(name), config=config, trust_remote_code=False
        )
    del model.vision_model
    return model.eval(), tokenizer
