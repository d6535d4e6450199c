"""One run, from its parts to its record. It needs no Hydra."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lightning import Callback
from lightning.pytorch.loggers import Logger
from torch import Tensor

from rcl.base.errors import UserError
from rcl.base.parts import described
from rcl.base.settings import FirstTask, HardwareSettings, TrainingSettings
from rcl.base.signals import deferred_signals
from rcl.base.wording import condensed
from rcl.buffers.policy import Policy
from rcl.data.location import find_cache_root
from rcl.data.messages import WARNING
from rcl.data.stream import Stream
from rcl.loggers.lightning_view import LightningView
from rcl.loggers.terminal import Terminal
from rcl.losses.classification import BinaryCrossEntropy, Criterion, CrossEntropy
from rcl.metrics.custom import Metric, check_metric_names
from rcl.models.backbones import BackboneSpec
from rcl.models.heads import HeadSpec
from rcl.record.code import code_hash
from rcl.record.folder import Inputs, RunFolder
from rcl.record.provenance import code_change_note
from rcl.record.rerun import Rerun
from rcl.record.watcher import Opening, Watcher, Watchers
from rcl.strategies.base import Strategy
from rcl.training.callbacks import TrainerExtras
from rcl.training.checkpoints import load_checkpoint
from rcl.training.device.hardware import Hardware, choose_hardware, computes_bf16
from rcl.training.earlier_run import EarlierRun
from rcl.training.embedding import attach_cache
from rcl.training.learner import Learner
from rcl.training.optim.plateau import with_validation_apart
from rcl.training.run_files import write_record
from rcl.training.shortages import free_gpu_memory, shortages_explained, try_steps
from rcl.training.task_loop import TaskLoop
from rcl.training.weight_files import weights_digest

# The CPU grants memory that it does not have, so a trial tells nothing there.
TRIAL_DEVICES = ("cuda",)


@dataclass(kw_only=True)
class Experiment:
    stream: Stream
    backbone: BackboneSpec
    strategy: Strategy
    buffer: Policy = field(default_factory=Policy)
    loss: Criterion | None = None  # None: CE or BCE, by label type
    settings: TrainingSettings = field(default_factory=TrainingSettings)
    hardware: HardwareSettings = field(default_factory=HardwareSettings)
    config: dict[str, Any] | None = None  # what the record shows; None: the parts' own settings
    earlier: EarlierRun | None = None  # the run that the stream continues
    head: HeadSpec | None = None  # None: the strategy's
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    callbacks: Sequence[Callback] = ()
    loggers: Sequence[Logger] = ()
    cache_root: str | Path | None = None  # None: RCL_CACHE, else the user's cache folder
    cache_features: bool = True  # those of a frozen backbone

    def __post_init__(self) -> None:
        check_metric_names(self.metrics)
        if self.settings.schedule == "plateau":
            self.stream = with_validation_apart(self.stream)
        if self.earlier and not self.stream.past.sizes:
            self.stream = self.earlier.followed_by(self.stream)
            self.backbone = self.earlier.backbone(self.backbone)
        if self.earlier and self.hardware.precision == "auto" and not self.strategy.takes_steps:
            # Its sums hold features in that precision, and a corrected image must leave them whole.
            earlier = self.earlier.result["environment"]["precision"]
            self.hardware = replace(self.hardware, precision=earlier)

    def run(
        self, folder: str | Path, *, rerun: bool = False, watchers: Sequence[Watcher] | None = None
    ) -> dict[str, Any]:
        """Train, resume or skip, as the folder requires, and return what result.json holds."""
        hardware = choose_hardware(self.hardware)
        run_folder, config = RunFolder(Path(folder).expanduser()), self.config or self.describe()
        if self.earlier and self.earlier.folder.path.resolve() == run_folder.path.resolve():
            raise UserError(f"{folder} is the run that is continued. Choose another folder.")
        told = Watchers([Terminal()] if watchers is None else watchers)
        watcher = Watchers([told, *(LightningView(logger, told.tell) for logger in self.loggers)])
        inputs = self.inputs
        with run_folder.locked(), closing(watcher):
            if not run_folder.take_replacement() and rerun:
                again = Rerun(run_folder, config, inputs)
                self._train(again, config, inputs, hardware, watcher, not again.has_begun)
                return run_folder.read_result()
            run_folder.check_same_run(config, inputs)
            if run_folder.finished:
                watcher.skipped(run_folder)
            else:
                self._train(run_folder, config, inputs, hardware, watcher, rerun=False)
            return run_folder.read_result()

    def learner(
        self, hardware: Hardware | None = None, weights: Mapping[str, Tensor] | None = None
    ) -> Learner:
        """The LightningModule, untrained or as the earlier run left it."""
        learner = Learner(
            self.stream,
            backbone=self.fitted_backbone,
            strategy=self.strategy,
            policy=self.buffer,
            criterion=self.criterion,
            settings=self.settings,
            hardware=hardware or choose_hardware(self.hardware),
            head=self.head,
            weights=weights,
        )
        if self.earlier:
            self.earlier.hand_over(learner)
        return learner

    @property
    def fitted_backbone(self) -> BackboneSpec:
        """A continued model keeps the size that it was trained at."""
        return (
            self.backbone
            if self.earlier
            else self.backbone.fitted(self.stream.train.images.shape[1])
        )

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.stream.hash, weights_digest(self.backbone))

    @property
    def criterion(self) -> Criterion:
        return self.loss or (BinaryCrossEntropy() if self.stream.multi_label else CrossEntropy())

    def describe(self) -> dict[str, Any]:
        """The parts' settings, in the shape of the command's config."""
        parts: dict[str, Any] = {
            "strategy": self.strategy,
            "buffer": self.buffer,
            "loss": self.criterion,
        }
        config: dict[str, Any] = {
            group: {
                "name": type(part).__name__,
                "_target_": f"{type(part).__module__}.{type(part).__qualname__}",
                **asdict(part),
            }
            for group, part in parts.items()
        }
        config |= {"dataset": {"name": self.stream.name}, "backbone": self.backbone.describe()}
        config["head"] = self.head and self.head.describe()
        config["metrics"] = described(self.metrics)
        config["callbacks"] = described({type(each).__name__: each for each in self.callbacks})
        return config | self.settings.describe() | asdict(self.hardware)

    def _scratch_learner(self, hardware: Hardware) -> Learner:
        """For two tasks of a few full batches, with the real buffer's size."""
        settings, stream = replace(self.settings, epochs=1, first_task=FirstTask()), self.stream
        images = 2 * max(settings.batch_size, settings.replay_batch_size or 0)
        buffer = replace(
            self.buffer, size=self.buffer.capacity(stream.size, len(stream.class_names))
        )
        scratch = replace(
            self,
            stream=stream.thinned([images] * 2),
            settings=settings,
            buffer=buffer,
            earlier=None,
        )
        return scratch.learner(replace(hardware, graph=False, compile=False))

    def _train(
        self,
        folder: RunFolder,
        config: dict[str, Any],
        inputs: Inputs,
        hardware: Hardware,
        watcher: Watcher,
        rerun: bool,
    ) -> None:
        extras = TrainerExtras(self.callbacks, self.loggers, folder.path)
        checkpoint = None if rerun else load_checkpoint(folder, watcher.tell)
        if checkpoint:
            hardware = replace(hardware, precision=checkpoint["origin"]["hardware"]["precision"])
        with hardware.configured(), shortages_explained():
            if hardware.device.type in TRIAL_DEVICES:
                try_steps(self._scratch_learner(hardware))
                free_gpu_memory()
            learner = self.learner(hardware)
            cache_root = find_cache_root(self.cache_root) if self.cache_features else None
            attach_cache(learner, cache_root, watcher)
            origin: dict[str, Any] = {
                "code_hash": code_hash(config),
                "hardware": hardware.describe(),
            }
            loop = TaskLoop(learner, folder, watcher, origin, extras, self.metrics)
            remarks = sorted(self.stream.messages, key=lambda line: line.startswith(WARNING))
            remarks += [learner.strategy.remark() or "", emulation_remark(hardware) or ""]
            remarks.append(patch_remark(self.backbone, learner.net.backbone_spec))
            if checkpoint:
                changes = changes_since(checkpoint["origin"], origin)
                loop.restore(checkpoint)
                loop.history.notes += changes
                resumed = f"Resuming in task {loop.phase + 1}, after step {loop.history.steps:,}."
                remarks += [resumed, *changes]
                del checkpoint

            with deferred_signals() as signals, folder.recording_failure(), shortages_explained():
                manifest = self.stream.manifest() | {"weights": inputs.weights}
                folder.begin(config, manifest, afresh=rerun)
                outline, log = self.stream.outline(), loop.history.log
                watcher.opened(Opening(folder, config, outline, origin["hardware"], log))
                for remark in condensed(filter(None, remarks)):
                    watcher.tell(remark)
                loop.run(signals)
                if loop.finished:
                    write_record(loop, config)
                    watcher.finished(folder)
                else:
                    watcher.tell(f"Saved after step {loop.history.steps:,} in {folder.path}")


def patch_remark(asked: BackboneSpec, fitted: BackboneSpec) -> str:
    if asked.input_size == fitted.input_size:
        return ""
    is_enlarged = fitted.input_size == asked.min_input_size
    reason = "as it needs them larger" if is_enlarged else "to fit its patches"
    return (
        f"The backbone sees the images at {fitted.input_size} px, {reason}. "
        "backbone.input_size sets another size."
    )


def emulation_remark(hardware: Hardware) -> str | None:
    if hardware.precision == "bf16" and not computes_bf16(hardware.device):
        return "This device has no fast bf16, so expect it to be much slower than precision=fp32."
    return None


def changes_since(saved: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """What keeps a resumed run from equalling an unbroken one."""
    changes = []
    if saved["code_hash"] != now["code_hash"]:
        changes.append(code_change_note("the checkpoint"))
    differences = [
        f"{key} {value} is now {now['hardware'][key]}"
        for key, value in saved["hardware"].items()
        if value != now["hardware"].get(key, value)  # only a GPU has some of the keys
    ]
    if differences:
        changes.append(
            f"Since the checkpoint, {', '.join(differences)}: "
            "the weights will not equal an unbroken run's bit for bit."
        )
    return changes
