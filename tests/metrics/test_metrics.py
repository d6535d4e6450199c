import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from toys import experiment, single_label_stream, train

from rcl.data.stream import Task
from rcl.metrics import continual, multi_label, scoring, single_label

LOGITS = st.floats(0, 1, width=32) | st.floats(-90, 90, width=32) | st.sampled_from([0.0, 30.0])
COLUMNS = st.lists(st.tuples(LOGITS, st.booleans()), min_size=2).filter(
    lambda cells: len({truth for _, truth in cells}) == 2
)


def test_forgetting_and_transfer_by_hand():
    matrix = [[0.9], [0.4, 0.8]]
    assert continual.forgetting(matrix) == pytest.approx(0.5)
    assert continual.backward_transfer(matrix) == pytest.approx(-0.5)
    matrix = [[0.5], [0.7, 0.4], [0.6, 0.8, 0.1]]
    assert continual.forgetting(matrix) == pytest.approx((0.1 - 0.4) / 2)
    assert continual.backward_transfer(matrix) == pytest.approx((0.1 + 0.4) / 2)
    assert continual.relative_forgetting(matrix) == pytest.approx((-0.2 - 1) / 2)
    assert continual.forgetting([[0.5, 0.6]]) is None


@given(COLUMNS)
def test_ranking_scores_equal_scikit_learns_whatever_the_logits_range(cells):
    logits, truth = (torch.tensor(column) for column in zip(*cells, strict=True))
    assert multi_label.auroc(logits, truth) == pytest.approx(sk.roc_auc_score(truth, logits))
    expected = sk.average_precision_score(truth, logits)
    assert multi_label.average_precision(logits, truth) == pytest.approx(expected)


@given(COLUMNS)
def test_no_threshold_beats_the_chosen_one(cells):
    logits, truth = (torch.tensor(column) for column in zip(*cells, strict=True))
    scores = logits.sigmoid()
    best = max(sk.f1_score(truth, scores >= cut) for cut in scores.unique())
    predicted = scores >= torch.tensor(multi_label.best_threshold(logits, truth))
    assert multi_label.f1(predicted, truth) == pytest.approx(best)


def test_without_a_validation_positive_the_threshold_is_a_half():
    assert multi_label.best_threshold(torch.randn(5), torch.zeros(5).bool()) == 0.5


def test_undefined_scores_are_left_out_and_noted():
    tasks = [Task((0, 1), torch.arange(1)), Task((2,), torch.arange(1))]
    truth = torch.tensor([[1, 0, 1], [0, 0, 0]]).bool()

    def score(logits, tasks):
        predictions = {"default": scoring.Predictions(torch.arange(2), torch.tensor(logits), truth)}
        return scoring.score_multi_label(predictions, tasks, torch.full([3], 0.5))

    history = [score([[-1.0] * 3] * 2, tasks[:1]), score([[1.0, 1, 1], [-1, 1, 1]], tasks)]
    summary = scoring.summarise(history, [1, 1, 1], tasks)
    assert scoring.matrices(history)["f1"] == [[0], [1, pytest.approx(2 / 3)]]
    assert (summary["auroc"], summary["forgetting"]) == (0.75, None)
    notes = scoring.undefined_notes(history, tasks, "abc")
    assert notes[0].startswith("Class b of task 1 has no defined f1, auroc, ap")
    assert notes[1].startswith("Task 1 has a first F1 of 0")


@pytest.mark.parametrize(("first", "is_noted"), [(0.02, True), (0.3, False)])
def test_forgetting_is_noted_where_it_divides_by_nearly_nothing(first, is_noted):
    tasks = [Task((0,), torch.arange(0)), Task((1,), torch.arange(0))]
    history = [dict.fromkeys(["f1", "auroc", "ap"], f1) for f1 in ([[first]], [[0.06], [0.5]])]
    forgetting = scoring.summarise(history, [1, 1], tasks)["forgetting"]
    assert forgetting == pytest.approx(-2 if is_noted else 0.8)
    notes = scoring.undefined_notes(history, tasks, "ab")
    assert any("means nothing" in note for note in notes) == is_noted


def test_the_two_averages_differ_where_the_tasks_differ_in_size():
    rows = [[[0.9, 0.7, 0.8]], [[0.7, 0.5, 0.6], [0.2]]]
    tasks = [Task((0, 1, 2), torch.zeros(0)), Task((3,), torch.zeros(0))]
    summary = scoring.summarise([{"class_il": row, "task_il": row} for row in rows], [1] * 4, tasks)
    assert summary["average_incremental"] == pytest.approx((0.8 + 0.5) / 2)
    assert summary["average_by_task"] == pytest.approx((0.8 + 0.4) / 2)


def test_thirds_go_by_training_count():
    thirds = single_label.thirds([0.1, 0.9, 0.5, 0.7], train_counts=[1, 50, 5, 20])
    assert thirds == pytest.approx({"head": 0.8, "middle": 0.5, "tail": 0.1})


def test_uneven_tasks_give_a_square_matrix_and_scikit_learns_accuracy(tmp_path):
    stream = single_label_stream([[2] * 50, [3] * 5, [3] * 5])
    result = train(experiment("er", stream=stream, batch_size=16), tmp_path)
    assert [len(row) for row in result["matrices"]["class_il"]] == [1, 2, 3]
    stored = np.load(tmp_path / "predictions.npz")
    truth, logits = stored["truth"].argmax(1), stored["logits"]
    expected = sk.balanced_accuracy_score(truth, logits.argmax(1))
    assert result["summary"]["class_il"] == pytest.approx(expected)
    for task, cell in zip(stream.tasks, result["matrices"]["task_il"][-1], strict=True):
        rows, first = np.isin(truth, task.classes), task.classes[0]
        predicted = first + logits[rows][:, task.classes].argmax(1)
        assert cell == pytest.approx(sk.accuracy_score(truth[rows], predicted))


def test_class_il_ignores_classes_that_are_still_to_come():
    logits, truth = torch.tensor([[2.0, 1, 9], [2, 1, 9]]), torch.tensor([0, 1])
    assert single_label.class_accuracies(logits, truth, [0, 1]) == {0: 1, 1: 0}


def test_a_multi_label_record_equals_scikit_learn_on_its_stored_predictions(tmp_path):
    run = experiment("rclp", True)
    result = train(run, tmp_path)
    stored = np.load(tmp_path / "predictions.npz")
    thresholds = torch.load(tmp_path / "model.pt")["weights"]["thresholds"]
    decisions = (torch.tensor(stored["logits"]).sigmoid() >= thresholds).numpy()
    for number, task in enumerate(run.stream.tasks):
        cells = np.ix_(stored["domains"] == task.domain, task.classes)
        truth = stored["truth"][cells]
        expected = {
            "f1": sk.f1_score(truth, decisions[cells], average="macro"),
            "auroc": sk.roc_auc_score(truth, stored["logits"][cells]),
            "ap": sk.average_precision_score(truth, stored["logits"][cells]),
        }
        assert {m: result["matrices"][m][-1][number] for m in expected} == pytest.approx(expected)


def test_many_medium_and_few_shot_part_at_100_and_20_images():
    from rcl.metrics.single_label import by_shots

    scores = by_shots([0.9, 0.6, 0.4, 0.1, None], [101, 100, 20, 19, 5])
    assert scores == {"many_shot": 0.9, "medium_shot": 0.5, "few_shot": 0.1}


def test_a_class_that_comes_again_counts_once():
    tasks = [Task(classes, torch.zeros(0)) for classes in ((0, 1), (1, 2), (1,))]
    row = [[0.2, 1.0], [1.0, 0.6], [1.0]]
    summary = scoring.summarise([{"class_il": row, "task_il": row}], [5, 200, 50], tasks)
    assert summary["class_il"] == pytest.approx(0.6)
    assert [summary[part] for part in ("head", "middle", "tail")] == [1.0, 0.6, 0.2]
    assert scoring.headlines({"f1": row, scoring.FLOOR: row}, tasks)["f1"] == pytest.approx(0.6)
