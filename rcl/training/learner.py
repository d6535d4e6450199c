"""The LightningModule: a network, a strategy, and all that the strategy is lent."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.seeds import derived_seed
from rcl.base.settings import BATCHES_A_PASS, TrainingSettings
from rcl.base.state import moved
from rcl.buffers.policy import Policy
from rcl.buffers.storage import Buffer
from rcl.data.augment import AUGMENTATIONS, Augmentation, flip_rotate
from rcl.data.examples import Batch, Examples
from rcl.data.mapped import MappedImages
from rcl.data.stream import Stream, Task
from rcl.losses.classification import Criterion
from rcl.models.backbones import BackboneSpec
from rcl.models.network import Network
from rcl.strategies.base import Gradient, Losses, Strategy
from rcl.training.batches import Batches, ImageFeed
from rcl.training.generators import generator_states, restore_generators
from rcl.training.graph import GraphedSteps
from rcl.training.hardware import Hardware
from rcl.training.held_out import HeldOutImages
from rcl.training.loss_meter import LossMeter
from rcl.training.optimizers import SCHEDULES, build_optimizer, descend, restore_optimizer
from rcl.training.plateau import Plateau


class Learner(LightningModule):
    """Works on copies of the strategy, the policy and the criterion, so those can be used again."""

    def __init__(
        self,
        stream: Stream,
        *,
        backbone: BackboneSpec,
        strategy: Strategy,
        policy: Policy,
        criterion: Criterion,
        settings: TrainingSettings,
        hardware: Hardware,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.stream, self.settings, self.hardware = stream, settings, hardware
        self.strategy, self.policy, self.criterion = copy.deepcopy((strategy, policy, criterion))
        # The tasks that each fit learns together.
        self.phases: list[Sequence[Task]] = (
            [stream.tasks] if strategy.merges_tasks else [[task] for task in stream.tasks]
        )

        self._seed("weights")
        mean, std = backbone.normalisation() or (stream.mean, stream.std)
        self.net = Network(
            backbone,
            strategy.head(),
            class_names=stream.class_names,
            multi_label=stream.multi_label,
            mean=mean,
            std=std,
            side=stream.train.images.shape[1],
        ).to(hardware.device)
        self.net.bf16 = hardware.precision == "bf16"
        self.net.pass_size = BATCHES_A_PASS * settings.batch_size
        self.augment: Augmentation = self._augment
        self.rotation = stream.tasks[0].rotation
        self.buffer = Buffer(
            self.net,
            capacity=policy.capacity(stream.size, len(stream.class_names)),
            image_shape=tuple(stream.train.images.shape[1:]),
            draw_size=settings.replay_batch_size or settings.batch_size,
            augment=self.augment,
            stores_logits=strategy.stores_logits,
        )
        if settings.schedule == "plateau" and not stream.validation:
            raise UserError(
                f"schedule=plateau needs validation images, and {stream.name} has none. "
                "Use schedule=cosine."
            )
        self.moments: dict[str, Any] | None = None  # the last task's, under keep_optimizer
        if settings.keep_optimizer and strategy.needs_task:
            raise UserError("keep_optimizer cannot follow weights that change with each task.")
        self.meter = LossMeter()
        self.held_out = HeldOutImages(hardware.device)
        self.graphed: GraphedSteps | None = None
        self.policy.attach(self.buffer, self.criterion, len(self.phases))
        self.criterion.attach(multi_label=stream.multi_label, class_shares=self.class_shares)
        self.strategy.attach(self)

    def tasks_so_far(self, phase: int) -> list[Task]:
        return [task for tasks in self.phases[: phase + 1] for task in tasks]

    def settings_in(self, phase: int) -> TrainingSettings:
        """With the batch sizes of that task. Tasks that are learned together take the first's."""
        share, sizes = self.phases[phase][0].batch_share, self.settings
        return replace(
            sizes,
            batch_size=math.ceil(share * sizes.batch_size),
            replay_batch_size=math.ceil(share * (sizes.replay_batch_size or sizes.batch_size)),
        )

    def begin(self, phase: int, position: dict[str, Any] | None = None) -> None:
        """Prepare a task's steps: from its start, or from a saved `position` within it."""
        device, strategy, settings = self.hardware.device, self.strategy, self.settings_in(phase)
        self.rotation = self.phases[phase][0].rotation
        self.buffer.set_draw_size(settings.replay_batch_size or settings.batch_size)
        if self.hardware.compile:
            sizes = (settings.batch_size, self.buffer.draw_size)
            self.net.compiled_sizes = frozenset({*sizes, sum(sizes)})
        old = self.stream.class_mask(self.tasks_so_far(phase - 1)).to(device)
        strategy.enter(phase, old=old, new=self.stream.class_mask(self.phases[phase]).to(device))
        shown = self.stream.shown(self.phases[phase]).to(device)
        if position is None:
            self._seed("task start", phase)
            self.policy.start_task(shown, phase, strategy.seen)
            strategy.start_task(shown)
        self._seed("task steps", phase)
        self.data: Examples = strategy.training_data(shown)
        if not len(self.data):
            raise UserError(f"Task {phase + 1} gets no step, as training_data leaves it no image.")
        self.class_frequencies = self.data.labels.values.mean(0)
        self.trained = list(strategy.parameters())
        self.optimizer = build_optimizer(self.trained, self.settings)
        self.step: int = 0
        self.plateau = Plateau() if settings.schedule == "plateau" else None
        if self.moments:
            restore_optimizer(self.optimizer, self.moments)
            self.moments = None
        if position is not None:
            if self.plateau:
                self.plateau.load_state_dict(position["plateau"])
            self.step = position["step"]
            restore_optimizer(self.optimizer, position["optimizer"])
            self.meter.totals = moved(position["losses"], device)
            restore_generators(position["generators"], device)
        images = self.data.images
        feed = ImageFeed(images) if isinstance(images, MappedImages) else None
        skipped = not strategy.takes_steps
        self.batches = Batches(
            len(images), phase, settings, device, self.step, skipped=skipped, feed=feed
        )
        self.graphed = GraphedSteps(self) if self.hardware.graph else None

    def position(self) -> dict[str, Any]:
        """What `begin` needs to go on from the present step."""
        return {
            "step": self.step,
            "optimizer": self.optimizer.state_dict(),
            "losses": self.meter.totals,
            "generators": generator_states(self.hardware.device),
            "plateau": self.plateau and self.plateau.state_dict(),
        }

    @property
    def stops_early(self) -> bool:
        return bool(self.plateau and self.plateau.exhausted)

    def end_steps(self) -> None:
        if self.plateau and self.plateau.best_weights:
            self.net.load_state_dict(self.plateau.best_weights)
        if self.settings.keep_optimizer:
            self.moments = self.optimizer.state_dict()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    def training_step(self, rows: Tensor) -> None:
        done = self.step / self.batches.total
        share = self.plateau.share if self.plateau else SCHEDULES[self.settings.schedule](done)
        self.optimizer.param_groups[0]["lr"].fill_(share * self.settings.lr)
        feed = self.batches.feed
        (self.graphed or self.learn)(rows, feed[rows] if feed else None)
        self.step += 1

    def learn(self, rows: Tensor, pixels: Tensor | None = None) -> None:
        """The static step: plain torch on the device, with no wait for the host.

        `pixels` are the rows' images, where these are mapped and have been read ahead.
        """
        data = self.data
        examples = data[rows].loaded() if pixels is None else data.with_images(rows, pixels)
        batch = Batch(self.augment(examples.pixels), examples)
        outputs = self.strategy.step(batch)
        with torch.no_grad():
            self.strategy.after_step(batch, outputs)

    def gradient(self, losses: Losses) -> Gradient:
        """The gradient of the terms' sum. Each term is logged under its name."""
        self.meter.add(losses)
        total = torch.stack(list(losses.values())).sum()
        return list(torch.autograd.grad(total, self.trained, materialize_grads=True))

    def apply_gradient(self, gradient: Gradient) -> None:
        descend(self.optimizer, gradient)

    def class_shares(self) -> Tensor:
        """Each class's expected share of a step's stream and replay images together."""
        replayed = self.buffer.positives() / self.buffer.count.clamp_min(1)
        drawn = self.buffer.count.clamp_max(self.buffer.draw_size) * replayed
        drawn += min(self.batches.settings.batch_size, len(self.data)) * self.class_frequencies
        return drawn / drawn.sum()

    def _augment(self, images: Tensor) -> Tensor:
        if self.settings.augmentation == "flip_rotate":
            return flip_rotate(images, self.rotation)
        return AUGMENTATIONS[self.settings.augmentation](images)

    def _seed(self, purpose: str, *indices: int) -> None:
        torch.manual_seed(derived_seed(self.settings.seed, purpose, *indices))
