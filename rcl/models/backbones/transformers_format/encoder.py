"""Calls a model of the transformers library, and reads its features as its blueprint says."""

import inspect
import math
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPooling

from rcl.models.backbones.base import ForeignBackbone
from rcl.models.backbones.interpolation import deterministic_interpolation
from rcl.models.backbones.layers import Description, inner_blocks, map_summary, token_description
from rcl.models.backbones.transformers_format.configs import Blueprint, patch_size


class Encoder(nn.Module):
    def __init__(self, model: Any, blueprint: Blueprint) -> None:
        super().__init__()
        self.model = model
        self.patch = patch_size(blueprint)
        self.is_bgr = blueprint.get("bgr", False)
        self.is_classifier = blueprint.get("classifier", False)
        arguments = inspect.signature(model.forward).parameters
        self.resizes = "interpolate_pos_encoding" in arguments
        # A masked autoencoder sorts its patches by random noise, even if it hides none.
        self.sorts = "noise" in arguments and blueprint["config"].get("mask_ratio") == 0

    def forward(self, maps: Tensor, all_layers: bool = False) -> Any:
        options: dict[str, Any] = {"output_hidden_states": all_layers or self.is_classifier}
        if self.resizes:
            options["interpolate_pos_encoding"] = True
        if self.sorts:
            order = torch.arange(self.patches(maps), device=maps.device)
            options["noise"] = order.expand(maps.shape[0], -1)
        if self.is_bgr:
            maps = maps.flip(1)
        with deterministic_interpolation(maps.device):
            outputs = self.model(maps, return_dict=True, **options)
        if not self.is_classifier:
            return outputs
        return BaseModelOutputWithPooling(
            last_hidden_state=outputs.hidden_states[-1],
            pooler_output=outputs[0],
            hidden_states=outputs.hidden_states,
        )

    def patches(self, maps: Tensor) -> int:
        return math.prod(side // self.patch for side in maps.shape[2:])


class TransformersBackbone(ForeignBackbone):
    """Its last hidden state is the map to distil."""

    def __init__(self, model: Any, blueprint: Blueprint) -> None:
        super().__init__([Encoder(model, blueprint)], nn.Identity(), middle_depth=1, features=0)
        usual_norms = (name for name in ("layernorm", "post_layernorm") if hasattr(model, name))
        self.norm_name = blueprint.get("norm", next(usual_norms, None))
        self.is_last_normed = blueprint.get("last_normed", False)
        self.channel_axis = blueprint.get("channel_axis")

    @property
    def encoder(self) -> Any:
        return self.stages[0]

    def middle(self, maps: Tensor) -> Tensor:
        return self(maps)[1]

    def _features(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.encoder(maps)
        return self._pooled(outputs, maps), outputs.last_hidden_state

    def describe(self, maps: Tensor) -> Description:
        outputs = self.encoder(maps, all_layers=True)
        states, pooled = outputs.hidden_states[1:], self._pooled(outputs, maps)
        if states[-1].dim() == 4:
            axis = self.channel_axis or 1
            inner, last = (map_summary(state, axis) for state in states[-3:-1]), states[-1]
            is_plain_mean = last.shape[axis] == pooled.shape[1] and not self._has_last_norm()
            return Description([*inner, pooled], last.movedim(axis, 3) if is_plain_mean else None)
        if states[0].shape != states[-1].shape:  # a pyramid of tokens, as in Swin
            axis = self.channel_axis or -1
            return Description([*(map_summary(s, axis) for s in states[:-1][-3:-1]), pooled])
        layers = [self._normed(states[index]) for index in inner_blocks(len(states))]
        layers.append(states[-1] if self.is_last_normed else self._normed(states[-1]))
        prefix_tokens = self._prefix_tokens(states[-1], maps)
        head = getattr(self.encoder.model, "head", None)  # SigLIP's, which pools by attention
        description = token_description(layers, prefix_tokens, pooled, head or first_token)
        is_known = prefix_tokens or head or outputs.get("pooler_output") is None
        return description if is_known else Description(description.summaries)

    def _has_last_norm(self) -> bool:
        return any(isinstance(part, nn.LayerNorm) for part in self.encoder.model.children())

    def _normed(self, tokens: Tensor) -> Tensor:
        if self.norm_name is None:
            return tokens
        return self.encoder.model.get_submodule(self.norm_name)(tokens)

    def _pooled(self, outputs: Any, maps: Tensor) -> Tensor:
        last = outputs.last_hidden_state
        if outputs.get("pooler_output") is not None:
            return outputs.pooler_output.flatten(1)
        if last.dim() == 4:
            return map_summary(last)
        return last[:, 0] if self._prefix_tokens(last, maps) else last.mean(1)

    def _prefix_tokens(self, tokens: Tensor, maps: Tensor) -> int:
        return max(0, tokens.shape[1] - self.encoder.patches(maps))


def first_token(tokens: Tensor) -> Tensor:
    return tokens[:, 0]
