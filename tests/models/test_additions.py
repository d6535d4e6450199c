import copy
from functools import cache

import pytest
import torch
from torch.nn import functional as F

from rcl.base.errors import UserError
from rcl.models.adapters import Adapter, LoRA
from rcl.models.backbones import BackboneSpec
from rcl.models.growth import ClassScales, ExtraBackbone
from rcl.models.heads import HeadSpec
from rcl.models.network import Network
from rcl.models.prompts import Prefixes, Prompts
from rcl.models.teacher import frozen_copy

SIDES = {"test_vit": 32, "eva02_tiny_patch14_224": 28, "pvt_v2_b0": 32, "maxvit_pico_rw_256": 32}
SIDES |= {"convnet": 8, "cait_xxs24_224": 32}


@cache
def built(model):
    spec = BackboneSpec("convnet", 8) if model == "convnet" else BackboneSpec("timm", model=model)
    colours = {"mean": (0.5,) * 3, "std": (0.5,) * 3, "side": SIDES[model]}
    return Network(spec, HeadSpec(), class_names="abc", multi_label=False, **colours).eval()


def network(model="test_vit"):
    side = SIDES[model]
    return copy.deepcopy(built(model)), torch.randint(256, (3, side, side, 3))


def stirred(module):
    for weight in module.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return module


def vit_of(net):
    return net.backbone.stages[0].model


def test_lora_is_a_change_of_the_chosen_rows_of_each_weight():
    (net, images), (merged, _) = network(), network()
    updates = iter(stirred(net.add(LoRA, rank=2, on=["q", "v", "fc1"], scale=0.5)).updates)
    for block in vit_of(merged).blocks:
        query, _, value = block.attn.qkv.weight.data.chunk(3)
        for weight, update in zip([query, value, block.mlp.fc1.weight.data], updates, strict=False):
            weight += 0.5 * update.up.weight.data @ update.down.weight.data
    torch.testing.assert_close(net.score(images), merged.score(images), atol=1e-4, rtol=1e-4)


def test_an_adapter_runs_beside_the_mlp():
    net, tokens = network()[0], torch.randn(2, 5, 64)
    mlp = vit_of(net).blocks[-1].mlp
    plain = mlp(tokens)
    (own,) = stirred(net.add(Adapter, width=3, blocks=[-1], scale=0.2)).bottlenecks
    torch.testing.assert_close(mlp(tokens), plain + 0.2 * own.up(own.down(tokens).relu()))


@pytest.mark.parametrize("deep", [True, False])
def test_prompts_are_further_tokens(deep):
    (net, _), (plain, _), tokens = network(), network(), torch.randn(2, 5, 64)
    prompts = [
        p.weight for p in stirred(net.add(Prompts, length=3, blocks=[0, 1], deep=deep)).prompts
    ]
    first, second = vit_of(plain).blocks[:2]
    expected = first(torch.cat([tokens, prompts[0].expand(2, -1, -1)], 1))
    if deep:
        expected = torch.cat([expected[:, :5], prompts[1].expand(2, -1, -1)], 1)
    torch.testing.assert_close(vit_of(net).blocks[:2](tokens), second(expected)[:, :5])


def test_a_prefix_is_further_keys_and_values_which_may_be_each_images_own():
    (net, _), (plain, _), tokens = network(), network(), torch.randn(2, 5, 64)
    (prefix,) = net.add(Prefixes, length=3, blocks=[0]).prompts
    prefix.given, attention = torch.randn(2, 2, 3, 64), vit_of(plain).blocks[0].attn
    queries, keys, values = attention.qkv(tokens).chunk(3, dim=2)
    keys, values = (torch.cat([prefix.given[:, i], x], 1) for i, x in enumerate([keys, values]))
    heads = zip(
        *(x.chunk(attention.num_heads, dim=2) for x in (queries, keys, values)), strict=True
    )
    mixed = [(q @ k.mT * attention.scale).softmax(2) @ v for q, k, v in heads]
    expected = attention.proj(torch.cat(mixed, 2))
    torch.testing.assert_close(vit_of(net).blocks[0].attn(tokens), expected)


@pytest.mark.parametrize("kind", [LoRA, Adapter, Prefixes])
@pytest.mark.parametrize("model", list(SIDES)[:4])
def test_each_family_takes_it_and_every_block_learns(model, kind):
    net, images = network(model)
    before, addition = net.score(images), net.add(kind)
    if kind is not Prefixes:
        torch.testing.assert_close(net.score(images), before)
    loss = net(images).logits.square().sum() + 0 * sum(map(torch.sum, addition.parameters()))
    zeros_first = [w for name, w in addition.named_parameters() if "down" not in name]
    assert all(part.any() for part in torch.autograd.grad(loss, zeros_first))


def test_prompts_leave_the_class_token_of_a_class_attention_block():
    net, _ = network("cait_xxs24_224")
    net.add(Prompts, blocks=[-1])
    block = vit_of(net).blocks_token_only[-1]
    assert block(torch.randn(2, 4, 192), torch.randn(2, 1, 192)).shape == (2, 1, 192)


@pytest.mark.parametrize("kind", [LoRA, Adapter, Prompts, Prefixes, ExtraBackbone, ClassScales])
def test_a_teacher_grows_with_the_weights_and_a_copy_stands_alone(kind):
    net, images = network()
    teacher = frozen_copy(net)
    stirred(net.add(kind))
    stirred(net.head)
    twin, expected = frozen_copy(net), net.score(images)
    teacher.load_state_dict(net.state_dict())
    stirred(net.additions)
    assert not net.score(images).allclose(expected)
    for other in (teacher, twin):
        torch.testing.assert_close(other.score(images), expected)
        assert not any(weight.requires_grad for weight in other.parameters())


def test_a_further_backbone_adds_features_and_at_first_changes_no_logit():
    net, images = network("convnet")
    before = net(images)
    net.add(ExtraBackbone)
    torch.testing.assert_close(net(images).features, before.features.repeat(1, 2))
    torch.testing.assert_close(net(images).logits, before.logits)
    net.add(ExtraBackbone, copy_weights=False)
    assert F.cosine_similarity(net(images).features[:, 64:], before.features).max() < 0.999


@pytest.mark.parametrize(
    ("model", "kind", "settings", "message"),
    [
        ("convnet", LoRA, {}, "needs a transformer"),
        ("test_vit", LoRA, {"blocks": [6]}, "from 0 to 5"),
        ("test_vit", LoRA, {"on": ["fc3"]}, "mlp.fc1"),
        ("test_vit", LoRA, {"rank": torch.tensor(2)}, "plain data"),
        ("test_vit", torch.nn.Linear, {}, "subclass of Addition"),
        ("maxvit_pico_rw_256", LoRA, {"on": ["v"]}, "qkv"),
        ("eva02_tiny_patch14_224", Prompts, {}, "Use Prefixes"),
        ("cait_xxs24_224", Prefixes, {}, "Use LoRA"),
    ],
)
def test_what_cannot_take_effect_is_refused(model, kind, settings, message):
    with pytest.raises(UserError, match=message):
        network(model)[0].add(kind, **settings)
