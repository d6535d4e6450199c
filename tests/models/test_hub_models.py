import io
import json
import socket
from contextlib import redirect_stderr

import pytest
import timm
import torch
import transformers
from toys import results, shipped
from training.test_continuing import write_digits

from rcl.base.errors import UserError
from rcl.config.build import backbone_of
from rcl.models.backbones import BackboneSpec, timm_models, transformers_format
from rcl.models.saved import load_model

TINY = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
TINY |= {"intermediate_size": 16, "image_size": 16, "patch_size": 8}
STAGES = {"hidden_sizes": [8] * 4, "depths": [1] * 4}


def in_transformers(model, **settings):
    return BackboneSpec("transformers", model=str(model), pretrained=True, **settings)


def saved(folder, model_type="vit", **settings):
    config = transformers.AutoConfig.for_model(model_type, **settings or TINY)
    model = transformers.AutoModel.from_config(config).eval()
    with redirect_stderr(io.StringIO()):
        model.save_pretrained(folder)
    processing = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processing))
    return model


def test_dinov2_gives_timms_features_and_the_same_in_the_transformers_format():
    spec, maps = backbone_of(shipped("backbone=dinov2")).fitted(32), torch.randn(2, 3, 112, 112)
    theirs = timm.create_model(spec.model, pretrained=True, num_classes=0, img_size=112).eval()
    layers = theirs.get_intermediate_layers(maps, [5, 8, 11], return_prefix_tokens=True, norm=True)
    expected = [part for patches, token in layers for part in (token[:, 0], patches.mean(1))]
    expected[-2:] = expected[-1], theirs(maps)
    torch.testing.assert_close(
        spec.build(3, 32).eval().summaries(maps), expected, atol=1e-4, rtol=1e-4
    )

    other = backbone_of(shipped("backbone=transformers")).fitted(32)
    summaries = other.build(3, 32).eval().summaries(maps)
    own_call = transformers.AutoModel.from_pretrained(other.model)(maps).pooler_output
    torch.testing.assert_close(summaries[-1], own_call, atol=1e-4, rtol=1e-4)
    assert list(map(list, other.normalisation())) == list(map(list, spec.normalisation()))
    # The libraries resize the position embedding in different ways.
    assert torch.cosine_similarity(torch.cat(summaries), torch.cat(expected)).min() > 0.8


def test_a_hub_name_gives_timms_features():
    name, maps = "hf-hub:timm/resnet18.a1_in1k", torch.randn(2, 3, 32, 32)
    backbone = BackboneSpec("timm", model=name, pretrained=True).build(3, 32).eval()
    theirs = timm.create_model(name, pretrained=True, num_classes=0).eval()
    torch.testing.assert_close(backbone(maps)[0], theirs(maps))


@pytest.mark.parametrize(
    ("name", "side", "widths"),
    [
        ("test_resnet", 32, [48, 192, 96]),
        ("test_convnext", 32, [32, 48, 64]),
        ("test_efficientnet", 32, [32, 48, 256]),
        ("test_vit", 32, [64] * 6),
    ],
)
def test_a_familys_layers_end_with_its_pooled_feature(name, side, widths):
    backbone = BackboneSpec("timm", model=name).build(3, side).eval()
    maps = torch.randn(2, 3, side, side)
    summaries = backbone.summaries(maps)
    assert [part.shape for part in summaries] == [(2, width) for width in widths]
    assert summaries[-1].equal(backbone(maps)[0])


@pytest.mark.parametrize(
    ("model_type", "settings", "layers"),
    [
        ("vit", TINY, 6),
        ("clip", {"vision_config": TINY, "text_config": TINY | {"vocab_size": 9}}, 6),
        ("siglip_vision_model", TINY, 3),
        ("resnet", STAGES, 3),
        ("convnext", STAGES, 3),
    ],
)
def test_a_transformers_model_gives_its_own_calls_features(tmp_path, model_type, settings, layers):
    model, maps = saved(tmp_path, model_type, **settings), torch.randn(2, 3, 32, 32)
    spec = in_transformers(tmp_path).fitted(32)
    options = {"interpolate_pos_encoding": True} if settings is not STAGES else {}
    outputs = getattr(model, "vision_model", model)(maps, **options)
    own = outputs.last_hidden_state[:, 0] if model_type == "vit" else outputs.pooler_output
    backbone = spec.build(3, 32).eval()
    torch.testing.assert_close(backbone(maps)[0], own.flatten(1))
    assert (len(backbone.summaries(maps)), spec.normalisation()[0]) == (layers, [0.1, 0.2, 0.3])


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_a_hub_model_predicts_and_continues_without_the_hub(
    command, tmp_path, monkeypatch, library
):
    saved(tmp_path / "my model")
    model = "hf-hub:timm/resnet18.a1_in1k" if library == "timm" else tmp_path / "my model"
    backbone = (f"backbone={library}", f"backbone.model={model}", "backbone.input_size=16")
    old, new = write_digits(tmp_path / "old", [0, 1]), write_digits(tmp_path / "new", [2])
    first = ("strategy=bda", *backbone, "dataset.image_size=8", "out=first")
    assert command("dataset=folder", f"dataset.path={old}", *first).err == ""

    (tmp_path / "my model").rename(tmp_path / "gone")
    timm_models.blueprint_of.cache_clear()
    transformers_format.blueprint_of.cache_clear()
    monkeypatch.setattr(timm_models, "load_model_config_from_hf", None)
    monkeypatch.setattr(socket.socket, "connect", None)
    (run,) = tmp_path.glob("first/folder*")
    assert load_model(run / "model.pt").sha256() == results("first")[0]["weights_sha256"]
    assert command("dataset=folder", f"dataset.path={new}", f"continue_from={run}").err == ""
    (result,) = results()
    for file in tmp_path.rglob("model.pt"):
        assert str(tmp_path).encode() not in file.read_bytes()
    assert result["summary"]["class_il"] > 0.6
    assert result["cost"]["embedded_images"] <= 15  # the earlier test images are cached


def test_a_models_own_code_never_runs(tmp_path):
    saved(tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((tmp_path / "config.json").read_bytes())
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    config["_attn_implementation_internal"] = config["attn_implementation"] = "someone/kernel"
    (tmp_path / "config.json").write_text(json.dumps(config))
    spec = in_transformers(tmp_path).resolved()
    assert (spec.build(3, 16).features, "someone" in spec.blueprint) == (16, False)
    transformers_format.blueprint_of.cache_clear()
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "own"}))
    with pytest.raises(UserError, match="never runs a model's own code"):
        in_transformers(tmp_path).build(3, 16)
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_had_or_does_not_fit_gets_a_line(tmp_path, monkeypatch):
    def unreachable(*_):
        raise ConnectionError("no network")

    monkeypatch.setattr(timm_models, "load_model_config_from_hf", unreachable)
    with pytest.raises(UserError, match="hf-hub:someone/model: no network"):
        BackboneSpec("timm", model="hf-hub:someone/model").fitted(32)
    with pytest.raises(UserError, match=r"backbone\.model="):
        in_transformers(tmp_path / "absent").fitted(32)
    saved(tmp_path)
    with pytest.raises(UserError, match="Use 16 or 24"):
        in_transformers(tmp_path, input_size=20).fitted(32)
    deeper = json.loads((tmp_path / "config.json").read_bytes()) | {"num_hidden_layers": 5}
    (tmp_path / "config.json").write_text(json.dumps(deeper))
    transformers_format.blueprint_of.cache_clear()
    with pytest.raises(UserError, match="would stay random"):
        in_transformers(tmp_path).build(3, 16)


@pytest.mark.parametrize("model", ["pit_ti_224", "hrnet_w18_small"])
def test_a_stage_with_several_outputs_is_summarised_by_its_first(model):
    summaries = (
        BackboneSpec("timm", model=model).build(3, 64).eval().summaries(torch.rand(2, 3, 64, 64))
    )
    assert [each.dim() for each in summaries] == [2, 2, 2]
