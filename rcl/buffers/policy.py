"""What decides which images enter and leave a buffer."""

from dataclasses import dataclass, field

from torch import Tensor

from rcl.base.rules import check_literal_fields
from rcl.base.state import Stateful
from rcl.buffers.storage import Buffer
from rcl.data.examples import Examples
from rcl.losses.classification import Criterion


@dataclass
class Policy(Stateful):
    """Stores nothing. Subclasses override the hooks that they need."""

    size: float = 0  # a number of images or, below 1, a share of the stream
    per_class: int | None = field(default=None, kw_only=True)  # instead: exemplars per class seen

    def capacity(self, stream_size: int, classes: int) -> int:
        if self.per_class:
            return self.per_class * classes
        return max(1, round(self.size * stream_size)) if 0 < self.size < 1 else int(self.size)

    def attach(self, buffer: Buffer, criterion: Criterion, task_count: int) -> None:
        check_literal_fields("buffer", self)
        self.buffer, self.criterion, self.task_count = buffer, criterion, task_count
        self.mark_stateless()
        self.limit = buffer.capacity  # how many exemplars may be stored in this task
        self.setup()
        self.mark_parts()

    @property
    def stores_in_steps(self) -> bool:
        return type(self).after_step is not Policy.after_step

    def setup(self) -> None:
        """Create the policy's state, and add its columns to the buffer."""

    def start_task(self, data: Examples, task: int, seen: Tensor) -> None:
        """Runs before a task's first step. `seen` masks the classes so far."""
        self.limit = self.per_class * int(seen.sum()) if self.per_class else self.buffer.capacity

    def after_step(self, examples: Examples, task: int) -> None:
        """Meet the images of one step."""

    def end_task(self, data: Examples, task: int, seen: Tensor) -> None:
        """Meet all images of a finished task."""
