from dataclasses import dataclass, replace

from rcl.data.examples import Examples
from rcl.strategies.base import PlainSteps, Strategy


@dataclass
class PseudoLabel(Strategy):
    """RCLP's forward step alone: the teacher labels new images with the old classes."""

    has_teacher = True

    def plain_first_task(self) -> PlainSteps | None:
        return PlainSteps()

    def training_data(self, data: Examples) -> Examples:
        if not (self.old & ~data.labels.known).any():
            return data
        return replace(data, labels=data.labels.infer(self.old, self.teacher.decide(data.images)))
