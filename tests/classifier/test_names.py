"""Names and descriptions, on tiny random models in the formats of SigLIP and CLIP."""

import shutil
from pathlib import Path

import pytest
import torch
import transformers
from kept import TINY, fit_of, rows_of, table
from models.test_transformers_format import BLOCKS, TOKENS, saved, spec_of
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.nn import functional as F

from rcl import Classifier
from rcl.features.frozen import FrozenFeatures
from rcl.models.backbones.transformers_format import texts
from rcl.models.heads import HeadSpec
from rcl.models.network import Network
from rcl.prediction.predictor import Predictor

WORDS = ["pad", "a", "photo", "of", ".", "two", "four", "seven", "nine", "loop"]


def with_text_encoder(folder, model_type="siglip"):
    text = BLOCKS | {"vocab_size": len(WORDS), "max_position_embeddings": 8, "eos_token_id": 2}
    model = saved(folder, model_type, {"vision_config": TOKENS, "text_config": text})
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "pad"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad")
    tokenizer.save_pretrained(folder)
    return model, tokenizer


@pytest.fixture
def siglip(rcl):
    with_text_encoder("siglip")
    return "--backbone", Path("siglip").absolute(), "--image-size", 32


@pytest.mark.parametrize("model_type", ["siglip", "clip"])
def test_the_directions_rank_texts_as_the_librarys_own_model_does(tmp_path, model_type):
    model, tokenizer = with_text_encoder(tmp_path, model_type)
    prompts, maps = ["two", "a four", "seven of nine", "loop"], torch.randn(3, 3, 32, 32)
    tokens = tokenizer(prompts, padding="max_length", max_length=8, return_tensors="pt")
    with torch.no_grad():
        expected = model(tokens["input_ids"], maps).logits_per_image
        pooled = spec_of(tmp_path).build(3, 32).eval().summaries(maps)[-1]
    found = F.normalize(pooled) @ texts.text_directions(str(tmp_path), prompts).T
    centred = (F.normalize(each - each.mean(1, keepdim=True)) for each in (found, expected))
    torch.testing.assert_close(*centred, atol=1e-3, rtol=0)


def test_the_librarys_own_hooks_leave_the_feature_cache_in_use(tmp_path):
    with_text_encoder(tmp_path)
    colours = {"mean": [0.5] * 3, "std": [0.5] * 3, "side": 32}
    net = Network(
        spec_of(tmp_path),
        HeadSpec(layers="several"),
        class_names=["a"],
        multi_label=False,
        **colours,
    )
    images = torch.zeros(1, 32, 32, 3, dtype=torch.uint8)
    assert FrozenFeatures(net, (32, 32, 3), None, print).serves(images)


def test_a_model_of_names_takes_images_descriptions_and_new_names(rcl, siglip):
    told = rcl("learn", "m", "--names", "two, four,seven", *siglip)
    assert "Known by their names alone: four, seven, two." in told
    labels, named = table("a.csv", rows_of(2, 4)), fit_of("m").weight
    assert len(rcl.answers("m", "images")) == 60
    rcl("learn", "m", "--describe", "seven=a loop")
    assert not fit_of("m").weight.equal(named)
    rcl("learn", "m", "--describe", "seven=")
    assert fit_of("m").weight.equal(named)
    assert "Known by their names alone: seven." in rcl("learn", "m", labels)
    assert fit_of("m").held_out.balanced_accuracy(multi_label=False).value > 0.8
    rcl("rename", "m", "seven", "nine")
    assert (fit_of("m").class_names, fit_of("m").sizes) == (["four", "nine", "two"], [30, 0, 30])
    rcl("review", "m", "--out", "page")

    shutil.rmtree("siglip")
    texts.text_encoder.cache_clear()
    assert "nine" in rcl.answers("m", "images")[0]
    assert "needs the text encoder" in rcl.refusal("learn", "m", "--names", "six")
    assert "do not count yet" in rcl("learn", "m", table("b.csv", rows_of(5)))
    rcl("forget", "m", "--class", "nine")
    assert fit_of("m").class_names == ["five", "four", "two"]


def test_the_estimator_takes_names(rcl, siglip):
    classifier = Classifier(str(siglip[1]), 32).name_classes(["two", "four"], {"nine": "a loop"})
    table("a.csv", rows_of(2, count=3))
    assert classifier.classes_.tolist() == ["four", "nine", "two"]
    assert classifier.predict_proba([*Path("images").iterdir()]).sum() == pytest.approx(3)


@pytest.mark.slow
def test_a_run_reads_the_names_and_saves_a_model_without_the_text_encoder(rcl, siglip, monkeypatch):
    read, directions = [], texts.text_directions
    monkeypatch.setattr(texts, "text_directions", lambda m, t: read.extend(t) or directions(m, t))
    data = (
        "dataset=table",
        f"dataset.path={table('a.csv', rows_of(2, 4))}",
        "dataset.image_size=32",
    )
    backbone = ("backbone=siglip", f"backbone.model={siglip[1]}", "backbone.input_size=32")
    rcl("run", *data, *backbone, "strategy.names=false", "out=without")
    assert read == []
    assert "no class" in rcl.refusal("run", *data, *backbone, "strategy.descriptions={six:a loop}")
    rcl("run", *data, *backbone, "strategy.descriptions={two:a loop}", "out=with")
    assert sorted(read) == ["a photo of a four.", "a photo of a loop."]
    shutil.rmtree("siglip")
    run = next(Path("with").glob("table-*"))
    assert not any("text" in name for name in Predictor(run).net.state_dict())
    rcl("export", run, "m.onnx")


def test_names_without_a_text_encoder_are_refused(rcl):
    assert "text encoder" in rcl.refusal("learn", "m", "--names", "a,b", *TINY)
    assert "text encoder" in rcl.refusal(
        "run", "strategy=bda", "backbone=convnet", "strategy.names=true"
    )
