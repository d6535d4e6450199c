"""From a stream's predictions to its score matrices and its summary."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress, starmap
from typing import NamedTuple

import torch
from torch import Tensor

from rcl.data.stream import Task
from rcl.metrics import continual, multi_label, single_label
from rcl.metrics.continual import Matrix, Score, mean

FLOOR = "always_yes_f1"

# metric -> task so far -> class of that task -> score
ClassScores = dict[str, list[list[Score]]]
LEAST_FIRST_F1 = 0.1  # below it, a change of 0.05 in F1 is over 50% of forgetting


class Predictions(NamedTuple):
    """One domain's scored images."""

    ids: Tensor
    logits: Tensor
    truth: Tensor  # [images, classes]: boolean, or int8 with -1 where some cells are unknown

    def of_class(self, index: int) -> tuple[Tensor, Tensor, Tensor]:
        """The ids, logits and boolean truth of the images for which this class is known."""
        known = self.truth[:, index] >= 0
        return self.ids[known], self.logits[known, index], self.truth[known, index].bool()


def score_single_label(
    predictions: Mapping[str, Predictions], tasks: Sequence[Task]
) -> ClassScores:
    seen = sorted({index for task in tasks for index in task.classes})
    domains = {task.domain for task in tasks}
    classes = {domain: predictions[domain].truth.to(torch.int8).argmax(1) for domain in domains}

    def accuracies(domain: str, candidates: Sequence[int]) -> dict[int, Score]:
        logits = predictions[domain].logits
        return single_label.class_accuracies(logits, classes[domain], candidates)

    among_seen = {domain: accuracies(domain, seen) for domain in domains}
    scores: ClassScores = {"class_il": [], "task_il": []}
    for task in tasks:
        within_task = accuracies(task.domain, task.classes)
        scores["class_il"].append([among_seen[task.domain][index] for index in task.classes])
        scores["task_il"].append([within_task[index] for index in task.classes])
    return scores


def score_multi_label(
    predictions: Mapping[str, Predictions], tasks: Sequence[Task], thresholds: Tensor
) -> ClassScores:
    def score_class(domain: str, index: int) -> dict[str, Score]:
        _, logits, truth = predictions[domain].of_class(index)
        return {
            "f1": multi_label.f1(logits.sigmoid() >= thresholds[index], truth),
            "auroc": multi_label.auroc(logits, truth),
            "ap": multi_label.average_precision(logits, truth),
            FLOOR: multi_label.f1(torch.ones_like(truth), truth),
        }

    scores = [[score_class(task.domain, index) for index in task.classes] for task in tasks]
    return {metric: [[of[metric] for of in task] for task in scores] for metric in scores[0][0]}


def headlines(scores: ClassScores, tasks: Sequence[Task]) -> dict[str, Score]:
    """Accuracy weights every class equally, and a multi-label score every task.

    A class that its domain has had before counts in its first task only.
    """
    if FLOOR not in scores:
        return {metric: mean(by_class(scores, metric, tasks).values()) for metric in scores}
    first: dict[tuple[str, int], int] = {}
    for number, task in enumerate(tasks):
        for index in task.classes:
            first.setdefault((task.domain, index), number)

    def task_mean(number: int, own: list[Score]) -> Score:
        pairs = zip(tasks[number].classes, own, strict=True)
        return mean(score for index, score in pairs if first[tasks[number].domain, index] == number)

    return {metric: mean(starmap(task_mean, enumerate(rows))) for metric, rows in scores.items()}


def by_domain(scores: ClassScores, tasks: Sequence[Task]) -> dict[str, dict[str, Score]]:
    def within(domain: str) -> dict[str, Score]:
        is_own = [task.domain == domain for task in tasks]
        own = {metric: [*compress(by_task, is_own)] for metric, by_task in scores.items()}
        return headlines(own, [*compress(tasks, is_own)])

    return {domain: within(domain) for domain in dict.fromkeys(task.domain for task in tasks)}


def matrices(history: Sequence[ClassScores]) -> dict[str, Matrix]:
    return {
        metric: [[mean(task) for task in scores[metric]] for scores in history]
        for metric in history[-1]
        if metric != FLOOR
    }


def by_class(scores: ClassScores, metric: str, tasks: Sequence[Task]) -> dict[int, Score]:
    """In the order of their arrival. A class that several domains have takes their mean."""
    domains: dict[int, dict[str, Score]] = defaultdict(dict)
    for task, own in zip(tasks, scores[metric], strict=False):
        for index, score in zip(task.classes, own, strict=True):
            domains[index].setdefault(task.domain, score)
    return {index: mean(own.values()) for index, own in domains.items()}


def mean_over_classes(scores: ClassScores, metric: str, tasks: Sequence[Task]) -> Score:
    return mean(by_class(scores, metric, tasks).values())


def overall_f1(
    predictions: Mapping[str, Predictions], tasks: Sequence[Task], thresholds: Tensor
) -> Score:
    """OF1, which pools the counts of all classes."""
    decisions, truths = [], []
    for domain, index in {(task.domain, index) for task in tasks for index in task.classes}:
        _, logits, truth = predictions[domain].of_class(index)
        decisions.append(logits.sigmoid() >= thresholds[index])
        truths.append(truth)
    return multi_label.f1(torch.cat(decisions), torch.cat(truths))


def summarise(
    history: Sequence[ClassScores], train_counts: Sequence[int], tasks: Sequence[Task]
) -> dict[str, Score]:
    """`train_counts` are the classes' training images."""
    matrix, summary = matrices(history), headlines(history[-1], tasks)
    if "f1" in matrix:
        maps = [mean_over_classes(scores, "ap", tasks) for scores in history]
        return summary | {
            "map": maps[-1],
            "average_map": mean(maps),
            "cf1": mean_over_classes(history[-1], "f1", tasks),
            "forgetting": continual.relative_forgetting(matrix["f1"]),
            "bwt": continual.backward_transfer(matrix["f1"]),
        }
    incremental = [headlines(scores, tasks)["class_il"] for scores in history]
    final = by_class(history[-1], "class_il", tasks)
    accuracies, train_counts = [*final.values()], [train_counts[index] for index in final]
    return summary | {
        "bwt": continual.backward_transfer(matrix["class_il"]),
        "forgetting": continual.forgetting(matrix["class_il"]),
        "task_il_bwt": continual.backward_transfer(matrix["task_il"]),
        "task_il_forgetting": continual.forgetting(matrix["task_il"]),
        "average_incremental": mean(incremental) if len(history) > 1 else None,
        "average_by_task": continual.average_by_task(matrix["class_il"]),
        **single_label.thirds(accuracies, train_counts),
        **single_label.by_shots(accuracies, train_counts),
    }


def undefined_notes(
    history: Sequence[ClassScores], tasks: Sequence[Task], class_names: Sequence[str]
) -> list[str]:
    """Name each score that is left out of a mean, or that makes it meaningless."""
    final, means = history[-1], headlines(history[-1], tasks)
    scored = [metric for metric in matrices([final]) if means[metric] is not None]
    notes = [f"No class has a defined {m}." for m in matrices([final]) if m not in scored]
    for number, task in enumerate(tasks):
        for place, index in enumerate(task.classes):
            undefined = [m for m in scored if final[m][number][place] is None]
            if undefined:
                notes.append(
                    f"Class {class_names[index]} of task {number + 1} has no defined "
                    f"{', '.join(undefined)}, and is left out of those means."
                )
    for row in matrices(history).get("f1", [])[:-1]:
        if row[-1] == 0:
            notes.append(f"Task {len(row)} has a first F1 of 0, and is left out of forgetting.")
        elif row[-1] is not None and row[-1] < LEAST_FIRST_F1:
            notes.append(
                f"Task {len(row)} has a first F1 of {row[-1]:.3f}. Forgetting divides by it, and "
                "so means nothing here. Read bwt instead."
            )
    return notes
