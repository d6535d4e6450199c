import pytest
import torch
from torch.nn import functional as F
from toys import Listener, close_to, experiment, learner_in_task, mid_task, terms, train

from rcl.data.labels import INFERRED, OBSERVED, UNKNOWN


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
