from dataclasses import replace
from pathlib import Path

import pytest
from toys import SHORT, Crash, CrashAt, Listener, experiment, fingerprint, results, train

from rcl.base.settings import FirstTask
from rcl.conformance.toys import single_label_stream
from rcl.strategies.pbr import BalancedReplay

FIRST_STEPS = 10
OWN_FIRST = {"first_task": FirstTask(epochs=2, lr=0.05)}


def shared(strategy, *overrides, multi_label=False, **settings):
    settings |= {"reuse_first_task": True, "momentum": 0.5, "keep_optimizer": True}
    return experiment(strategy, multi_label, *overrides, **settings)


PAIRS = {
    "two methods": (lambda: shared("finetune"), lambda: shared("oewc"), True),
    "with and without a buffer": (lambda: shared("lwf"), lambda: shared("rclp"), True),
    "another loss name": (lambda: shared("finetune"), lambda: shared("er", "buffer=herding"), True),
    "a later weight": (lambda: shared("pbr"), lambda: shared("pbr", "strategy.alpha=3"), True),
    "a later weight, with state": (
        lambda: shared("si"),
        lambda: shared("si", "strategy.c=9"),
        True,
    ),
    "a buffer that fills early": (
        lambda: shared("pbr", "buffer=reservoir"),
        lambda: shared("pbr", "buffer=reservoir", "strategy.alpha=3"),
        True,
    ),
    "the later tasks' recipe": (
        lambda: shared("der", **OWN_FIRST),
        lambda: shared("der", epochs=1, lr=0.2, **OWN_FIRST),
        True,
    ),
    "hidden labels": (
        lambda: shared("rclp", multi_label=True),
        lambda: shared("lwf", multi_label=True),
        True,
    ),
    "all classes, or those seen": (lambda: shared("finetune"), lambda: shared("lwf"), False),
    "a weight that acts at once": (
        lambda: shared("der"),
        lambda: shared("der", "strategy.alpha=0.01"),
        False,
    ),
    "the reservoir's size": (lambda: shared("er"), lambda: shared("er", size=5), False),
    "the head": (lambda: shared("pbr"), lambda: shared("pbr", "strategy.tau1=0.5"), False),
    "the loss": (lambda: shared("finetune"), lambda: shared("finetune", "loss=focal"), False),
    "the seed": (lambda: shared("finetune"), lambda: shared("finetune", seed=1), False),
    "the rate": (lambda: shared("finetune"), lambda: shared("finetune", lr=0.1), False),
    "the data": (
        lambda: shared("finetune"),
        lambda: shared("finetune", stream=single_label_stream(((8, 9), (6, 5), (4, 3)))),
        False,
    ),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_a_run_ends_as_it_would_have_alone(tmp_path, pair):
    first, second, is_same = PAIRS[pair]
    assert train(first(), tmp_path / "together/first")["cost"]["reused_steps"] == 0
    result = train(second(), tmp_path / "together/second")
    alone = second()
    alone.settings.reuse_first_task = False
    expected = train(alone, tmp_path / "alone")
    assert (result["cost"]["reused_steps"] > 0) == is_same
    assert result["cost"]["steps"] == expected["cost"]["steps"]
    assert fingerprint(tmp_path / "together/second") == fingerprint(tmp_path / "alone")
    logs = {(tmp_path / name / "log.csv").read_text() for name in ("together/second", "alone")}
    assert len(logs) == 1


class Doubled(BalancedReplay):
    def losses(self, batch):
        losses, outputs = super().losses(batch)
        return {name: (1 + self.alpha) * loss for name, loss in losses.items()}, outputs


def test_a_subclass_inherits_no_claim(tmp_path):
    for alpha in (0, 1):
        run = replace(shared("pbr"), strategy=Doubled("cosine", 0.1, 2, alpha, 0.1))
        assert train(run, tmp_path / str(alpha))["cost"]["reused_steps"] == 0


def test_a_resumed_run_still_shares_and_a_damaged_file_is_trained_again(tmp_path):
    run = shared("finetune", checkpoint_seconds=0)
    with pytest.raises(Crash):
        train(run, tmp_path / "a", CrashAt(4))
    train(run, tmp_path / "a")
    assert train(run, tmp_path / "b")["cost"]["reused_steps"] == FIRST_STEPS
    (file,) = tmp_path.glob("first_tasks/*.pt")
    file.write_bytes(file.read_bytes()[:999])
    assert train(run, tmp_path / "c")["cost"]["reused_steps"] == 0
    assert fingerprint(tmp_path / "a") == fingerprint(tmp_path / "b") == fingerprint(tmp_path / "c")


def test_code_that_cannot_be_compared_is_not_shared(tmp_path):
    listener = Listener()
    train(shared("finetune", augmentation=lambda images: images), tmp_path / "a", listener)
    assert any("not shared" in line for line in listener.lines)
    assert not list(tmp_path.glob("first_tasks/*.pt"))


@pytest.mark.slow
def test_parallel_jobs_train_it_once(command):
    sweep = ["-m", "strategy=finetune,oewc,fdr", "jobs_per_device=2", "reuse_first_task=true"]
    assert command(*sweep, *SHORT).status == 0
    assert sorted(result["cost"]["reused_steps"] for result in results()) == [0, 4, 4]
    assert "3 done, 0 to run" in command(*sweep[:-1], *SHORT).out
    assert len(list(Path("outputs/first_tasks").glob("*.pt"))) == 1
