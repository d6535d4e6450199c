"""What every strategy can use, and the hooks that it may override."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Protocol

from torch import Tensor

from rcl.base.rules import check_allowed, check_literal_fields
from rcl.base.settings import TrainingSettings
from rcl.base.state import Stateful
from rcl.buffers.policy import Policy
from rcl.buffers.storage import Buffer
from rcl.data.augment import Augmentation
from rcl.data.examples import Batch, Examples
from rcl.data.images.mapped import Images
from rcl.data.labels import Labels
from rcl.losses.classification import Criterion
from rcl.models.heads import HeadSpec
from rcl.models.network import Network, Outputs
from rcl.models.teacher import frozen_copy
from rcl.strategies.declaration import declared_attributes, shipped_declaration
from rcl.strategies.stage import Stage

Losses = dict[str, Tensor]
Gradient = list[Tensor]  # one tensor for each of the strategy's parameters


class PlainSteps(NamedTuple):
    """Steps that minimise the criterion on the stream's batch, and do nothing else."""

    term: str = "stream"  # the loss's name in the log
    only_seen: bool = False  # the classes that have not come yet are left out of the loss


class Context(Protocol):
    net: Network
    buffer: Buffer
    policy: Policy
    criterion: Criterion
    augment: Augmentation
    settings: TrainingSettings

    def gradient(self, losses: Losses) -> Gradient: ...

    def apply_gradient(self, gradient: Gradient) -> None: ...


@dataclass
class Strategy(Stateful):
    """Dataclass fields are a strategy's settings. Other attributes are state, and are saved."""

    merges_tasks: ClassVar[bool] = False  # learn all tasks as one
    has_teacher: ClassVar[bool] = False  # `teacher` is then the network as the last task left it
    stores_logits: ClassVar[bool] = False  # the buffer keeps logits beside the labels
    needs_task: ClassVar[bool] = False  # `predict` is told the task, so there is no Class-IL
    # The YAML file's traits `steps` and `sets_thresholds` set these two.
    takes_steps: ClassVar[bool] = True  # or it learns in `start_task` alone
    sets_thresholds: ClassVar[bool] = False  # itself, so no validation image fits them
    # Fields without effect on the first task's steps, for `reuse_first_task`. Never inherited.
    later_settings: ClassVar[tuple[str, ...]] = ()
    # Values for the fields that would make `rcl check` slow.
    when_checked: ClassVar[Mapping[str, Any]] = MappingProxyType({})

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, value in declared_attributes(cls).items():
            if name not in vars(cls):
                setattr(cls, name, value)

    def attach(self, context: Context) -> None:
        check_literal_fields("strategy", self)
        if shipped_declaration(type(self)):  # a user's subclass may mean a setting otherwise
            for kind in type(self).__mro__:
                check_allowed("strategy", vars(self), shipped_declaration(kind).get("allowed", {}))
        self.net, self.criterion, self.augment = context.net, context.criterion, context.augment
        self.buffer, self.policy, self.settings = context.buffer, context.policy, context.settings
        self.gradient, self.apply = context.gradient, context.apply_gradient
        no_class = context.net.thresholds.new_zeros(len(context.net.class_names)).bool()
        self.enter(0, old=no_class, new=no_class)
        self.mark_stateless()
        self.setup()
        if self.has_teacher:
            self.teacher = frozen_copy(self.net)
        self.mark_parts()

    def refresh_teacher(self) -> None:
        """The learner calls it before `start_task`."""
        if self.has_teacher:
            self.teacher.load_state_dict(self.net.state_dict())

    def enter(self, task: int, *, old: Tensor, new: Tensor) -> None:
        """Learn the task's number, from 0, and its class masks. A class may be old and new."""
        self.task, self.old, self.new, self.seen = task, old, new, old | new

    def head(self) -> HeadSpec:
        return HeadSpec()

    def remark(self) -> str | None:
        """A line that the user should read when the run starts."""
        return None

    def setup(self) -> None:
        """Create state and add modules. It runs before a checkpoint is loaded."""

    def withdraw(self, learned: Examples) -> None:
        """Under `continue_from`: these images come again, and these labels of theirs are replaced.

        A method that keeps sums takes them out here. It runs once, before the first new task.
        """

    def start_task(self, data: Examples) -> None:
        """Runs once, before the task's first step."""

    def training_data(self, data: Examples) -> Examples:
        """What the task trains on. A resume calls it again, so it must change no state."""
        return data

    def task_stages(self, data: Examples) -> Sequence[Stage]:
        """How the task trains. A resume calls it again, so it must change no state."""
        return [Stage()]

    def plain_first_task(self) -> PlainSteps | None:
        """Claims that the first task's steps are plain while the buffer is empty.

        `reuse_first_task` then shares them with other methods. Subclasses do not inherit this.
        """
        return None

    def parameters(self) -> Iterable[Any]:
        """What this task's optimiser trains: parameters, or groups as torch's optimisers take."""
        return (parameter for parameter in self.net.parameters() if parameter.requires_grad)

    def head_rows(self, classes: Tensor, **settings: Any) -> dict[str, Any]:
        """A parameter group that trains the head for these classes, and for no others."""
        rows = [each for each in self.net.head.parameters() if each.shape[:1] == classes.shape]
        return {"params": rows, "rows": classes, **settings}

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        """The named terms whose sum is minimised, and the outputs on the stream's batch."""
        outputs = self.net(batch.images)
        return {"stream": self.criterion(outputs.logits, batch.labels)}, outputs

    def step(self, batch: Batch) -> Outputs:
        losses, outputs = self.losses(batch)
        self.apply(self.gradient(losses))
        return outputs

    def after_step(self, batch: Batch, outputs: Outputs) -> None:
        """Runs after each step, without gradients."""

    def end_task(self, data: Examples) -> None:
        """Gets the training data, after the thresholds are fitted and before evaluation."""

    def predict(self, images: Images, task: int | None = None) -> Tensor:
        """Logits for any number of images."""
        return self.net.score(images)

    def embed(self, images: Images) -> Tensor:
        """The pooled features of any number of images, for the record."""
        return self.net.embed(images)

    def treat_hidden(self, labels: Labels, hidden: str) -> Labels:
        """Leave the seen classes' hidden labels out of the loss, or count them as absent."""
        return labels.infer(self.seen, 0.0) if hidden == "negative" else labels
