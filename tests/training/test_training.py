import json
import math
from dataclasses import dataclass, replace
from functools import partial

import lightning
import numpy as np
import pytest
import torch
from toys import REPLAYING, STRATEGIES, experiment, learner_in_task, slow_but, train

from rcl.base.errors import DivergedError, UserError
from rcl.base.settings import HardwareSettings
from rcl.models.backbones import BackboneSpec
from rcl.models.saved import load_model
from rcl.strategies.base import Strategy
from rcl.training.device.hardware import choose_hardware, computes_bf16

CHANGES = [
    {"seed": 1},
    {"epochs": 2},
    {"lr": 0.01},
    {"batch_size": 5},
    {"optimizer": "adam"},
    {"optimizer": "adam", "weight_decay": 0.1},
    {"optimizer": "adamw", "weight_decay": 0.1},
    {"momentum": 0.9},
    {"weight_decay": 0.1},
    {"schedule": "cosine"},
    {"schedule": "linear"},
    {"augmentation": "none"},
    {"augmentation": "flip"},
]


@pytest.mark.parametrize("strategy", slow_but(STRATEGIES, "er", "blp", "gem"))
def test_every_training_setting_changes_every_strategys_weights(strategy):
    def weights(change):
        run = experiment(strategy, **{"epochs": 1} | change)
        learner = learner_in_task(run, 0 if strategy == "joint" else 1)
        for rows in learner.batches:
            learner.training_step(rows)
        # CLS-ER's network is an average that few steps may never update.
        return getattr(learner.strategy, "working", learner.net).sha256()

    changes = CHANGES + [{"replay_batch_size": 2}] * (strategy in {*REPLAYING} - {"icarl", "gem"})
    assert len({weights(change) for change in [{}, {}, *changes]}) == 1 + len(changes)


@pytest.mark.parametrize(
    ("reference", "settings"),
    [
        (partial(torch.optim.SGD, momentum=0.9), {"momentum": 0.9}),
        (torch.optim.Adam, {"optimizer": "adam"}),
        (torch.optim.AdamW, {"optimizer": "adamw"}),
    ],
)
def test_updates_equal_torchs_plain_optimisers_in_any_gradient_layout(reference, settings):
    learner = learner_in_task(experiment("finetune", weight_decay=0.1, **settings), 0)
    twins = [parameter.detach().clone() for parameter in learner.trained]
    optimizer = reference(twins, lr=0.05, weight_decay=0.1, foreach=False)
    for _ in range(3):
        for twin in twins:
            twin.grad = torch.randn(twin.shape)
        learner.apply_gradient([twin.grad.clone() for twin in twins])
        optimizer.step()
    torch.testing.assert_close(learner.trained, twins)


def test_the_schedule_restarts_with_each_task():
    learner = learner_in_task(experiment("er", schedule="cosine", lr=0.1), 2)
    rates = []
    for rows in learner.batches:
        learner.training_step(rows)
        rates.append(learner.optimizer.param_groups[0]["lr"].item())
    assert rates == pytest.approx([0.1, 0.05 + 0.05 / 2**0.5, 0.05, 0.05 - 0.05 / 2**0.5])


def test_a_run_ignores_global_seeds_and_slurm_and_restores_torchs_switches(tmp_path, monkeypatch):
    run = experiment("derpp")
    first = train(run, tmp_path / "a")
    for name in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS", "SLURM_NTASKS"):
        monkeypatch.setenv(name, "4")
    lightning.seed_everything(7, verbose=False)
    run.hardware.deterministic = True
    assert train(run, tmp_path / "b")["weights_sha256"] == first["weights_sha256"]
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("strategy", ["pbr", "icarl"])
def test_the_saved_model_gives_the_stored_predictions(tmp_path, strategy):
    run = experiment(strategy)
    result = train(run, tmp_path)
    net, stored = load_model(tmp_path / "model.pt"), np.load(tmp_path / "predictions.npz")
    assert net.sha256() == result["weights_sha256"]
    assert net.score(run.stream.scored["default"].images).numpy() == pytest.approx(
        stored["logits"], abs=1e-5
    )


@pytest.mark.parametrize("strategy", ["pbr", "pnn"])
def test_kept_features_are_each_tasks_own_and_leave_training_alone(tmp_path, strategy):
    run = experiment(strategy, keep_features=True)
    result = train(run, tmp_path)
    assert train(experiment(strategy), tmp_path / "b")["weights_sha256"] == result["weights_sha256"]
    kept = [np.load(tmp_path / f"features_task{task}.npz") for task in (1, 2, 3)]
    assert [part["features"].shape for part in kept] == [(17, 32), (11, 32), (7, 32)]
    buffer, last = torch.load(tmp_path / "strategy.pt")["buffer"], kept[-1]
    assert set(last["ids"][last["stored"]]) == set(buffer["ids"][buffer["tasks"] == 2].tolist())
    if strategy == "pbr":
        features = load_model(tmp_path / "model.pt").embed(run.stream.train.images[-7:])
        assert features.numpy() == pytest.approx(last["features"], abs=1e-5)
        assert kept[0]["stored"].sum() == 10


def test_pixels_are_normalised_once():
    net, seen = experiment().learner().net, []
    net.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    net(torch.tensor([0, 255], dtype=torch.uint8).repeat(2, 8, 4)[..., None])
    assert seen[0][0, 0, 0, :2].tolist() == [-2, 2]


def test_resnet18_has_the_usual_size_and_distils_after_its_third_stage():
    backbone = BackboneSpec("resnet18", 64).build(channels=3)
    head_parameters = 512 * 10 + 10
    assert sum(p.numel() for p in backbone.parameters()) + head_parameters == 11_173_962
    features, middle = backbone(torch.zeros(2, 3, 32, 32))
    assert (features.shape, middle.shape) == ((2, 512), (2, 256, 8, 8))


@dataclass
class Diverging(Strategy):
    def losses(self, batch):
        losses, outputs = super().losses(batch)
        return losses | {"wild": outputs.logits.mean() * (math.nan if self.task else 0)}, outputs


def test_a_non_finite_loss_names_its_task_and_the_term_that_began_it(tmp_path):
    with pytest.raises(DivergedError, match="'wild' is not finite in task 2"):
        train(replace(experiment("finetune"), strategy=Diverging()), tmp_path)
    assert json.loads((tmp_path / "failure.json").read_text())["error"] == "DivergedError"
    assert not (tmp_path / "result.json").exists()
    saved = torch.load(tmp_path / "checkpoint.pt")["weights"]
    assert all(tensor.isfinite().all() for tensor in saved.values())


@dataclass
class LateModule(Strategy):
    def end_task(self, data):
        self.extra = torch.nn.Linear(1, 1)


def test_state_that_a_resume_would_lose_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"LateModule\.extra holds a Linear"):
        train(replace(experiment("finetune"), strategy=LateModule()), tmp_path)


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [({"avx2": True}, "fp32"), ({"avx512_f": True}, "fp32"), ({"avx512_bf16": True}, "bf16")],
)
def test_auto_takes_bf16_only_with_its_instructions(monkeypatch, capabilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert choose_hardware(HardwareSettings()).precision == precision


@pytest.mark.parametrize(("capability", "native"), [((7, 5), False), ((8, 0), True)])
def test_cuda_is_taken_when_present_with_bf16_from_ampere_on(monkeypatch, capability, native):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    device = choose_hardware(HardwareSettings()).device
    assert (str(device), computes_bf16(device)) == ("cuda:0", native)
    with pytest.raises(UserError, match="finds 2 CUDA GPUs"):
        choose_hardware(HardwareSettings(device="cuda:2"))
