from dataclasses import dataclass, replace

import pytest
import torch
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from toys import (
    BUFFERS,
    CASES,
    REPLAYING,
    STRATEGIES,
    Listener,
    experiment,
    learner_in_task,
    plain,
    single_label_stream,
    train,
)

from rcl.data.examples import Batch
from rcl.data.labels import INFERRED, OBSERVED, UNKNOWN
from rcl.errors import UserError
from rcl.strategies.base import Strategy


def mid_task(strategy, multi_label=False, *overrides, task=1):
    """A learner a few steps into a task, a batch, and the two draws that its next step makes."""
    learner = learner_in_task(experiment(strategy, multi_label, *overrides), task)
    for rows in list(learner.batches)[:3]:
        learner.training_step(rows)
    batch = Batch(learner.data.images[:4], learner.data[:4])
    with torch.random.fork_rng():
        draws = [learner.buffer.draw() for _ in range(2)] if learner.buffer else []
    return learner, batch, draws


def terms(learner, batch):
    return {name: loss.item() for name, loss in learner.strategy.losses(batch)[0].items()}


def classes(*batches):
    return torch.cat([batch.labels.values.argmax(1) for batch in batches])


def close_to(**expected):
    return pytest.approx({name: value.item() for name, value in expected.items()}, rel=1e-4)


def test_er_is_one_cross_entropy_over_both_batches_and_all_outputs():
    learner, batch, (replay, _) = mid_task("er")
    logits = learner.net(torch.cat([batch.images, replay.images])).logits
    expected = F.cross_entropy(logits, classes(batch, replay))
    assert terms(learner, batch) == close_to(classification=expected)


def test_derpp_makes_three_passes_on_independent_draws():
    learner, batch, (first, second) = mid_task("derpp")
    net = learner.net
    assert terms(learner, batch) == close_to(
        stream=F.cross_entropy(net(batch.images).logits, classes(batch)),
        logits=0.1 * (net(first.images).logits - first.logits).square().mean(),
        labels=0.5 * F.cross_entropy(net(second.images).logits, classes(second)),
    )


def test_derpp_stores_the_logits_of_the_training_pass():
    learner = learner_in_task(experiment("derpp", augmentation="none"), 0)
    before = learner.net(learner.data.images[:4]).logits
    learner.learn(torch.arange(4))
    assert torch.equal(learner.buffer.stored.logits, before)


def test_pbr_terms_from_their_definitions():
    learner, batch, (replay, _) = mid_task("pbr")
    images = torch.cat([batch.images, replay.images])
    nets = learner.net, learner.strategy.teacher
    student, teacher = (
        F.cosine_similarity(net(images).features[:, None], net.head.weight, dim=2) / 0.1
        for net in nets
    )
    p, q = (teacher[:, :2] / 2).softmax(1), (student[:, :2] / 2).softmax(1)
    now, then = (net.head.weight / net.head.weight.norm(dim=1, keepdim=True) for net in nets)
    assert terms(learner, batch) == close_to(
        classification=F.cross_entropy(student[:, :4], classes(batch, replay)),
        boundary=(p * (p / q).log()).sum(1).mean(),
        prototype=0.1 * (torch.dist(now[0], then[0]) + torch.dist(now[1], then[1])),
    )


@pytest.mark.parametrize(("mask", "memory_classes"), [("true", 2), ("false", 4)])
def test_rclp_terms_from_their_definitions(mask, memory_classes):
    settings = f"strategy.mask={mask}", "strategy.passes=separate"
    learner, batch, (memory, _) = mid_task("rclp", True, *settings, task=2)

    def half_bce(part, count):
        logits = learner.net(part.images).logits[:, :count]
        return F.binary_cross_entropy_with_logits(logits, part.labels.values[:, :count]) / 2

    def half_distance(part):
        maps = [net(part.images).middle for net in (learner.net, learner.strategy.teacher)]
        assert maps[0].shape[1] == 16  # the second convolution's
        return (maps[0] - maps[1]).square().mean() / 2

    assert terms(learner, batch) == close_to(
        stream=half_bce(batch, 4),
        memory=half_bce(memory, memory_classes),
        stream_features=half_distance(batch),
        memory_features=half_distance(memory),
    )


@pytest.mark.parametrize(("passes", "sizes"), [("shared", [8]), ("separate", [4, 4])])
def test_rclp_makes_one_pass_or_two(passes, sizes):
    learner, batch, _ = mid_task("rclp", True, f"strategy.passes={passes}")
    seen = []
    learner.net.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    learner.strategy.losses(batch)
    assert seen == sizes


def test_rclps_shared_pass_differs_only_through_batchnorm():
    learner, batch, _ = mid_task("rclp")
    learner.net.eval()
    with torch.random.fork_rng():
        shared = terms(learner, batch)
    learner.strategy.passes = "separate"
    assert terms(learner, batch) == pytest.approx(shared, rel=1e-4)


def test_rclp_without_distillation_has_two_terms():
    learner, batch, _ = mid_task("rclp", True, "strategy.distill=false", task=2)
    assert set(terms(learner, batch)) == {"stream", "memory"}


def split_at_the_median(net, images):
    """Give the network thresholds that half of the images pass, and return its decisions."""
    probabilities = net.score(images).sigmoid()
    net.thresholds.copy_(probabilities.quantile(0.4, dim=0))
    return (probabilities >= net.thresholds).float()


@pytest.mark.parametrize("on", [True, False])
def test_the_forward_step_labels_new_images_with_old_classes(on):
    run = experiment("rclp", True, f"strategy.forward_step={on}")
    strategy, shown = learner_in_task(run, 2).strategy, run.stream.shown(run.stream.tasks[2:3])
    decisions = split_at_the_median(strategy.teacher, shown.images)
    labels = strategy.training_data(shown).labels
    assert torch.equal(labels.values[:, :2], decisions[:, :2] * on)
    assert torch.equal(labels.values[:, 2:], shown.labels.values[:, 2:])
    assert labels.states.unique(dim=0).tolist() == [[INFERRED] * 2 + [OBSERVED] * 2 + [UNKNOWN] * 6]


@pytest.mark.parametrize("on", [True, False])
def test_the_backward_step_labels_the_memory_with_new_classes(on):
    learner = learner_in_task(experiment("rclp", True, f"strategy.backward_step={on}", size=99), 2)
    older = len(learner.buffer)
    decisions = split_at_the_median(learner.net, learner.buffer.stored.images)
    before = learner.buffer.stored.ids.tolist()
    learner.strategy.end_task(learner.data)
    stored = learner.buffer.stored[:older]
    expected = decisions[[before.index(id) for id in stored.ids.tolist()]]
    assert torch.equal(stored.labels.values[:, 2:4], expected[:, 2:4] * on)
    assert (stored.labels.states[:, 2:4] == (INFERRED if on else UNKNOWN)).all()
    assert (learner.buffer.stored[older:].labels.states[:, :2] == INFERRED).all()


def test_rclp_never_overwrites_what_was_observed_when_classes_return():
    run = experiment("rclp", True, size=99)
    stored = learner_in_task(run, 3).buffer.stored
    observed, truth = stored.labels.observed, run.stream.train.labels.values[stored.ids]
    assert (observed.sum(1) == 2).all()
    assert torch.equal(stored.labels.values[observed], truth[observed])


def test_rclps_label_steps_find_nothing_to_do_on_a_single_label_stream(tmp_path):
    listener = Listener()
    off = [f"strategy.{switch}=false" for switch in ("forward_step", "backward_step", "mask")]
    whole = train(experiment("rclp"), tmp_path / "a", listener)
    without = train(experiment("rclp", False, *off), tmp_path / "b")
    assert whole["weights_sha256"] == without["weights_sha256"]
    assert "hides no label" in listener.lines[0]


@pytest.mark.parametrize(("hidden", "trained"), [("masked", [2, 3]), ("negative", [0, 1, 2, 3])])
def test_hidden_labels_are_masked_or_counted_as_absent(hidden, trained):
    learner, batch, _ = mid_task("finetune", True, f"strategy.hidden={hidden}", task=2)
    logits = learner.net(batch.images).logits[:, trained]
    expected = F.binary_cross_entropy_with_logits(logits, batch.labels.values[:, trained])
    assert terms(learner, batch) == close_to(stream=expected)


def test_class_shares_cover_stream_and_buffer():
    learner = learner_in_task(
        experiment("er", False, "buffer=class_balanced", replay_batch_size=8), 1
    )
    expected = [8 * 0.5, 8 * 0.5, 4 * 6 / 11, 4 * 5 / 11, 0, 0]
    assert (12 * learner.class_shares()).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("strategy", "multi_label"), CASES)
def test_each_term_alone_gives_the_network_a_gradient(strategy, multi_label):
    learner, batch, _ = mid_task(strategy, multi_label, task=0 if strategy == "joint" else 2)
    for name in terms(learner, batch):
        gradient = learner.gradient({name: learner.strategy.losses(batch)[0][name]})
        assert sum(part.abs().sum() for part in gradient) > 0, name


@pytest.mark.parametrize("strategy", REPLAYING)
def test_corrupting_the_stored_images_changes_the_update(strategy):
    def weights_after_a_step(corrupt):
        learner = learner_in_task(experiment(strategy), 1)
        if corrupt:
            learner.buffer.stored.images.bitwise_not_()
        learner.learn(torch.arange(4))
        return learner.net.head.weight.tolist()

    assert weights_after_a_step(False) == weights_after_a_step(False) != weights_after_a_step(True)


@pytest.mark.parametrize("strategy", ["rclp", "pbr"])
def test_the_teacher_is_the_last_tasks_network_and_stays_so(strategy):
    learner = learner_in_task(experiment(strategy), 1)
    before = plain(learner.net.state_dict())
    learner.train()
    for rows in learner.batches:
        learner.training_step(rows)
    assert plain(learner.strategy.teacher.state_dict()) == before != plain(learner.net.state_dict())
    assert all(module.training for module in learner.net.modules())


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_tasks_of_one_image_and_around_the_batch_size_each_get_their_steps(strategy, tmp_path):
    run = experiment(strategy, stream=single_label_stream([[1], [2, 1], [3, 2]]), epochs=1)
    run.backbone = replace(run.backbone, architecture="resnet18")  # ends in a 1 x 1 map here
    result = train(run, tmp_path)
    assert result["cost"]["steps"] == (3 if strategy == "joint" else 1 + 1 + 2)
    rows = [len(row) for row in result["matrices"]["class_il"]]
    assert rows == ([3] if strategy == "joint" else [1, 2, 3])


@pytest.mark.parametrize("strategy", REPLAYING)
def test_the_buffers_size_does_not_change_the_number_of_steps(strategy, tmp_path):
    for size in (1, 10, 5000):
        result = train(experiment(strategy, size=size, epochs=1), tmp_path / str(size))
        assert result["cost"]["steps"] == 5 + 3 + 2


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_bf16_trains_with_finite_losses_and_is_really_used(strategy):
    run = experiment(strategy, epochs=1)
    run.hardware.precision = "bf16"
    learner = learner_in_task(run, 0 if strategy == "joint" else 1)
    learner.learn(torch.arange(4))
    outputs = learner.net(learner.data.images[:4])
    assert (outputs.middle.dtype, outputs.logits.dtype) == (torch.bfloat16, torch.float32)
    assert outputs.middle.is_contiguous(memory_format=torch.channels_last)
    assert torch.tensor(list(learner.meter.drain().values())).isfinite().all()


class Trace(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        shapes = [tuple(argument.shape) for argument in args if torch.is_tensor(argument)]
        self.calls.append((operation.__name__.partition(".")[0], shapes))
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize(
    "case", [*CASES, ("er", False, "loss=logit_adjusted"), ("er", True, "loss=asymmetric")]
)
def test_a_full_step_repeats_its_operations_and_never_reads_a_value_on_the_host(case):
    learner = learner_in_task(experiment(*case), 0 if case[0] == "joint" else 1)
    traces = [Trace() for _ in range(3)]
    for start, trace in enumerate(traces):
        rows = torch.arange(start, start + 4)
        with trace:
            learner.learn(rows)
    assert traces[1].calls == traces[2].calls
    reads = {"_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "equal"}
    assert not reads & {name for name, _ in traces[2].calls}


@pytest.mark.parametrize("buffer", BUFFERS)
@pytest.mark.parametrize("case", [case for case in CASES if case[0] in REPLAYING])
def test_every_replay_method_works_with_every_buffer(case, buffer):
    learner = learner_in_task(experiment(*case, f"buffer={buffer}", epochs=1), 2)
    learner.learn(torch.arange(4))
    assert len(learner.buffer) == 10
    assert torch.tensor(list(learner.meter.drain().values())).isfinite().all()


@pytest.mark.parametrize("strategy", ["rclp", "derpp"])
def test_passes_over_a_whole_task_run_in_batches(strategy):
    stream = single_label_stream([[500, 1], [1, 1]])
    run = experiment(strategy, False, "buffer=uncertainty", stream=stream, size=300)
    learner, sizes = learner_in_task(run, 0), []
    learner.net.backbone.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    learner.strategy.end_task(learner.data)
    assert sum(sizes) >= 501
    assert max(sizes) == 4 * run.settings.batch_size


def test_a_replay_method_without_a_buffer_is_refused():
    with pytest.raises(UserError, match="Give it a buffer"):
        experiment("er", size=0).learner()


@dataclass
class TwoStepsAndAHeadForEachTask(Strategy):
    """Uses the hooks that no shipped strategy needs."""

    needs_task = True

    def setup(self):
        self.heads = torch.nn.ModuleList(self.head().build(32, 6) for _ in range(3))

    def parameters(self):
        return self.heads[self.task].parameters()

    def step(self, batch):
        for name in ("first", "second"):
            logits = self.heads[self.task](self.net.embed(batch.images))
            self.apply(self.gradient({name: self.criterion(logits, batch.labels.only(self.new))}))

    def predict(self, images, task=None):
        return self.heads[task](self.net.embed(images))


def test_a_strategy_can_own_its_step_its_parameters_and_its_predictions(tmp_path):
    run = replace(experiment("finetune"), strategy=TwoStepsAndAHeadForEachTask())
    result = train(run, tmp_path)
    assert (result["summary"]["class_il"], result["summary"]["task_il_bwt"]) == (None, 0)
    assert result["cost"]["extra_state_bytes"] == 3 * (32 + 1) * 6 * 4
    assert "loss/second" in (tmp_path / "log.csv").read_text()
