from dataclasses import replace

import numpy as np
import pytest
import torch
from toys import experiment, shipped, train
from training.test_continuing import SMALL, prepared, write_digits

from rcl.base.state import tensor_bytes
from rcl.conformance.toys import single_label_stream
from rcl.data.digits import digits_lt, digits_mosaic
from rcl.data.labels import Labels
from rcl.models.saved import load_model


def model_of(stream, folder):
    train(experiment("bda", stream.multi_label, stream=stream), folder)
    return load_model(folder / "model.pt")


def test_any_order_of_tasks_gives_the_same_probabilities(tmp_path):
    stream = digits_lt()
    rows, whole = torch.randperm(len(stream.train)), replace(stream.tasks[0], classes=(*range(10),))
    dealings = {
        "as given": stream.tasks,
        "reversed": stream.tasks[::-1],
        "at once": (replace(whole, members=rows),),
        "mixed": tuple(replace(whole, members=part) for part in rows.tensor_split([1, 30, 200])),
    }
    first, *others = (
        model_of(replace(stream, tasks=tasks), tmp_path / name)
        .score(stream.scored["default"].images)
        .softmax(1)
        for name, tasks in dealings.items()
    )
    for probabilities in others:
        torch.testing.assert_close(probabilities, first, atol=2e-3, rtol=0)


def test_hidden_labels_give_the_model_and_the_thresholds_of_all_labels(tmp_path):
    stream = digits_mosaic()
    stream = replace(stream, tasks=tuple(task for task in stream.tasks if task.domain == "A"))
    classes = tuple(index for task in stream.tasks for index in task.classes)
    at_once = replace(stream.tasks[0], classes=classes, members=stream.members(stream.tasks))
    by_task = model_of(stream, tmp_path / "a")
    whole = model_of(replace(stream, tasks=(at_once,)), tmp_path / "b")
    images = stream.scored["A"].images
    torch.testing.assert_close(by_task.score(images), whole.score(images), atol=2e-3, rtol=0)
    torch.testing.assert_close(by_task.thresholds, whole.thresholds, atol=1e-3, rtol=0)
    assert by_task.score(images)[:, 6:].sigmoid().max() == 0


def test_blank_labels_do_not_lower_a_classs_probability(tmp_path):
    stream = digits_mosaic()
    task = replace(stream.tasks[0], classes=(*range(10),), members=torch.arange(1000))
    truth = stream.train.labels.positive
    half = Labels.observe(truth).only(torch.rand(truth.shape) < 0.5)
    stream = replace(stream, tasks=(task,), train=replace(stream.train, labels=half))
    probabilities = model_of(stream, tmp_path).score(stream.train.images[:1000]).sigmoid()
    assert probabilities.mean() == pytest.approx(truth[:1000].numpy().mean(), rel=0.1)


def test_its_state_grows_by_two_checksums_for_an_image(tmp_path):
    sizes = []
    for count in (3, 200):
        model_of(single_label_stream(((count, count),)), tmp_path / str(count))
        sizes.append(tensor_bytes(torch.load(tmp_path / str(count) / "strategy.pt")))
    assert sizes[1] - sizes[0] == 2 * (200 - 3) * 16


def write_table(folder, digits, columns):
    rows = [
        f"{file.relative_to(folder)},train,"
        + ",".join(f"{int(test(d))}" for test in columns.values())
        for d in digits
        for file in sorted((write_digits(folder, [d]) / str(d)).iterdir())
    ]
    rows[::5] = [row.replace("train", "test") for row in rows[::5]]
    file = folder / f"{'_'.join(columns)}.csv"
    file.write_text("\n".join([f"path,split,{','.join(columns)}", *rows]))
    return file


def test_a_continued_run_that_meets_its_images_again_counts_them_once(tmp_path):
    columns = {"even": lambda d: d % 2 == 0, "high": lambda d: d > 1, "round": lambda d: d % 3 == 0}
    some = write_table(tmp_path, range(4), {name: columns[name] for name in ("even", "high")})
    every = write_table(tmp_path, range(4), columns)
    for data, run in ((some, "first"), (every, "whole")):
        train(prepared(data, "strategy=bda", *SMALL, dataset="table"), tmp_path / run)
    train(
        prepared(every, f"continue_from={tmp_path / 'first'}", dataset="table"), tmp_path / "next"
    )
    continued, whole = (np.load(tmp_path / run / "predictions.npz") for run in ("next", "whole"))
    assert continued["logits"] == pytest.approx(whole["logits"], abs=0.02)


def test_its_backbone_is_dinov2_unless_another_is_given():
    for dataset in ("digits_lt", "cifar100_lt", "nih"):
        config = shipped("strategy=bda", f"dataset={dataset}", "protocol=quick")
        assert config["backbone"]["model"] == "vit_small_patch14_dinov2.lvd142m"
    assert shipped("strategy=bda", "backbone=convnet")["backbone"]["architecture"] == "convnet"
    assert shipped("strategy=ranpac")["backbone"]["architecture"] == "convnet"


@pytest.mark.parametrize("setting", ["strategy.shrinkage=0", "strategy.shrinkage=abc"])
def test_a_shrinkage_that_cannot_work_is_refused(command, setting):
    status, _, err = command("strategy=bda", "backbone=convnet", setting)
    assert (status, "strategy.shrinkage" in err) == (2, True)
