import os
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import Crash, Listener, experiment, fingerprint, results, train

from rcl.base.errors import Interrupted
from rcl.cache import main as cache_command
from rcl.conformance.toys import single_label_stream
from rcl.data.images.mapped import pixel_digests
from rcl.features.cache import FeatureCache
from rcl.models.backbones import BackboneSpec
from rcl.training.embedding import attach_cache

STREAM = single_label_stream(((40, 20), (10, 6)))
IMAGES = 76 + 16


class Averages(torch.nn.Module):
    """It has no weights, so that every seed has the same backbone."""

    power = 1

    def forward(self, maps):
        return maps.mean(3).flatten(1) ** self.power


@pytest.fixture
def run(tmp_path):
    """Trains in a new folder, and returns that with the number of images that were embedded."""
    folders = (tmp_path / f"run{number}" for number in range(99))

    def run(strategy="bda", *watchers, seed=0, **changes):
        options = ["strategy.features=16"] * (strategy == "ranpac")
        trial = experiment(strategy, False, *options, stream=STREAM, seed=seed)
        trial = replace(trial, **{"cache_root": tmp_path / "cache"} | changes)
        folder = next(folders)
        return folder, train(trial, folder, *watchers)["cost"]["embedded_images"]

    return run


def database(tmp_path):
    (file,) = tmp_path.glob("cache/features/*/*.sqlite")
    return file


def test_each_image_is_embedded_once_for_all_tasks_seeds_and_methods(run):
    backbone, seen = BackboneSpec.custom(Averages), []

    def note(module, given):
        if isinstance(module, Averages) and len(given[0]) > 2:  # building tries one or two
            seen.append(len(given[0]))

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        counts = [
            run(strategy, seed=seed, backbone=backbone)[1]
            for seed, strategy in enumerate(["ncm", "bda", "ranpac"])
        ]
    assert (counts, seen) == ([IMAGES, 0, 0], [16] * 6)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_result_is_the_same_cold_warm_half_warm_and_without_a_cache(run, tmp_path, precision):
    hardware = replace(experiment().hardware, precision=precision)
    runs = [run(hardware=hardware), run(hardware=hardware)]
    with closing(sqlite3.connect(database(tmp_path))) as rows, rows:
        rows.execute("DELETE FROM features WHERE rowid % 4 = 0")
    runs += [run(hardware=hardware), run(hardware=hardware, cache_features=False)]
    assert [count for _, count in runs[:3]] == [IMAGES, 0, IMAGES // 4]
    assert runs[3][1] > IMAGES
    assert all(fingerprint(folder) == fingerprint(runs[0][0]) for folder, _ in runs)


def test_whatever_changes_the_features_has_another_cache(run, monkeypatch):
    run()
    assert run(seed=1)[1] == IMAGES  # other weights
    assert run(backbone=BackboneSpec("convnet", 8, input_size=12))[1] == IMAGES
    assert run(stream=replace(STREAM, mean=(0.4,)))[1] == IMAGES
    assert run(hardware=replace(experiment().hardware, precision="bf16"))[1] == IMAGES
    retouched = STREAM.train.images.clone()
    retouched[5, 0, 0] += 1
    assert run(stream=replace(STREAM, train=replace(STREAM.train, images=retouched)))[1] == 1
    run(backbone=BackboneSpec.custom(Averages))
    monkeypatch.setattr(Averages, "power", 2)
    assert run(backbone=BackboneSpec.custom(Averages))[1] == IMAGES


def test_a_backbone_that_is_changed_or_hooked_is_not_answered_from_the_cache(tmp_path):
    learner, images = experiment("ncm").learner(), STREAM.train.images
    attach_cache(learner, tmp_path, Listener())
    net = learner.net
    before = net.embed(images)
    with net.backbone.pool.register_forward_hook(lambda _, __, out: 2 * out):
        torch.testing.assert_close(net.embed(images), 2 * before)
    with torch.no_grad():
        net.backbone.stages[2][1].weight.mul_(3)
    torch.testing.assert_close(net.embed(images), 3 * before)


def test_a_trained_backbone_has_no_cache_and_a_frozen_one_scores_from_it(run):
    assert run("finetune")[1] == 0
    assert run("finetune", backbone=BackboneSpec("convnet", 8, frozen=True))[1] == 16


class Stop(Listener):
    def __init__(self, action):
        super().__init__()
        self.action = action

    def embedded(self, images, total):
        if images == 32:
            self.action()


def crash():
    raise Crash


def test_a_crash_or_a_signal_keeps_what_was_embedded(run):
    with pytest.raises(Crash):
        run("bda", Stop(crash))
    with pytest.raises(Interrupted):
        run("bda", Stop(lambda: os.kill(os.getpid(), signal.SIGTERM)))
    assert run()[1] == IMAGES - 32 - 48


def flip_a_bit(file):
    with closing(sqlite3.connect(file)) as rows:
        (row,) = rows.execute("SELECT row FROM features").fetchone()
    content = bytearray(file.read_bytes())
    content[content.index(row) + 9] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        lambda file: file.write_bytes(b"not a database" * 999),
        lambda file: file.write_bytes(file.read_bytes()[:9000]),
    ],
    ids=["a bit", "overwritten", "cut short"],
)
def test_a_damaged_cache_is_told_of_and_mended(run, tmp_path, damage):
    (clean, _), listener = run(), Listener()
    damage(database(tmp_path))
    folder, count = run("bda", listener)
    assert sum("is damaged" in line for line in listener.lines) == 1
    assert (fingerprint(folder), count > 0, run()[1]) == (fingerprint(clean), True, 0)


def test_a_cache_that_cannot_be_written_costs_only_time(run, tmp_path):
    (tmp_path / "file").touch()
    listener = Listener()
    folder, _ = run("bda", listener, cache_root=tmp_path / "file")
    assert sum("Cannot write the feature cache" in line for line in listener.lines) == 1
    assert fingerprint(folder) == fingerprint(run()[0])


def test_a_full_disk_keeps_the_rows_before_it(tmp_path):
    lines, first = [], {b"a" * 16: b"1" * 1000}
    cache, limits = FeatureCache(tmp_path, lines.append), resource.getrlimit(resource.RLIMIT_FSIZE)
    cache.write(first)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        cache.write({b"b" * 16: b"2" * 99_000})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ["Cannot write the feature cache" in line for line in lines] == [True]
    assert cache.read([b"a" * 16, b"b" * 16]) == first


def test_a_job_passes_over_what_another_has_claimed_and_comes_back(tmp_path):
    learner, images = experiment("ncm").learner(), STREAM.train.images
    attach_cache(learner, tmp_path, Listener())
    features, first = learner.net.frozen_features, min(pixel_digests(images))
    work = features.fill([images])
    next(work)
    with FeatureCache(features.cache.folder, print).claimed([first], 0):
        for _ in range(5):
            next(work)
        assert 0 < features.embedded_images <= 76 - 16
    assert (list(work)[-1], features.embedded_images) == ((76, 76), 76)


@pytest.mark.slow
def test_parallel_jobs_share_the_work(tmp_path):
    jobs = ["strategy=ncm,bda", "backbone=convnet", "jobs_per_device=2", "report=false"]
    places = [f"out={tmp_path}", f"cache_root={tmp_path / 'cache'}"]
    subprocess.run([sys.executable, "-m", "rcl.run", "-m", *jobs, *places], check=True)
    first, second = results(tmp_path)
    images = sum(task["train"] for task in first["stream"]["tasks"])
    images += len(np.load(next(tmp_path.glob("*/predictions.npz")))["ids"])
    assert first["cost"]["embedded_images"] + second["cost"]["embedded_images"] == images


def test_the_command_lists_and_clears_only_what_rcl_cached(run, tmp_path, capsys):
    root = tmp_path / "cache"
    run()
    for file in ("photos-8x1-abc/pixels.u8", "thesis/chapter.tex", "features/mine/notes.txt"):
        (root / file).parent.mkdir()
        (root / file).write_text("x")
    name, place = database(tmp_path).parent.name, ["--cache-root", str(root)]
    assert cache_command(place) == 0
    out = capsys.readouterr().out
    assert (name in out, "photos-8x1-abc" in out, "Found 2 caches" in out) == (True, True, True)
    assert cache_command([*place, "--clear", "thesis"]) == 2
    assert cache_command([*place, "--clear", "features"]) == 0
    assert (root / "photos-8x1-abc").exists()
    assert cache_command([*place, "--clear"]) == 0
    left = {file.relative_to(root) for file in root.rglob("*") if file.is_file()}
    assert left == {Path("thesis/chapter.tex"), Path("features/mine/notes.txt")}


def test_a_damaged_cache_is_closed_before_it_is_deleted(tmp_path, monkeypatch):
    cache, opened, connect = FeatureCache(tmp_path, lambda _: None), [], sqlite3.connect
    cache.file.write_bytes(b"no database" * 100)
    monkeypatch.setattr(
        sqlite3, "connect", lambda *a, **k: opened.append(connect(*a, **k)) or opened[-1]
    )
    assert cache.read([b"digest"]) == {}
    assert not cache.file.exists()
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        opened[0].cursor()
