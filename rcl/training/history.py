"""What a run has produced so far, which each checkpoint holds, and what watchers are told of it."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

from torch import Tensor

from rcl.metrics.continual import Score
from rcl.metrics.inferred import Agreement
from rcl.metrics.scoring import ClassScores
from rcl.record.folder import LogEntry
from rcl.training.learner import Learner


class Mark(TypedDict):
    """Where a stage began that other runs may reuse under `key`."""

    key: str
    entries: int  # of the log
    steps: int
    seconds: float


@dataclass
class History:
    scores: list[ClassScores] = field(default_factory=list)  # after each finished task
    buffer_counts: list[list[int]] = field(default_factory=list)
    inferred_labels: list[dict[str, Agreement]] = field(default_factory=list)
    log: list[LogEntry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    steps: int = 0
    graph_steps: int = 0
    train_seconds: float = 0.0  # the steps, and the strategy's hooks
    total_seconds: float = 0.0
    step_seconds: float = 0.0
    reused_steps: int = 0
    embedded_images: int = 0
    metrics: list[dict[str, Score]] = field(default_factory=list)  # the user's own, by task
    reference_logits: Tensor | None = None  # from the task's start, to carry its thresholds
    shared_stage: Mark | None = None

    def mark(self, key: str) -> Mark:
        return Mark(key=key, entries=len(self.log), steps=self.steps, seconds=self.step_seconds)

    def book(self, seconds: float, spent_on: Literal["steps", "hooks", "other"]) -> None:
        self.total_seconds += seconds
        self.train_seconds += seconds * (spent_on != "other")
        self.step_seconds += seconds * (spent_on == "steps")


def epoch_values(learner: Learner) -> dict[str, float]:
    """Each loss term's mean, and the learning rates of the last step, under the stage's name."""
    stage = f"/{learner.stage.name}" if learner.stage.name else ""
    values = {f"loss{stage}/{term}": mean for term, mean in learner.meter.drain().items()}
    for number, group in enumerate(learner.optimizer.param_groups):
        name = group.get("name") or (number and f"group{number + 1}")
        values[f"lr{stage}" + (f"/{name}" if name else "")] = (
            learner.lr_factor * group["initial_lr"]
        )
    return values


def monitored(values: dict[str, float]) -> dict[str, float]:
    """For callbacks. `loss`, the terms' sum, has that name in every stage of every method."""
    return values | {"loss": sum(x for name, x in values.items() if name.startswith("loss/"))}
