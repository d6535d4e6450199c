"""The LightningModule: a network, a strategy, and all that the strategy can use."""

import copy
import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.seeds import derived_seed
from rcl.base.settings import BATCHES_PER_PASS, TrainingSettings
from rcl.base.state import moved
from rcl.buffers.policy import Policy
from rcl.buffers.storage import Buffer
from rcl.data.augment import Augmentation, augmented
from rcl.data.examples import Batch, Examples
from rcl.data.stream import Stream, Task
from rcl.losses.classification import Criterion
from rcl.models.backbones import BackboneSpec
from rcl.models.heads import HeadSpec
from rcl.models.network import Network
from rcl.strategies.base import Gradient, Losses, Strategy
from rcl.strategies.stage import Stage
from rcl.training.batches import batches_of
from rcl.training.device.generators import generator_states, restore_generators
from rcl.training.device.graph import GraphedSteps
from rcl.training.device.hardware import Hardware
from rcl.training.device.held_out import HeldOutImages
from rcl.training.hook_results import check_losses, checked_data, checked_stages, head_of
from rcl.training.loss_meter import LossMeter
from rcl.training.optim.optimizers import (
    build_optimizer,
    descend,
    moments_for,
    restore_optimizer,
    scheduled_lr_factor,
)
from rcl.training.optim.parameters import UnusedParameters, hidden_matrices, parameter_groups
from rcl.training.optim.plateau import Plateau, require_validation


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
        head: HeadSpec | None,
        weights: Mapping[str, Tensor] | None = None,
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
        if len(mean) == 1 < stream.train.images.shape[3] and backbone.model:
            raise UserError(
                f"backbone.model={backbone.model} takes grey images, and these have colours. "
                "Give dataset.channels=1."
            )
        self.net = Network(
            backbone,
            head_of(strategy, head),
            class_names=stream.class_names,
            multi_label=stream.multi_label,
            mean=mean,
            std=std,
            side=stream.train.images.shape[1],
        ).to(hardware.device)
        self.net.set_weights(weights or {}, skip_unknown=True)  # `setup` may copy or add to them
        self.net.bf16, self.net.int8 = hardware.precision == "bf16", hardware.precision == "int8"
        self.net.pass_size = BATCHES_PER_PASS * settings.batch_size
        self.augment: Augmentation = self._augment
        self.rotation, self.augmentation = stream.tasks[0].rotation, settings.augmentation
        self.buffer = Buffer(
            self.net,
            capacity=policy.capacity(stream.size, len(stream.class_names)),
            image_shape=tuple(stream.train.images.shape[1:]),
            draw_size=settings.replay_batch_size or settings.batch_size,
            augment=self.augment,
            stores_logits=strategy.stores_logits,
        )
        require_validation(settings, stream)
        self.moments: dict[str, Any] | None = None  # the last task's, under keep_optimizer
        if settings.keep_optimizer and strategy.needs_task:
            raise UserError("keep_optimizer cannot follow weights that change with each task.")
        self.meter = LossMeter()
        self.held_out = HeldOutImages(hardware.device)
        self.graphed: GraphedSteps | None = None
        self.policy.attach(self.buffer, self.criterion, len(self.phases))
        self.criterion.attach(multi_label=stream.multi_label, class_shares=self.class_shares)
        self.strategy.attach(self)
        self.net.set_weights(weights or {})

    def tasks_so_far(self, phase: int) -> list[Task]:
        return [task for tasks in self.phases[: phase + 1] for task in tasks]

    def settings_in(self, phase: int, stage: Stage | None = None) -> TrainingSettings:
        """With the batch sizes of that task. Tasks that are learned together take the first's."""
        share = self.phases[phase][0].batch_share
        sizes = replace(self.settings.in_task(phase), **stage.settings if stage else {})
        return replace(
            sizes,
            batch_size=math.ceil(share * sizes.batch_size),
            replay_batch_size=math.ceil(share * (sizes.replay_batch_size or sizes.batch_size)),
        )

    def begin(self, phase: int, position: dict[str, Any] | None = None) -> None:
        """Prepare a task's steps: from its start, or from a saved `position` within it."""
        device, strategy = self.hardware.device, self.strategy
        self.phase, self.rotation = phase, self.phases[phase][0].rotation
        self._use_settings(Stage())
        old = self.stream.class_mask(self.tasks_so_far(phase - 1)).to(device)
        strategy.enter(phase, old=old, new=self.stream.class_mask(self.phases[phase]).to(device))
        shown = self.stream.shown(self.phases[phase]).to(device)
        if position is None:
            strategy.refresh_teacher()
            if phase == len(self.stream.past.sizes) and self.stream.past.repeats:
                strategy.withdraw(self.stream.past.repeats.to(device))
            self._seed("task start", phase)
            self.policy.start_task(shown, phase, strategy.seen)
            strategy.start_task(shown)
        self._seed("task steps", phase)
        self.task_data = checked_data(strategy.training_data(shown), "training_data", phase)
        self.stages = checked_stages(strategy.task_stages(self.task_data))
        self._begin_stage(position["stage"] if position else 0, position)

    def next_stage(self) -> bool:
        """End the present stage, and begin the task's next if it has one."""
        self.end_steps()
        if self.stage_number + 1 == len(self.stages):
            return False
        self._begin_stage(self.stage_number + 1, None)
        return True

    def _use_settings(self, stage: Stage) -> TrainingSettings:
        self.strategy.settings = replace(self.settings.in_task(self.phase), **stage.settings)
        settings = self.settings_in(self.phase, stage)
        self.augmentation = settings.augmentation
        self.buffer.set_draw_size(settings.replay_batch_size or settings.batch_size)
        if self.hardware.compile:
            sizes = (settings.batch_size, self.buffer.draw_size)
            self.net.compiled_sizes = frozenset({*sizes, sum(sizes)})
        return settings

    def _begin_stage(self, number: int, position: dict[str, Any] | None) -> None:
        self.stage_number, self.stage = number, self.stages[number]
        stage, settings = self.stage, self._use_settings(self.stage)
        require_validation(settings, self.stream)
        if stage.start and position is None:
            self._seed("stage start", self.phase, number)
            stage.start()
        if stage.start or number:
            self._seed("stage steps", self.phase, number)
        self.data: Examples = self.task_data
        if stage.data:
            self.data = checked_data(stage.data(self.data), "a stage's data", self.phase)
        skipped = not (self.strategy.takes_steps and stage.takes_steps)
        self.batches = batches_of(
            self.data, settings, stage.sampler, task=self.phase, stage=number, skipped=skipped
        )
        rows = self.batches.order(0).to(self.data.ids.device) if stage.sampler else slice(None)
        self.class_frequencies = self.data.labels[rows].frequencies()
        self._build_optimizer(settings)
        self.step, self.stopped = 0, False  # a callback may stop a stage
        self.plateau = Plateau() if settings.schedule == "plateau" else None
        if position is not None:
            self.move_to(position)
        self.graphed = GraphedSteps(self) if self.hardware.graph else None

    def _build_optimizer(self, settings: TrainingSettings) -> None:
        parameters = self.stage.parameters or self.strategy.parameters
        groups = parameter_groups(parameters(), "parameters()")
        self.trained = [parameter for group in groups for parameter in group["params"]]
        self.unused = UnusedParameters(self.trained)
        matrices = hidden_matrices(vars(self.strategy).values())
        self.optimizer = build_optimizer(groups, settings, matrices)
        if self.moments and not self.stage_number:
            restore_optimizer(self.optimizer, moments_for(self.trained_names(), self.moments))
            self.moments = None

    def trained_names(self) -> list[str]:
        """With their shapes. A parameter outside the network is known by its place."""
        names = {weight: name for name, weight in self.net.named_parameters()}
        return [f"{names.get(w, i)}{list(w.shape)}" for i, w in enumerate(self.trained)]

    def position(self) -> dict[str, Any]:
        """What `begin` needs to go on from the present step."""
        return {
            "stage": self.stage_number,
            "step": self.step,
            "stopped": self.stopped,
            "optimizer": self.optimizer.state_dict(),
            "losses": self.meter.totals,
            "generators": generator_states(self.hardware.device),
            "plateau": self.plateau and self.plateau.state_dict(),
        }

    def move_to(self, position: dict[str, Any]) -> None:
        """Take up a saved position within the present stage."""
        if self.plateau:
            self.plateau.load_state_dict(position["plateau"])
        self.step, self.stopped = position["step"], position["stopped"]
        self.batches = replace(self.batches, first_step=self.step)
        restore_optimizer(self.optimizer, position["optimizer"])
        self.meter.totals = moved(position["losses"], self.hardware.device)
        restore_generators(position["generators"], self.hardware.device)

    @property
    def stops_early(self) -> bool:
        return self.stopped or bool(self.plateau and self.plateau.exhausted)

    def end_steps(self) -> None:
        if self.plateau and self.plateau.best_weights:
            self.net.load_state_dict(self.plateau.best_weights)
        if self.settings.keep_optimizer and not self.stage_number:
            self.moments = self.optimizer.state_dict() | {"names": self.trained_names()}
        if self.stage.end:
            self.stage.end()
        self._use_settings(Stage())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    def training_step(self, rows: Tensor) -> None:
        share = scheduled_lr_factor(self.batches.settings, self.step, self.batches.per_epoch)
        self.lr_factor = share * self.plateau.share if self.plateau else share
        for group in self.optimizer.param_groups:
            group["lr"].fill_(self.lr_factor * group["initial_lr"])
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
        with self.net.evaluating() if self.stage.eval_mode else nullcontext():
            if self.stage.losses:
                self.strategy.apply(self.strategy.gradient(self.stage.losses(batch)))
                return
            outputs = self.strategy.step(batch)
        with torch.no_grad():
            self.strategy.after_step(batch, outputs)

    def gradient(self, losses: Losses) -> Gradient:
        """The gradient of the terms' sum. Each term is logged under its name."""
        check_losses(losses)
        self.meter.add(losses)
        total = torch.stack(list(losses.values())).sum()
        return self.unused.filled(torch.autograd.grad(total, self.trained, allow_unused=True))

    def apply_gradient(self, gradient: Gradient) -> None:
        descend(self.optimizer, self.unused.left_out(gradient))

    def class_shares(self) -> Tensor:
        """Each class's expected share of a step's stream and replay images together."""
        replayed = self.buffer.positives() / self.buffer.count.clamp_min(1)
        drawn = self.buffer.count.clamp_max(self.buffer.draw_size) * replayed
        drawn += min(self.batches.settings.batch_size, len(self.data)) * self.class_frequencies
        return drawn / drawn.sum()

    def _augment(self, images: Tensor) -> Tensor:
        return augmented(images, self.augmentation, self.rotation)

    def _seed(self, purpose: str, *indices: int) -> None:
        torch.manual_seed(derived_seed(self.settings.seed, purpose, *indices))
