"""Models in the transformers format, against the library's own processors and classifiers."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from rcl.base.errors import UserError
from rcl.models.backbones import BackboneSpec
from rcl.models.heads import HeadSpec
from rcl.models.network import Network

SIDE = 32
BLOCKS = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
TOKENS = BLOCKS | {"intermediate_size": 16, "image_size": SIDE, "patch_size": 8}
WITH_TEXT = {"vision_config": TOKENS, "text_config": BLOCKS | {"vocab_size": 9}}
STAGES = {"hidden_sizes": [8, 16, 24, 32], "depths": [1] * 4, "image_size": SIDE}
PYRAMID = STAGES | {"num_attention_heads": [1] * 4}
WINDOWS = {"embed_dim": 8, "depths": [1] * 4, "num_heads": [1] * 4}
MOBILE = {"hidden_sizes": [16] * 3, "neck_hidden_sizes": [8] * 7, "num_attention_heads": 2}
EFFICIENT = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
SAME_SIZE = {"do_resize": False, "do_center_crop": False}


def saved(folder, model_type, settings, kind=transformers.AutoModel, processor=None):
    """Its norms differ from new ones, so that it shows if one is left out."""
    torch.manual_seed(0)
    model = kind.from_config(transformers.AutoConfig.for_model(model_type, **settings)).eval()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() == 1:
                weight.add_(0.2 * torch.randn_like(weight))
    model.save_pretrained(folder)
    (processor or transformers.ViTImageProcessor()).save_pretrained(folder)
    return model


def spec_of(folder):
    return BackboneSpec("transformers", model=str(folder), pretrained=True).resolved()


def reopened(spec, side=SIDE):
    """As a saved model is: from its record and its weights alone."""
    backbone = BackboneSpec(**spec.shareable() | {"pretrained": False}).build(3, side)
    backbone.load_state_dict(spec.build(3, side).state_dict())
    return backbone.eval()


def images(side=SIDE):
    return torch.randn(2, 3, side, side)


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("beit", TOKENS),
        ("poolformer", STAGES),
        ("pvt", PYRAMID),
        slow("beit", TOKENS | {"use_mean_pooling": False}),
        slow("data2vec-vision", TOKENS),
        slow("ijepa", TOKENS),
        slow("segformer", PYRAMID),
        slow("swin", WINDOWS | {"window_size": 1, "image_size": SIDE}),
        slow("hiera", WINDOWS | {"image_size": [SIDE, SIDE]}),
        slow("cvt", {"embed_dim": [8, 16, 24], "depth": [1, 2, 3], "num_heads": [1] * 3}),
        slow("swiftformer", {"embed_dims": [8, 16, 24, 32], "depths": [1] * 4}),
    ],
)
def test_the_feature_is_what_the_models_own_classifier_reads(tmp_path, model_type, settings):
    model = saved(tmp_path, model_type, settings, transformers.AutoModelForImageClassification)
    maps, read = images(), []
    *_, head = (layer for layer in model.modules() if isinstance(layer, torch.nn.Linear))
    head.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0]))
    model(maps)
    backbone = reopened(spec_of(tmp_path))
    torch.testing.assert_close(backbone(maps)[0], read[0])
    torch.testing.assert_close(backbone.summaries(maps)[-1], read[0])


def test_a_beit_that_was_never_fine_tuned_gets_a_plain_norm(tmp_path):
    config = transformers.BeitConfig(**TOKENS)
    model, maps = transformers.BeitForMaskedImageModeling(config).eval(), images()
    model.save_pretrained(tmp_path)
    transformers.BeitImageProcessor().save_pretrained(tmp_path)
    patches = model.beit(maps).last_hidden_state[:, 1:].mean(1)
    expected = torch.nn.functional.layer_norm(patches, [16], eps=config.layer_norm_eps)
    torch.testing.assert_close(reopened(spec_of(tmp_path))(maps)[0], expected)


@pytest.mark.parametrize(
    ("model_type", "settings", "processor", "options"),
    [
        ("mobilevit", MOBILE | {"image_size": SIDE}, "MobileViT", {}),
        ("efficientnet", EFFICIENT | {"image_size": SIDE}, "EfficientNet", {}),
        ("vit", TOKENS, "EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("vit", TOKENS, "ViT", {"do_rescale": False, "image_mean": [120, 110, 100]}),
        ("vit", TOKENS, "ViT", {"do_normalize": False}),
    ],
)
def test_the_model_gets_what_its_processor_gives(
    tmp_path, model_type, settings, processor, options
):
    processor = getattr(transformers, f"{processor}ImageProcessor")(**SAME_SIZE, **options)
    saved(tmp_path, model_type, settings, processor=processor)
    spec, seen = spec_of(tmp_path), []
    mean, std = spec.normalisation()
    facts = {"class_names": "ab", "multi_label": False, "mean": mean, "std": std, "side": SIDE}
    net = Network(spec, HeadSpec("linear"), **facts)
    net.backbone.encoder.model.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    pixels = np.random.default_rng(0).integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)
    net.embed(torch.from_numpy(pixels)[None])
    expected = processor(Image.fromarray(pixels), return_tensors="pt").pixel_values
    torch.testing.assert_close(seen[0], expected, atol=1e-4, rtol=1e-4)


def test_a_processor_that_no_mean_and_deviation_describe_is_refused(tmp_path, monkeypatch):
    def brightened(self, images, **_):
        return {"pixel_values": torch.from_numpy(images / 255).permute(2, 0, 1)[None].sqrt()}

    saved(tmp_path, "vit", TOKENS)
    monkeypatch.setattr(transformers.ViTImageProcessor, "__call__", brightened)
    with pytest.raises(UserError, match="changes colours by more than a mean"):
        spec_of(tmp_path)


def test_a_masked_autoencoder_sees_every_patch_and_draws_nothing(tmp_path):
    model, maps = saved(tmp_path, "vit_mae", TOKENS), images()
    model.config.mask_ratio = 0.0
    backbone = reopened(spec_of(tmp_path))
    state, features = torch.get_rng_state(), backbone(maps)[0]
    assert torch.get_rng_state().equal(state)
    assert features.equal(backbone(maps)[0])
    torch.testing.assert_close(features, model(maps).last_hidden_state[:, 0])


def test_reading_a_model_leaves_the_runs_random_numbers_alone(tmp_path):
    saved(tmp_path, "vit", TOKENS)
    state = torch.get_rng_state()
    spec_of(tmp_path)
    assert torch.get_rng_state().equal(state)


def test_a_model_whose_passes_differ_is_refused(tmp_path, monkeypatch):
    saved(tmp_path, "vit", TOKENS | {"hidden_dropout_prob": 0.5})
    monkeypatch.setattr(torch.nn.Dropout, "train", lambda self, mode: self)
    with pytest.raises(UserError, match="two passes of one image differ"):
        spec_of(tmp_path)


def test_dinov3s_inner_layers_pass_its_norm(tmp_path):
    model, maps = saved(tmp_path, "dinov3_vit", TOKENS | {"num_register_tokens": 2}), images()
    outputs = model(maps, output_hidden_states=True)
    layers = [*map(model.norm, outputs.hidden_states[2:4]), outputs.last_hidden_state]
    expected = [part for tokens in layers for part in (tokens[:, 0], tokens[:, 3:].mean(1))]
    expected[-2:] = expected[-1], outputs.pooler_output
    torch.testing.assert_close(reopened(spec_of(tmp_path)).summaries(maps), expected)


def test_a_model_saved_in_half_precision_opens_in_fp32(tmp_path):
    saved(tmp_path, "clip", WITH_TEXT).half().save_pretrained(tmp_path)
    half = transformers.AutoModel.from_pretrained(tmp_path, dtype="float16")
    half.config.save_pretrained(tmp_path)  # now each of its parts names the precision too
    maps = images()
    expected = half.float().vision_model(maps).pooler_output
    torch.testing.assert_close(reopened(spec_of(tmp_path))(maps)[0], expected)


@pytest.mark.parametrize(
    ("model_type", "settings", "cause"),
    [
        ("siglip2", WITH_TEXT, "needs pixel_attention_mask and spatial_shapes"),
        slow("bert", BLOCKS | {"vocab_size": 9}, "does not take images"),
        slow("pixtral", TOKENS, "into one sequence"),
        slow("videomae", TOKENS, "Cannot read the features"),
    ],
)
def test_what_cannot_be_followed_is_refused_in_two_lines(tmp_path, model_type, settings, cause):
    saved(tmp_path, model_type, settings)
    with pytest.raises(UserError, match=cause) as refusal:
        spec_of(tmp_path)
    assert len(str(refusal.value).splitlines()) <= 2


def test_an_earlier_blueprint_is_read_as_it_was(tmp_path):
    model, maps = saved(tmp_path, "beit", TOKENS), images()
    spec = spec_of(tmp_path)
    earlier = {key: json.loads(spec.blueprint)[key] for key in ("config", "mean", "std")}
    features = reopened(replace(spec, blueprint=json.dumps(earlier)))(maps)[0]
    torch.testing.assert_close(features, model(maps).last_hidden_state[:, 0])


def test_the_shareable_record_holds_no_local_path(tmp_path, monkeypatch):
    folder = tmp_path / "private" / "encoder"
    sources = {"teacher": [str(folder / "t.pt")], "text_name_or_path": "private/text"}
    saved(folder, "vit", TOKENS | sources)
    monkeypatch.chdir(tmp_path)
    specs = [spec_of(folder), spec_of("private/encoder")]
    folder.rename(tmp_path / "gone")
    for spec in specs:
        assert spec.shareable()["model"] == "encoder"
        assert "private" not in json.dumps(spec.shareable())
    with_file = BackboneSpec("timm", model="test_resnet", weights="private/w.pth")
    assert with_file.shareable() == with_file.describe() | {"weights": "w.pth"}
    on_hub = BackboneSpec("transformers", model="someone/model", blueprint="{}")
    assert on_hub.shareable() == on_hub.describe()
