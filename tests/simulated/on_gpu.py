"""The CUDA path on a simulated GPU, which `make test-all` runs."""

import gc
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import simulated_cuda as simulator
import torch
from digit_files import write_digit
from kept import TINY, assert_same, rows_of, table
from torch.nn.attention import SDPBackend, sdpa_kernel
from toys import EXAMPLES, ROOT, SHORT, experiment, train

from benchmarks import gpu_calls, gpu_check
from benchmarks.gpu import strategies
from rcl import Classifier
from rcl.base.errors import UserError
from rcl.config.build import experiment_on
from rcl.config.loading import load_config
from rcl.conformance.toys import single_label_stream
from rcl.conformance.trial import final_state
from rcl.data.images import mapped
from rcl.data.images.mapped import MappedImages
from rcl.prediction.predictor import Predictor
from rcl.training.device import held_out
from rcl.training.device.cuda_capture import capture_on_cuda

CHECKS = gpu_check.portable_checks("cuda")
LEFT_OUT = ("timm: resnet", "timm: densenet")  # a large network takes minutes here

FATAL = """
import simulated_cuda
from rcl.strategies.base import Strategy

def broken(name):
    raise RuntimeError("CUDA error: device-side assert triggered")

class Fatal(Strategy):
    def start_task(self, data):
        simulated_cuda.state.fault = broken
"""


@pytest.mark.parametrize("name", [name for name in CHECKS if not name.startswith(LEFT_OUT)])
def test_the_gpu_check_passes(name):
    assert isinstance(CHECKS[name](), dict)  # it raises where it finds a fault


@pytest.mark.parametrize("case", list(strategies.shipped()), ids="-".join)
def test_a_killed_and_resumed_run_ends_as_on_the_cpu(case, monkeypatch):
    monkeypatch.setattr(simulator.state, "own_generator", False)
    # Under vmap, cuDNN's BatchNorm is another formula, whose last bit differs.
    monkeypatch.setattr(torch.backends.cudnn, "enabled", case[0] not in ("oewc", "gss"))
    on_gpu, on_cpu = (strategies.toy(*case, device, graph=False) for device in ("cuda", "cpu"))
    for run in (on_gpu, on_cpu):
        run.hardware.precision = "fp32"
        run.settings = replace(run.settings, epochs=1, checkpoint_seconds=0)
    with sdpa_kernel(SDPBackend.MATH):  # the one attention kernel that both devices have
        assert final_state(on_gpu, [7]) == final_state(on_cpu)


@pytest.mark.parametrize(
    ("name", "most"), [("er", 310), ("er with Muon", 450), ("blp", 700), ("cls_er", 550)]
)
def test_a_step_makes_few_calls_and_never_waits(name, most):
    calls, waits = gpu_calls.step(simulator, name)
    assert (200 < calls <= most, waits) == (True, {})


def test_a_mapped_step_waits_only_for_the_copy_that_cannot_be_pinned_here():
    ((place, count),) = gpu_calls.mapped_step(simulator).waits.items()
    assert (place.startswith("data/images/mapped.py"), count) == (True, 1)


def test_herding_waits_once_however_many_exemplars_it_chooses():
    assert sum(gpu_calls.herding(simulator, 50).waits.values()) == 1


@pytest.mark.parametrize(("share", "uploads"), [(0.1, 1), (0, 3)])
def test_test_images_are_uploaded_once_where_they_fit(tmp_path, monkeypatch, share, uploads):
    monkeypatch.setattr(held_out, "KEPT_SHARE_OF_GPU", share)
    simulator.waits.clear()
    train(experiment("finetune", epochs=1), tmp_path)
    places = ("training/device/held_out.py", "training/evaluation.py")
    copies = [n for at, n in simulator.waits.items() if at.startswith(places) and "device" in at]
    assert sum(copies) == uploads


def test_loading_a_task_holds_only_a_piece_of_it_on_the_host(monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(50, 4, 4, 1), dtype=np.uint8)
    sizes, gather = [], MappedImages._gather_into
    monkeypatch.setattr(mapped, "PIECE_BYTES", 7 * 16)
    monkeypatch.setattr(
        MappedImages, "_gather_into", lambda x, to: sizes.append(len(x)) or gather(x, to)
    )
    loaded = MappedImages((pixels,), np.arange(50)[::-1]).to(torch.device("cuda", 0))
    assert (loaded.is_cuda, sizes) == (True, [7] * 7 + [1])
    assert np.array_equal(loaded.cpu().numpy(), pixels[::-1])


@pytest.mark.parametrize(("used", "graphed"), [(0.4, True), (0.6, False)])
def test_a_graph_is_left_out_where_memory_is_short(tmp_path, monkeypatch, used, graphed):
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda *_: simulator.state.free * used)
    run = experiment("er")
    run.hardware.graph = True
    environment = train(run, tmp_path)["environment"]
    assert (environment["graph"], environment["tf32"]) == (graphed, False)


def test_a_v100_is_refused_with_the_wheel_that_runs_on_it(command, monkeypatch):
    monkeypatch.setattr(simulator.state, "capability", (7, 0))
    status, _, err = command(*SHORT)
    assert (status, err.endswith("/whl/cu126\n"), Path("outputs").exists()) == (2, True, False)


def test_a_model_that_does_not_fit_the_gpu_is_not_called_damaged(tmp_path, monkeypatch):
    def full(name):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    train(experiment("finetune", epochs=1), tmp_path)
    monkeypatch.setattr(simulator.state, "fault", full)
    with pytest.raises(UserError, match=r"^Out of memory\. The model does not fit on cuda:0"):
        Predictor(tmp_path)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_fatal_error_costs_only_its_own_job(tmp_path, jobs):
    (tmp_path / "strategy").mkdir()
    (tmp_path / "sitecustomize.py").write_text("import simulated_cuda")  # for workers too
    (tmp_path / "fatal.py").write_text(FATAL)
    (tmp_path / "strategy/fatal.yaml").write_text(
        "_target_: fatal.Fatal\nsupports: {single_label: [none]}"
    )
    paths = os.pathsep.join(map(str, [tmp_path, Path(simulator.__file__).parent, ROOT]))
    sweep = ["-m", "strategy=fatal,finetune", "seed=0,1", f"jobs_per_device={jobs}", *SHORT]
    sweep.append("verbose=true")  # so that each job names its device
    line = [sys.executable, "-m", "rcl.run", *sweep, "--config-dir", tmp_path]
    environment = os.environ | {"PYTHONPATH": paths}
    ended = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "2 done, 2 failed" in ended.stdout, ended.stderr
    assert ended.stdout.count("Device cuda:0") == 2  # the other two fail in their trial steps


def test_no_earlier_graph_is_collected_during_a_capture():
    collecting = []
    capture_on_cuda(lambda: collecting.append(gc.isenabled()))
    assert (set(collecting), gc.isenabled()) == ({False}, True)


@pytest.mark.parametrize(
    "overrides",
    [
        "strategy=balanced_stage augmentation=rand_augment",
        "strategy=growing augmentation=resized_crop",
        "strategy=feature_replay metrics=top2 reuse_first_task=true",
        "strategy=task_lora backbone.model=test_vit backbone.pretrained=false optimizer=muon",
    ],
    ids=lambda overrides: overrides.split()[0],
)
def test_stages_additions_and_own_parts_run_as_graphs(tmp_path, overrides):
    small = ["epochs=3", "batch_size=4", "buffer.size=8", "graph=true", "precision=fp32"]
    config = load_config(*overrides.split(), *small, config_dir=EXAMPLES)
    result = train(experiment_on(single_label_stream(((9, 8), (6, 6))), config), tmp_path / "run")
    assert (result["environment"]["device"], result["warnings"]) == ("cuda:0", [])
    assert result["cost"]["graph_steps"] > 0


@pytest.mark.parametrize("model_type", ["dinov2", "vit_mae"])
def test_a_resized_position_embedding_trains_deterministically(tmp_path, model_type):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(model_type, **sizes, image_size=24, patch_size=4)
    config.save_pretrained(tmp_path / "model")
    transformers.ViTImageProcessor().save_pretrained(tmp_path / "model")
    backbone = ["backbone=transformers", f"backbone.model={tmp_path / 'model'}"]
    backbone += ["backbone.pretrained=false", "backbone.input_size=8"]
    small = ["epochs=3", "batch_size=4", "buffer.size=8", "graph=true", "precision=fp32"]
    config = load_config("strategy=er", "deterministic=true", *backbone, *small)
    result = train(experiment_on(single_label_stream(((9, 8), (6, 6))), config), tmp_path / "run")
    assert (result["environment"]["device"], result["warnings"]) == ("cuda:0", [])
    if model_type == "dinov2":  # the masked autoencoder's steps run eagerly
        assert result["cost"]["graph_steps"] > 0


def test_a_kept_model_embeds_on_the_gpu_and_equals_the_cpus(rcl):
    labels = table("a.csv", rows_of(2, 4))
    for device in ("cuda", "cpu"):
        rcl("learn", device, labels, *TINY, "--device", device)
    assert_same("cuda", "cpu", tolerance=0.02)
    file = write_digit("pool", rows_of(2, start=40)[0])
    assert rcl.answers("cuda", file, "--device", "cuda")[0]["prediction"] == "two"
    assert "1 image to label" in rcl(
        "review", "cuda", "pool", "--out", "review", "--device", "cuda"
    )
    assert Classifier.load("cuda", device="cuda").predict([file]).tolist() == ["two"]
