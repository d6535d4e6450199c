import re

import pytest
import torch
from torch.nn import functional as F
from toys import ROOT, experiment, train

from rcl.base.errors import UserError
from rcl.training.driver import StepDriver


def test_a_runs_own_batches_give_the_runs_weights(tmp_path):
    toy = experiment("lucir_lws", False, "strategy.lws_epochs=2", "strategy.lws_alone_up_to=0")
    driver = StepDriver(toy)
    for _ in toy.stream.tasks:
        driver.begin_task()
        while True:
            for rows in driver.learner.batches:
                driver.step(driver.learner.data.ids[rows])
            if not driver.next_stage():
                break
        driver.end_task()
    assert driver.net.sha256() == train(toy, tmp_path)["weights_sha256"]


def test_the_losses_are_those_of_the_given_weights_batch_and_draws():
    toy = experiment("derpp", False, "strategy.beta=0.5", augmentation="none")
    bias = torch.arange(len(toy.stream.class_names)).float()
    weight = torch.zeros_like(StepDriver(toy).net.head.weight)
    driver = StepDriver(toy, {"head.bias": bias, "head.weight": weight})
    driver.begin_task()
    ids, labels = driver.ids, driver.learner.data.labels.class_indices
    before = driver.state()
    expected = F.cross_entropy(bias.expand(2, -1), labels[[0, -1]])
    assert driver.step([ids[0], ids[-1]], []) == pytest.approx({"stream": float(expected)})
    assert before["weights"]["head.bias"].equal(bias)
    assert driver.state()["buffer"]["ids"].tolist() == [ids[0], ids[-1]]

    with torch.no_grad():
        logits = driver.net(driver.learner.data.pixels[-1:]).logits
    losses = driver.step(ids[1:3], [[ids[0]], [ids[-1]]])
    assert losses["labels"] == pytest.approx(0.5 * float(F.cross_entropy(logits, labels[-1:])))


def test_each_misuse_is_named():
    toy = experiment("er")
    with pytest.raises(UserError, match=r"no weight head.bias of shape \[1\]"):
        StepDriver(toy, {"head.bias": torch.zeros(1)})
    driver = StepDriver(toy)
    with pytest.raises(UserError, match="begin_task"):
        driver.step([0])
    driver.begin_task()
    first, second = driver.ids[:2], driver.ids[2:4]
    driver.step(first)
    for complaint, misuse in {
        "end_task": driver.begin_task,
        "id 999 in this stage": lambda: driver.step([999]),
        "one or more ids": lambda: driver.step([]),
        f"id {second[0]} in the buffer": lambda: driver.step(first, [second]),
        "0 draws, and the method takes more": lambda: driver.step(first, []),
        "2 draws, and the method took fewer": lambda: driver.step(first, [first, first]),
    }.items():
        with pytest.raises(UserError, match=complaint):
            misuse()


def test_the_manuals_example_prints_what_it_says(capsys):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/references.md").read_text())
    exec(code, {})
    assert f"# {capsys.readouterr().out}" in code
