import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from omegaconf import OmegaConf
from toys import ROOT, STRATEGIES, shipped, slow_but

from rcl.config.arguments import rewrite
from rcl.config.catalog import Catalog
from rcl.config.loading import load_config
from rcl.record.identity import run_name, settings_hash

MISTAKES = {
    "strategy=rlcp": "Did you mean rclp?",
    "strategy=1": "Choose from: agem, agem_r,",
    "stratgy=er": "Did you mean strategy?",
    "size=5": "Did you mean buffer.size?",
    "strategy.maks=false": "Did you mean mask?",
    "strategy=er strategy.alpha=1": "not a setting of strategy=er",
    "strategy._target_=os.system": "not a setting",
    "strategy.mask=3": "true or false",
    "strategy=derpp strategy.alpha=high": "Give a number",
    "strategy=derpp dataset=cifar10_lt buffer.size=big": "Give a number",
    "strategy=er strategy.hidden=negativ": "Did you mean negative?",
    "strategy=pbr strategy.tau1=0": "above 0",
    "lr=abc": "lr=abc has the wrong type. Give a number",
    "lr=nan": "lr=nan is out of range",
    "lr=-1": "above 0",
    "lr=${nowhere}": "at lr",
    "epochs=1.5": "whole number",
    "epochs=0": "at least 1",
    "seed=-1": "at least 0",
    "threads=0": "at least 1",
    "precision=fp16": "auto, bf16, fp32",
    "split=train": "test, val",
    "device=gpu": "cuda:N",
    "device=cuda": "no CUDA GPU",
    "-m device=cuda seed=0,1": "no CUDA GPU",
    "imbalance_ratio=100": "Did you mean imbalance_ratio=0.01?",
    "imbalance_ratio=0": "above 0",
    "imbalance_ratio=0.001": "classes empty",
    "imbalance_ratio=sever": "Did you mean severe?",
    "dataset=digits_mosaic imbalance_ratio=0.1": "has no effect",
    "dataset=digits_mosaic momentum=0.9": "optimizer=adam",
    "dataset=digits_mosaic strategy=pbr": "multi-label",
    "dataset=digits_mosaic loss=ce": "Use loss=bce",
    "loss=asymmetric": "single-label",
    "strategy=er buffer=none": "Choose from: reservoir",
    "strategy=finetune buffer=reservoir": "Choose from: none",
    "strategy=finetune buffer.size=5": "keeps no buffer",
    "strategy=pnn buffer=ring": "Choose from: none",
    "strategy=gem buffer.size=4": "Use buffer.size=5 or more",
    "strategy=gem buffer=reservoir": "Choose from: ring",
    "strategy=gem replay_batch_size=4": "has no replay batch",
    "strategy=icarl loss=ce": "Choose from: bce",
    "strategy=si dataset=digits_mosaic": "Choose from: ",
    "dataset=digits_mosaic buffer=herding": "Choose from: task_balanced",
    "dataset.tasks=11": "from 1 to 10",
    "dataset.tasks=[5,4]": "add up to 10",
    "dataset.tasks=[10,0]": "add up to 10",
    "dataset.tasks=[a,b]": "add up to 10",
    "dataset.tasks=2.5": "whole number",
    "dataset.class_order=[0,1,1]": "from 0 to 9 once",
    "dataset.class_order=1993": "class_order_seed",
    "dataset.class_order_seed=-1": "from 0",
    "dataset.class_order_seed=1 dataset.class_order=[0]": "only one",
    "buffer.per_class=0": "at least 1",
    "buffer.per_class=1.5": "whole number",
    "buffer.per_class=5 buffer.size=9": "per_class sets the size",
    "strategy=si buffer.per_class=5": "keeps no buffer",
    "experiment=pbr_ablation strategy=si buffer.size=9": "keeps no buffer",
    "-m gpus=[0] seed=0,1": "no CUDA GPU",
    "-m gpus=0,1": "gpus=[0,1]",
    "-m gpus=0": "brackets",
    "-m gpus=[0,0]": "once",
    "-m gpus=[a]": "gpus",
    "-m gpus=[0] device=cpu": "no effect",
    "-m jobs_per_device=0": "at least 1",
    "jobs_per_device=2": "single run",
    "buffer.size=0": "from 1 to",
    "buffer.size=2.5": "whole number",
    "buffer.size=1e12": "1,000,000",
    "backbone.width=4": "at least 8",
    "hydra.run.dir=x": "Use out=",
    "seed=0,1": "Add -m",
    "rclp": "key=value",
    "lr=": "key=value",
    "~strategy": "every run needs one",
    "~strategy.nothing": "not a setting",
    "~dataset.tasks": "whole number",
    "+foo=1": "not a setting",
    "+strategy._target_=os.system": "not a setting",
    "strategy.mask=${lr}": "true or false",
    "schedule=step": "milestones=[80,120]",
    "schedule=steps": "Did you mean step?",
    "schedule=step milestones=[3,2]": "rising order",
    "schedule=step milestones=3": "brackets",
    "milestones=[3]": "only schedule=step",
    "warmup_epochs=-1": "at least 0",
    "first_task.epoch=3": "Did you mean epochs?",
    "first_task.epochs=0": "at least 1",
    "first_task=3": "first_task.",
    "strategy=ncm first_task.lr=1": "takes no steps",
    "augmentation.magnitude=3": "not a setting of augmentation=none",
    "augmentation=rand_augment augmentation.magnitude=31": "at most 30",
    "augmentation=resized_crop augmentation.scale=[1,0.5]": "least and a greatest",
    "strategy=icarl head=cosine": "a head of its own",
    "metrics=top5": "metrics=top5 is not known",
    "+callbacks.stop.monitor=loss": "callbacks.stop._target_",
    "hydra.job.chdir=true": "not supported",
    "hydra.searchpath=[x]": "--config-dir",
    "--config-name other": "experiment=NAME",
    "--resolve": "--cfg",
    "--cfg job --package nothing": "not in the config",
    "-m seed=range(0,1000000000)": "limit is 10,000",
    "-m seed=range(0,200) lr=range(1,200)": "39,800 jobs",
    "-m seed=0,1 out=runs/${seed}": "whole sweep",
    "hydra/sweeper=optuna lr=interval(0.1,1)": "Add split=val",
    "hydra/sweeper=optuna split=val strategy=er,pbr": "cannot vary strategy",
    "hydra/sweeper=optuna split=val lrr=interval(0.1,1)": "Did you mean lr?",
    "lr=(": "Cannot read",
    "--lr 0.1": "key=value",
    "--config-dir nowhere": "not a folder",
    "experiment=nothing": "digits_baselines",
    "-m lr=0.1,abc": "lr=abc",
    "-m strategy=er,pbr,rlcp": "Did you mean rclp?",
    "-m strategy=er,finetune strategy.alpha=1,2": "strategy.alpha is not a setting",
    "-m imbalance_ratio=0.1,100": "0.01",
    "-m lr=interval(0,1)": "List the values",
    "-m hydra/launcher=nothing": "hydra/launcher",
}


@pytest.mark.parametrize(("arguments", "remedy"), MISTAKES.items())
def test_a_mistake_is_a_line_or_two_and_writes_nothing(command, tmp_path, arguments, remedy):
    status, out, err = command(*arguments.split())
    assert (status, out) == (2, "")
    assert remedy in err
    assert len(err.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_checking_a_sweep_imports_neither_torch_nor_wandb(tmp_path):
    script = (
        "import sys; from rcl.run import main;"
        "assert main(['-m', 'strategy=er,pbr', 'dataset=cifar10_lt', 'dry_run=true']) == 0;"
        "assert not {'torch', 'numpy', 'wandb'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


@given(
    st.text(st.characters(exclude_categories=["C"]), min_size=1).filter(lambda t: t[0] not in "'\"")
)
@example("Fotos é (2)")
@example("照片")
@example("2024_01")
@example("Bob's a=b,c [1]")
@example("\\\\server\\share\\")
@example("a\\${b}${c}")
def test_a_path_is_taken_as_typed(path):
    rewritten = rewrite(f"out={path}")
    assert rewrite(rewritten) == rewritten
    assert OmegaConf.create({"out": Catalog.open().parse(rewritten).value()}).out == path


def test_home_is_expanded():
    config = shipped("out=~/runs", "data_root=~/data")
    assert [Path(config[key]).parent for key in ("out", "data_root")] == [Path.home()] * 2


def test_later_sources_win():
    def settled(*overrides):
        config = shipped("dataset=cifar10_lt", *overrides)
        return config["epochs"], config["backbone"]["width"], config["lr"]

    assert settled() == (50, 64, 0.03)
    assert settled("protocol=quick", "strategy=er") == (10, 16, 0.1)
    assert settled("protocol=quick", "strategy=er", "lr=0.5", "+epochs=3") == (3, 16, 0.5)


@pytest.mark.parametrize(("size", "alpha"), [(50, 0.1), (200, 0.1), (500, 0.2), (5000, 0.2)])
def test_tuned_settings_follow_the_nearest_buffer_size(size, alpha):
    config = shipped("dataset=cifar10_lt", "strategy=derpp", f"buffer.size={size}")
    assert config["strategy"]["alpha"] == alpha


def test_no_tuned_or_protocol_file_is_skipped_for_a_wrong_name():
    conf = ROOT / "conf"
    for file in [*conf.glob("tuned/*/*"), *conf.glob("protocol/*/*")]:
        owner = "strategy" if file.parents[1].name == "tuned" else "protocol"
        assert (conf / "dataset" / file.name).exists()
        assert (conf / owner / f"{file.parent.name}.yaml").exists()
        assert owner == "protocol" or "# Source: " in file.read_text()
    for dataset in ("cifar10_lt", "cifar100_lt", "tinyimagenet_lt"):
        tuned = {file.parent.name for file in conf.glob(f"tuned/*/{dataset}.yaml")}
        assert tuned == {*STRATEGIES} - {"blp"}


@pytest.mark.parametrize(
    ("overrides", "recipe"),
    [
        ("strategy=blp dataset=cifar10_lt", ("muon", 3e-3, "linear")),
        ("strategy=blp_no_herding dataset=tinyimagenet_lt lr=0.01", ("muon", 0.01, "linear")),
        ("strategy=blp dataset=cifar10_mosaic", ("muon", 1e-3, "linear")),
        ("strategy=blp dataset=cifar100_lt protocol=ltcil", ("sgd", 0.1, "step")),
        ("strategy=blp dataset=nih", ("adam", 5e-4, "constant")),
        ("strategy=lucir dataset=cifar10_lt", ("sgd", 0.03, "constant")),
    ],
)
def test_a_strategys_recipe_holds_on_the_streams_that_train_from_scratch(overrides, recipe):
    config = shipped(*overrides.split())
    assert (config["optimizer"], config["lr"], config["schedule"]) == recipe


def test_a_size_for_each_class_sets_the_total_and_the_settings_that_go_by_it():
    config = shipped("dataset=cifar10_lt", "strategy=hal", "buffer.per_class=50")
    assert (config["buffer"]["size"], config["strategy"]["beta"]) == (500, 0.3)


@pytest.mark.parametrize(
    "dataset", slow_but(["digits_lt", "cifar10_lt", "cifar100_lt", "tinyimagenet_lt"], "cifar10_lt")
)
def test_an_ablations_row_is_its_method_with_one_change(dataset):
    rows = {
        "pbr_random": "buffer.rank=random",
        "pbr_keep_best": "buffer.keep_best=true",
        "pbr_linear": "strategy.classifier=linear",
        "pbr_linear_random": "strategy.classifier=linear buffer.rank=random",
        "pbr_no_boundary": "strategy.alpha=0",
        "pbr_no_prototype": "strategy.beta=0",
        "pbr_supplement_coin": "buffer.coin=supplement",
    }
    for row, change in rows.items():
        config = load_config(f"strategy={row}", f"dataset={dataset}")
        config["strategy"]["name"] = "pbr"
        assert config == load_config("strategy=pbr", f"dataset={dataset}", *change.split())


def test_a_row_takes_its_methods_tuned_file(tmp_path):
    (tmp_path / "tuned/pbr").mkdir(parents=True)
    (tmp_path / "tuned/pbr/digits_lt.yaml").write_text("# @package _global_\nlr: 0.7")
    assert load_config("strategy=pbr_linear", config_dir=tmp_path)["lr"] == 0.7


@pytest.mark.parametrize(
    ("overrides", "buffer", "loss"),
    [
        (["strategy=er"], "reservoir", "ce"),
        (["strategy=er", "dataset=digits_mosaic"], "task_balanced", "bce"),
        (["strategy=pbr", "buffer.rank=random"], "uncertainty", "ce"),
        (["strategy=joint"], "none", "ce"),
    ],
)
def test_auto_goes_by_strategy_and_label_type(overrides, buffer, loss):
    config = shipped(*overrides)
    assert (config["buffer"]["name"], config["loss"]["name"]) == (buffer, loss)


def test_the_hash_follows_what_affects_the_result_and_nothing_else():
    alike = ["device=cpu", "threads=2", "out=x", "data_root=y", "logger=wandb", "rerun=true"]
    alike += ["buffer=task_balanced", "loss=ce", "imbalance_ratio=0.05", "replay_batch_size=16"]
    alike += ["strategy.distill_weight=1", "eval_every=1", "graph=true", "compile=true"]
    assert run_name(shipped(*alike)) == run_name(shipped())
    apart = ["seed=1", "epochs=3", "backbone=resnet18", "split=val", "dataset.order=shuffled"]
    apart += ["precision=fp32", "strategy.mask=false", "imbalance_ratio=mild", "loss=focal"]
    assert len({settings_hash(shipped(*one.split())) for one in ["", *apart]}) == 1 + len(apart)
