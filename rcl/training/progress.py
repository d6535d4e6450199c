"""What the log and the watchers are told of a learner's steps."""

from collections.abc import Sequence

from rcl.record.watcher import Position
from rcl.training.learner import Learner


def epoch_values(learner: Learner) -> dict[str, float]:
    """Each loss term's mean, and the learning rates of the last step, under the stage's name."""
    stage = f"/{learner.stage.name}" if learner.stage.name else ""
    values = {f"loss{stage}/{term}": mean for term, mean in learner.meter.drain().items()}
    for number, group in enumerate(learner.optimizer.param_groups):
        name = group.get("name") or (number and f"group{number + 1}")
        values[f"lr{stage}" + (f"/{name}" if name else "")] = learner.lr_share * group["initial_lr"]
    return values


def monitored(values: dict[str, float]) -> dict[str, float]:
    """For callbacks. `loss`, the terms' sum, has that name in every stage of every method."""
    return values | {"loss": sum(x for name, x in values.items() if name.startswith("loss/"))}


def position_of(learner: Learner, steps_done: int, later_tasks: Sequence[int]) -> Position:
    """`later_tasks` has their numbers of steps. A stage counts from when it has begun."""
    this_stage, later = learner.batches.total - learner.step, sum(later_tasks)
    # Steps grow dearer once an empty buffer starts to add its images.
    growth = 0 if learner.buffer else learner.buffer.draw_size / learner.settings.batch_size
    return Position(
        task=learner.phase + 1,
        tasks=len(learner.phases),
        epoch=(learner.step - 1) // learner.batches.per_epoch + 1,
        step=steps_done,
        steps=steps_done + this_stage + later,
        work_left=this_stage + later * (1 + growth),
        epochs=learner.batches.epochs,
        stage=learner.stage.name,
    )
