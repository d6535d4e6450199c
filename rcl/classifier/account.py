"""What is told of a version: its classes with their scores, and what it has left out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping

from rcl.base.wording import counted, some
from rcl.classifier.contents import Roster
from rcl.classifier.fitting import Fitted
from rcl.classifier.ledger import Files
from rcl.classifier.marks import Marks, classes_in
from rcl.data.messages import WARNING
from rcl.data.own.account import aligned


def class_table(fitted: Fitted, before: Mapping[str, float]) -> list[str]:
    """`before` has the previous version's recalls."""
    names, held_out = fitted.class_names, fitted.held_out
    columns = {"Class": names, "Images": [f"{size:,}" for size in fitted.sizes]}
    columns["Recall (95%)"] = [*map(str, held_out.recalls())]
    if before:
        columns["Before"] = [f"{before[name]:.3f}" if name in before else "-" for name in names]
    if fitted.has_threshold.any():
        columns["Specificity (95%)"] = [*map(str, held_out.specificities())]
        pairs = zip(fitted.thresholds.tolist(), fitted.has_threshold, strict=True)
        columns["Threshold"] = [f"{value:.3g}" if is_used else "-" for value, is_used in pairs]
    if fitted.tested.images:
        columns["Test recall (95%)"] = [*map(str, fitted.tested.recalls())]
    return aligned([[*columns], *zip(*columns.values(), strict=True)])


def recalls_of(fitted: Fitted) -> dict[str, float]:
    pairs = zip(fitted.class_names, fitted.held_out.recalls(), strict=True)
    return {name: rate.share for name, rate in pairs if rate.images}


def score_lines(fitted: Fitted, before: Mapping[str, float]) -> list[str]:
    lines = [*class_table(fitted, before), *fitted.remarks]
    measured = recalls_of(fitted)
    sizes = dict(zip(fitted.class_names, fitted.sizes, strict=True))
    if named := [name for name, size in sizes.items() if not size]:
        lines.append(f"Known by their names alone: {some(named)}.")
    if unmeasured := [name for name, size in sizes.items() if size and name not in measured]:
        lines.append(
            f"Not measured, for lack of a second picture or group here: {some(unmeasured)}."
        )
    for tally, words in ((fitted.held_out, "held-out image"), (fitted.tested, "test image")):
        if estimate := tally.balanced_accuracy(multi_label=fitted.multi_label):
            lines.append(f"Balanced accuracy {estimate} on {counted(tally.images, words)}.")
    return lines


def roster_remarks(roster: Roster, read_files: Callable[[], Files]) -> list[str]:
    splits, lines = Counter(roster.splits), []
    if copies := splits["train"] + splits["test"] - len(roster.trained) - len(roster.tested):
        lines.append(f"Not counted, as copies of others: {counted(copies, 'image')}.")
    if splits["unused"]:
        lines.append(
            f"Not scored, as their pictures or groups are trained on: "
            f"{counted(splits['unused'], 'test image')}."
        )
    labelled = classes_in((label.marks for label in roster.labels), roster.class_ids)
    if lacking := sorted({*labelled} - {*roster.class_names}):
        lines.append(f"Not learned, as no training image shows them: {some(lacking)}.")
    if not roster.multi_label and len(roster.class_names) == 1:
        lines.append(f"{WARNING}the model has one class, and gives every image that answer.")
    if pairs := contradictions(roster):
        files = read_files()
        named = [
            " = ".join(files.path(roster.digests[row]) or "(in memory)" for row in pair)
            for pair in pairs[:3]
        ]
        lines.append(
            f"{WARNING}copies of {counted(len(pairs), 'picture')} have labels that contradict each "
            f"other, such as {some(named)}. Label them alike."
        )
    return lines


def contradictions(roster: Roster) -> list[tuple[int, int]]:
    rows: dict[Hashable, list[int]] = defaultdict(list)
    for row in roster.trained:
        rows[roster.pictures[row]].append(row)
    pairs = [(own[0], own[1]) for own in rows.values() if len(own) > 1]
    return [pair for pair in pairs if contradict(*(roster.labels[row].marks for row in pair))]


def contradict(one: Marks, other: Marks) -> bool:
    disputed = one.positive ^ other.positive
    return bool(disputed if one.is_single else disputed & one.known & other.known)
