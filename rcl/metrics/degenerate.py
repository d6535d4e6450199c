"""Say when a model has stopped telling images apart, which a mean score can hide."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from rcl.base.wording import some
from rcl.data.stream import Stream
from rcl.metrics.continual import mean
from rcl.metrics.scoring import ClassScores, Predictions

NEARLY_NONE = 0.05
LEAST_IMAGES = 10  # of the kind that is got wrong
NAMED = 8


def one_answer_warnings(
    stream: Stream, predictions: Mapping[str, Predictions], thresholds: Tensor
) -> list[str]:
    """For the multi-label classes that give nearly all scored images the same answer."""
    found: dict[str, list[str]] = {"yes": [], "no": []}
    pairs = [(t.domain, i) for t in stream.tasks for i in t.classes if t.domain in predictions]
    for domain, index in dict.fromkeys(pairs):
        _, logits, truth = predictions[domain].of_class(index)
        says_yes = logits.sigmoid() >= thresholds[index]
        name = stream.class_names[index] + f" ({domain})" * (len(predictions) > 1)
        for answer, others, wronged in (("yes", ~says_yes, ~truth), ("no", says_yes, truth)):
            rare = max(others.float().mean(), others[wronged].float().mean()) < NEARLY_NONE
            if rare and wronged.sum() >= LEAST_IMAGES:
                found[answer].append(name)
    return [
        f"The model says {answer} to nearly every image for {some(names, NAMED)}. "
        "Such a threshold tells nothing, whatever its F1."
        for answer, names in found.items()
        if names
    ]


def unlearned_notes(history: Sequence[ClassScores]) -> list[str]:
    """For the single-label tasks of which nothing was right just after they were learned."""
    rows = [scores["class_il"] for scores in history if "class_il" in scores]
    tasks = [len(row) for row in rows if mean(row[-1]) == 0]
    if not tasks:
        return []
    which = f"task{'s' * (len(tasks) > 1)} {some(tasks, NAMED)}"
    return [f"No image of {which} was classified correctly, even just after its training."]
