from dataclasses import replace

import pytest
import torch
from torch import nn
from toys import experiment, learner_in_task, logged, train

from rcl.base.errors import UserError
from rcl.conformance.toys import single_label_stream
from rcl.conformance.trial import final_state
from rcl.models.backbones import BackboneSpec
from rcl.models.gradients import flatten, unflatten
from rcl.strategies.base import Strategy
from rcl.training.optim.muon import Muon


def with_strategy(kind, **settings):
    return replace(experiment("finetune", **settings), strategy=kind())


class Grouped(Strategy):
    def parameters(self):
        slow = {"params": self.net.backbone.parameters(), "lr": 0.001, "weight_decay": 0.5}
        return [{"params": self.net.head.parameters()}, slow | {"name": "backbone"}]


def test_each_group_steps_at_its_own_rate(tmp_path):
    learner = learner_in_task(with_strategy(Grouped, schedule="linear"), 0)
    before = [weight.detach().clone() for weight in learner.trained]
    learner.apply_gradient([torch.ones_like(weight) for weight in learner.trained])
    expected = [weight - 0.05 for weight in before[:2]]
    expected += [weight - 0.001 * (1 + 0.5 * weight) for weight in before[2:]]
    torch.testing.assert_close(learner.trained, expected)

    train(with_strategy(Grouped, schedule="linear"), tmp_path)
    rates = [logged(tmp_path, name)[1, 1] for name in ("lr", "lr/backbone")]
    assert rates == pytest.approx([0.05 * 0.6, 0.001 * 0.6])


class WithSpares(Strategy):
    """One spare layer is never used, and the other only on partial batches."""

    def setup(self):
        self.idle, self.rare = nn.Linear(2, 2), nn.Linear(1, 1)

    def parameters(self):
        return [*self.net.parameters(), *self.idle.parameters(), *self.rare.parameters()]

    def losses(self, batch):
        losses, outputs = super().losses(batch)
        if len(batch.images) < 4:
            losses["rare"] = self.rare(torch.ones(1)).square().sum()
        return losses, outputs


class Projecting(WithSpares):
    def step(self, batch):
        losses, outputs = self.losses(batch)
        gradient = self.gradient(losses)
        self.apply(unflatten(flatten(gradient) / 2, gradient))
        return outputs


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw", "muon"])
@pytest.mark.parametrize("kind", [WithSpares, Projecting])
def test_an_unused_parameter_does_not_decay(kind, optimizer):
    run = with_strategy(kind, optimizer=optimizer, weight_decay=0.1, momentum=0.9)
    start, end = run.learner().strategy, learner_in_task(run, 1).strategy
    assert start.idle.weight.equal(end.idle.weight)
    assert not start.rare.weight.equal(end.rare.weight)


def test_a_gradient_that_a_strategy_writes_for_an_unused_parameter_counts():
    class Writing(WithSpares):
        def step(self, batch):
            losses, outputs = self.losses(batch)
            gradient = self.gradient(losses)
            gradient[-4].add_(1)
            self.apply(gradient)
            return outputs

    run = with_strategy(Writing)
    start, end = run.learner().strategy, learner_in_task(run, 1).strategy
    torch.testing.assert_close(end.idle.weight, start.idle.weight - 10 * 0.05)


def test_what_a_method_freezes_stays_frozen_after_a_resume():
    class FreezesLater(Strategy):
        def start_task(self, data):
            if self.task == 1:
                self.net.backbone.stages[0].requires_grad_(False).eval()

    run = with_strategy(FreezesLater, checkpoint_seconds=0, optimizer="adam", keep_optimizer=True)
    assert final_state(run, [12, 18]) == final_state(run)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda net: net.head.weight, "gave a Parameter"),
        (lambda net: [net.head], "gave a Head"),
        (lambda net: net.named_parameters(), "gave a tuple"),
        (lambda net: [], "no parameter"),
        (lambda net: [net.head.weight, {"params": net.head.parameters()}], "twice"),
        (lambda net: [{"params": net.parameters(), "rate": 1}], "rate is not known"),
        (lambda net: [{"params": net.parameters(), "lr": "high"}], "not a number"),
    ],
)
def test_faulty_parameters_are_refused(tmp_path, returned, message):
    class Faulty(Strategy):
        def parameters(self):
            return returned(self.net)

    with pytest.raises(UserError, match=message):
        train(with_strategy(Faulty), tmp_path)


def test_muon_covers_a_transformers_matrices_and_not_its_head():
    vit = BackboneSpec("timm", model="test_vit")
    run = replace(experiment("finetune", optimizer="muon", lr=1e-3), backbone=vit)
    learner = learner_in_task(replace(run, stream=single_label_stream(side=16)), 0)
    learner.training_step(next(iter(learner.batches)))
    names = {weight: name for name, weight in learner.net.named_parameters()}
    covered = {
        names[w].split(".")[-2]
        for w, state in learner.optimizer.state.items()
        if "momentum" in state
    }
    assert covered == {"proj", "qkv", "fc1", "fc2"}


def test_a_matrix_steps_as_under_torchs_muon():
    start, gradients, ends = torch.randn(12, 20), torch.randn(3, 12, 20), []
    for is_ours in (True, False):
        matrix = nn.Parameter(start.clone())
        options = {"lr": 0.01, "weight_decay": 0.3}
        if is_ours:
            optimizer = Muon([matrix], **options)
            optimizer.matrices = {matrix}
        else:
            rule = {"momentum": 0.9, "ns_steps": 4, "adjust_lr_fn": "match_rms_adamw"}
            optimizer = torch.optim.Muon([matrix], **rule, **options)
        for gradient in gradients:
            matrix.grad = gradient.clone()
            optimizer.step()
        ends.append(matrix.detach() - start)
    assert (ends[0] - ends[1]).norm() < 0.03 * ends[1].norm()  # torch's rounds to bf16
