"""Every method on a task of one class, on a class that returns, and on a frozen backbone."""

from dataclasses import replace

import pytest
import torch
from toys import STRATEGIES, experiment, learner_in_task, train

from rcl.conformance.toys import single_label_stream
from rcl.conformance.trial import rehearse
from rcl.models.backbones import BackboneSpec
from rcl.strategies.base import Strategy
from rcl.strategies.stage import Stage


@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "pnn"])
def test_a_last_task_of_one_class_is_learned(strategy):
    stream = single_label_stream(((8, 8), (16,)))
    learner = rehearse(experiment(strategy, stream=stream, epochs=6, augmentation="none"))
    # In training mode, as so few steps leave BatchNorm's statistics and CLS-ER's average behind.
    net = getattr(learner.strategy, "working", learner.net)
    answers = net(stream.train.images).logits.argmax(1)
    assert (answers[stream.tasks[-1].members] == 2).float().mean() > 0.5


def test_a_task_that_was_not_learned_is_noted(tmp_path):
    class SkipsLaterTasks(Strategy):
        def task_stages(self, data):
            return [Stage(takes_steps=self.task == 0)]

    run = experiment("finetune", stream=single_label_stream(((8, 8), (16,))), epochs=4)
    result = train(replace(run, strategy=SkipsLaterTasks()), tmp_path)
    assert result["matrices"]["class_il"][-1][-1] == 0
    assert any("No image of task 2" in note for note in result["notes"])


def test_er_ace_gets_a_gradient_from_a_task_of_one_class():
    learner = learner_in_task(experiment("er_ace", stream=single_label_stream(((8, 8), (8,)))), 1)
    learner.training_step(next(iter(learner.batches)))
    assert learner.meter.drain()["stream"] > 0.1


@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "pnn"])
def test_a_frozen_backbone_stays_while_the_head_learns(strategy):
    run = experiment(
        strategy, epochs=1, weight_decay=0.01, stream=single_label_stream(((5,), (4, 4)))
    )
    run.backbone = BackboneSpec("convnet", 8, frozen=True)
    first, last = run.learner(), rehearse(run)
    before, after = first.net, last.net
    first.begin(0)
    torch.testing.assert_close(
        after.backbone.state_dict(), before.backbone.state_dict(), rtol=0, atol=0
    )
    assert last.trained[0].shape == after.head.weight.shape
    assert not last.trained[0].equal(first.trained[0])


@pytest.mark.parametrize("buffer", ["herding", "class_balanced", "task_balanced", "uncertainty"])
def test_a_class_that_returns_is_stored_from_both_of_its_tasks(buffer):
    stream = single_label_stream(((12, 12), (12,)))
    first, last = stream.tasks
    halves = [replace(first, members=first.members[start::2]) for start in (0, 1)]
    run = experiment("er", False, f"buffer={buffer}", size=12, epochs=1)
    stored = rehearse(replace(run, stream=replace(stream, tasks=(*halves, last)))).buffer
    counts = stored.tasks.bincount().tolist()
    assert min(counts[:2]) > 0
    if buffer == "herding":
        assert counts == [4, 4, 4]
