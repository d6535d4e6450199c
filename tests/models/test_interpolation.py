import json
from functools import partial

import pytest
import torch
import transformers
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from rcl.models.backbones import BackboneSpec, interpolation, timm_models
from rcl.models.backbones.interpolation import MatrixInterpolation
from rcl.models.backbones.transformers_format import encoder


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.add(func.__name__)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize(
    "options",
    [
        {"size": (3, 11)},
        {"size": 4, "antialias": True},
        {"size": 4, "antialias": True, "mode": "bilinear"},
        {"size": (9, 4), "align_corners": True},
        {"scale_factor": (0.61, 1.7)},
    ],
)
def test_the_matrices_give_torchs_result_and_gradient(options):
    maps = torch.randn(2, 3, 7, 6, requires_grad=True)
    resized = partial(F.interpolate, maps, **{"mode": "bicubic"} | options)
    with MatrixInterpolation():
        ours = resized()
    slope = torch.randn_like(ours)
    torch.testing.assert_close(ours, resized())
    torch.testing.assert_close(*(torch.autograd.grad(x, maps, slope) for x in (ours, resized())))


def dinov2():
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Dinov2Config(**sizes, image_size=56, patch_size=8)
    blueprint = {"config": json.loads(config.to_json_string())}
    return encoder.TransformersBackbone(transformers.Dinov2Model(config), blueprint)


def resizing_timm_model():
    return BackboneSpec("timm", model="test_vit").build(3, 64)


@pytest.mark.parametrize("make", [dinov2, resizing_timm_model])
def test_a_deterministic_step_on_a_gpu_has_no_bicubic_backward_pass(make, monkeypatch):
    backbone, maps = make(), torch.randn(2, 3, 32, 32)

    def step():
        features = backbone(maps)[0]
        with Operators() as operators:
            slopes = torch.autograd.grad(
                features[:, 0].sum(), list(backbone.parameters()), materialize_grads=True
            )
        return (features, slopes), any("bicubic" in name for name in operators.names)

    expected, is_bicubic = step()
    assert is_bicubic

    def as_on_a_gpu(device):
        return interpolation.deterministic_interpolation(torch.device("cuda"))

    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    for module in (encoder, timm_models):
        monkeypatch.setattr(module, "deterministic_interpolation", as_on_a_gpu)
    results, is_bicubic = step()
    assert not is_bicubic
    torch.testing.assert_close(results, expected, atol=1e-4, rtol=1e-4)
