"""What decides which images enter and leave a buffer."""

from dataclasses import dataclass

from torch import Tensor

from rcl.buffers.storage import Buffer
from rcl.data.examples import Examples
from rcl.rules import check_literal_fields
from rcl.state import Stateful


@dataclass
class Policy(Stateful):
    """Stores nothing. Subclasses override the hooks that they need."""

    size: float = 0  # a number of images or, below 1, a share of the stream

    def capacity(self, stream_size: int) -> int:
        return max(1, round(self.size * stream_size)) if 0 < self.size < 1 else int(self.size)

    def attach(self, buffer: Buffer) -> None:
        check_literal_fields("buffer", self)
        self.buffer = buffer
        self.mark_stateless()
        self.setup()
        self.mark_parts()

    def setup(self) -> None:
        """Create the policy's state."""

    def after_step(self, examples: Examples, task: int) -> None:
        """Meet the images of one step."""

    def end_task(self, data: Examples, task: int, seen: Tensor) -> None:
        """Meet all images of a finished task. `seen` masks the classes so far."""
