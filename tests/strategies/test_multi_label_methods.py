"""L3A and CSC against their definitions."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from torch.nn import functional as F
from toys import close_to, experiment, mid_task, terms

from rcl.conformance.trial import take_steps


def test_l3a_is_a_weighted_ridge_regression_on_true_and_pseudo_labels():
    settings = ("strategy.ridge=2", "strategy.pseudo_threshold=0.6")
    learner = experiment("l3a", True, *settings).learner()
    hidden, targets, weights, counts, steps, guessed = [], [], [], 0, [], 0
    for task in range(3):
        learner.begin(task)
        steps.append(len(learner.batches))
        readout = learner.net.head.readout.weight.numpy().copy()
        take_steps(learner)
        features, labels = learner.net.embed(learner.data.images).numpy(), learner.data.labels
        hidden.append(
            np.maximum(features @ learner.net.head.readout.feature_map.projection.numpy(), 0)
        )
        guesses = (1 / (1 + np.exp(-hidden[-1] @ readout.T)) > 0.6) & ~labels.known.numpy()
        targets.append(labels.values.numpy() + guesses)
        counts, guessed = counts + labels.values.numpy().sum(0), guessed + guesses.sum()
        by_class = {c: count**-0.5 for c, count in enumerate(counts) if count}
        mean = np.mean([*by_class.values()])
        weights += [np.mean([by_class[c] for c in row.nonzero()[0]]) / mean for row in targets[-1]]
    expected = Ridge(2, fit_intercept=False).fit(np.vstack(hidden), np.vstack(targets), weights)
    assert learner.net.head.readout.weight.numpy() == pytest.approx(expected.coef_, abs=1e-4)
    assert (steps[0] > 0, steps[1:], guessed > 0) == (True, [0, 0], True)


def test_csc_terms():
    learner, batch, _ = mid_task("csc", True, task=2)
    now, then = (
        net(batch.images).logits.sigmoid() for net in (learner.net, learner.strategy.teacher)
    )
    assert terms(learner, batch) == close_to(
        classification=0.5 * F.binary_cross_entropy(now[:, 2:4], batch.labels.values[:, 2:4]),
        distillation=0.5 * F.binary_cross_entropy(now[:, :2], then[:, :2]),
        entropy=0.04 * (now * now.log())[:, :4].sum(1).mean(),
    )


def test_cscs_graph_has_a_node_for_each_class_seen():
    learner, batch, _ = mid_task("csc", True, task=2)
    net, graph = learner.net.eval(), learner.net.additions[0]
    maps = torch.nn.Sequential(*net.backbone.stages)(net.normalised(batch.images[:1]))
    places = maps[0].flatten(1).T

    def leaky(values):
        return torch.maximum(values, 0.2 * values)

    activations = [places @ row for row in graph.activation.weight[:4]]
    vectors = torch.stack([each.softmax(0) @ graph.transform(places) for each in activations])
    nodes = vectors + leaky(graph.general(leaky(graph.general_edges.weight[:4, :4] @ vectors)))
    summary = leaky(graph.summary_norm(graph.summary(nodes.mean(0)).view(1, -1, 1, 1)).flatten())
    expected = []
    for c in range(4):
        edges = graph.specific_edges(torch.cat([summary, nodes[c]]))[:4].sigmoid()
        node = vectors[c] + leaky(graph.specific(leaky(edges @ nodes)))
        expected.append((graph.classifier(node)[c] + activations[c].max()) / 2)
    torch.testing.assert_close(net.score(batch.images)[0, :4], torch.stack(expected))
