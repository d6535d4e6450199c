from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import experiment, fingerprint, learner_in_task, train

from rcl.data.images import mapped
from rcl.data.images.mapped import MappedImages


def on_disk(examples):
    backwards = examples.images.numpy()[::-1].copy()
    return replace(examples, images=MappedImages((backwards,), np.arange(len(examples))[::-1]))


@given(st.lists(st.integers(0, 11), max_size=20), st.integers(1, 7))
def test_mapped_images_read_as_the_tensor_does(rows, size):
    pixels, rows = torch.arange(12, dtype=torch.uint8).view(-1, 1, 1, 1), torch.tensor(rows).long()
    images = MappedImages.cat(MappedImages((pixels.numpy(),), np.arange(7)), pixels[7:])
    assert images[rows].equal(pixels[rows])
    parts = zip(images.select(rows).split(size), pixels[rows].split(size), strict=True)
    assert all(ours.equal(theirs) for ours, theirs in parts)


@pytest.mark.parametrize(
    "case",
    [
        ("rclp", True),
        ("icarl", False),
        ("oewc", False),
        ("pbr", False),
        ("pnn", False),
        ("der", False, "buffer.once=true"),
    ],
)
def test_a_run_on_mapped_images_is_the_same_run_and_reads_them_in_batches(
    case, tmp_path, monkeypatch
):
    trial = experiment(*case, epochs=1, batch_size=2, size=6)
    held = train(trial, tmp_path / "held")
    stream, gather, sizes = trial.stream, MappedImages._gather, []
    scored = {domain: on_disk(part) for domain, part in stream.scored.items()}
    trial.stream = replace(stream, train=on_disk(stream.train), scored=scored)
    assert trial.stream.hash == stream.hash
    monkeypatch.setattr(mapped, "MOST_LOADED_BYTES", 0)
    monkeypatch.setattr(MappedImages, "_gather", lambda x: sizes.append(len(x)) or gather(x))
    assert train(trial, tmp_path / "mapped")["matrices"] == held["matrices"]
    assert fingerprint(tmp_path / "mapped") == fingerprint(tmp_path / "held")
    assert 0 < max(sizes) <= 8


def mapped_learner(monkeypatch):
    trial = experiment("finetune", augmentation="none")
    pixels = trial.stream.shown(trial.stream.tasks[:1]).images
    trial.stream = replace(trial.stream, train=on_disk(trial.stream.train))
    monkeypatch.setattr(mapped, "MOST_LOADED_BYTES", 0)
    return learner_in_task(trial, 0), pixels


def test_each_batch_is_gathered_once_and_before_its_step(monkeypatch):
    (learner, _), gather, sizes = mapped_learner(monkeypatch), MappedImages._gather, []
    monkeypatch.setattr(MappedImages, "_gather", lambda x: sizes.append(len(x)) or gather(x))
    for step, rows in enumerate(learner.batches, start=1):
        mapped.reader().submit(int).result()
        assert len(sizes) == min(step + 1, 10)
        learner.training_step(rows)
    assert sizes == [4, 4, 4, 4, 1] * 2


def test_rows_of_a_callers_own_get_their_own_images(monkeypatch):
    (learner, pixels), seen = mapped_learner(monkeypatch), []
    learner.strategy.after_step = lambda batch, _: seen.append(batch.images)
    rows = next(iter(learner.batches)).flip(0)
    learner.training_step(rows)
    assert seen[0].equal(pixels[rows])
