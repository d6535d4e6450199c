from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from toys import Listener, experiment, shipped, train

from rcl.base.errors import UserError
from rcl.conformance.toys import single_label_stream
from rcl.models.backbones import BackboneSpec
from rcl.models.saved import load_model


def spec(model, **settings):
    return BackboneSpec("timm", model=model, **settings)


def test_densenet_is_distilled_after_layer_12_of_its_third_block(monkeypatch):
    model, entering = timm.create_model("densenet121", num_classes=0).eval(), []
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: model)
    backbone, maps = spec("densenet121").build(3, 32).eval(), torch.randn(2, 3, 64, 64)
    features, middle = backbone(maps)
    thirteenth = model.features.denseblock3.denselayer13
    thirteenth.register_forward_pre_hook(lambda _, given: entering.append(torch.cat(given[0], 1)))
    assert torch.allclose(features, model(maps), atol=1e-5)
    assert middle.shape == (2, 256 + 12 * 32, 4, 4)
    assert torch.allclose(middle, entering[0], atol=1e-5)


def test_the_hubs_weights_and_a_local_file_give_timms_features(tmp_path):
    name, maps = "resnet18.a1_in1k", torch.randn(2, 3, 32, 32)
    model, file = timm.create_model(name, pretrained=True).eval(), tmp_path / "w.safetensors"
    save_file(model.state_dict(), file)
    expected = model.forward_head(model.forward_features(maps), pre_logits=True)
    for source in ({"pretrained": True}, {"weights": str(file)}):
        assert torch.allclose(
            spec(name, **source).build(3, 32).eval()(maps)[0], expected, atol=1e-5
        )
    with pytest.raises(UserError, match=r"Cannot load backbone\.weights=.* into test_resnet"):
        spec("test_resnet", weights=str(file)).build(3, 32)


def test_weights_that_cannot_be_had_are_an_error_and_never_random(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no network")

    with pytest.raises(UserError, match=r"backbone\.weights"):
        spec("test_resnet", weights=str(tmp_path / "absent.pth")).build(3, 32)
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)
    with pytest.raises(UserError, match=r"(?s)no network.*backbone\.weights=FILE"):
        spec("test_resnet", pretrained=True).build(3, 32)


@pytest.mark.parametrize("name", ["resnet81", "resnet18.b9", "someone/model"])
def test_only_timms_own_names_are_taken(name):
    with pytest.raises(UserError, match=f"backbone.model={name}"):
        spec(name)


def test_a_size_that_a_model_cannot_take_names_the_key():
    with pytest.raises(UserError, match=r"(?s)8 px.*backbone\.input_size=160"):
        spec("test_vit").build(3, 8)


@pytest.mark.parametrize(("model", "frozen"), [("test_vit", False), ("test_resnet", True)])
def test_any_model_trains_on_grey_images_and_is_saved_whole(tmp_path, model, frozen):
    trial = experiment("rclp", epochs=1)
    larger = [
        replace(part, images=part.images.repeat(1, 4, 4, 1))
        for part in (trial.stream.train, trial.stream.scored["default"])
    ]
    trial.stream = replace(trial.stream, train=larger[0], scored={"default": larger[1]})
    trial.backbone = spec(model, frozen=frozen)
    before = trial.learner().net.backbone.state_dict()
    result = train(trial, tmp_path)
    net = load_model(tmp_path / "model.pt")
    assert net.sha256() == result["weights_sha256"]
    assert all(before[name].equal(x) for name, x in net.backbone.state_dict().items()) == frozen


def test_a_protocol_chooses_the_backbone_unless_the_command_does():
    quick = ("dataset=cifar10_mosaic", "protocol=quick")
    assert shipped(*quick)["backbone"]["model"] == "resnet18.a1_in1k"
    assert shipped(quick[0])["backbone"]["width"] == 64
    assert shipped(*quick, "backbone=convnet")["backbone"]["architecture"] == "convnet"


def test_weights_for_one_size_only_are_not_blamed(tmp_path):
    name, file = "levit_128s", tmp_path / "w.safetensors"
    save_file(timm.create_model(name).state_dict(), file)
    with pytest.raises(UserError, match=r"(?s)cannot take images of 64 px.*input_size=224"):
        spec(name, weights=str(file)).build(3, 64)


def test_a_transformer_sees_every_pixel_and_its_model_keeps_that_size(tmp_path):
    trial, listener = (
        experiment("finetune", epochs=1, stream=single_label_stream(side=40)),
        Listener(),
    )
    trial.backbone = spec("test_vit")
    train(trial, tmp_path, listener)
    assert any("sees the images at 32 px" in line for line in listener.lines)
    pixels = torch.rand(1, 40, 40, 1, requires_grad=True)
    (slope,) = torch.autograd.grad(load_model(tmp_path / "model.pt")(pixels).logits.sum(), pixels)
    assert slope.count_nonzero() == 40 * 40


def test_input_size_resizes_as_pillow_does_and_must_fit_the_patches():
    trial = experiment("finetune")
    trial.backbone = BackboneSpec("convnet", 8, input_size=20)
    image = trial.stream.train.images[0]
    expected = Image.fromarray(image[..., 0].float().numpy()).resize((20, 20), Image.BICUBIC)
    seen = 255 * (0.25 * trial.learner().net.normalised(image[None])[0, 0] + 0.5)
    assert seen.numpy() == pytest.approx(np.asarray(expected), abs=1e-2)
    with pytest.raises(UserError, match="Use 32 or 48"):
        spec("test_vit", input_size=40).fitted(8)
