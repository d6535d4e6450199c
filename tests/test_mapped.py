from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import experiment, fingerprint, train

from rcl.data import mapped
from rcl.data.mapped import MappedImages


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
