"""Take a learner through its stream, with a checkpoint from which any step can be resumed."""

import time
from dataclasses import asdict, dataclass, field
from typing import Any

from rcl.base.state import moved
from rcl.metrics.inferred import Agreement, agreement
from rcl.metrics.scoring import ClassScores, Predictions, headlines
from rcl.record.folder import LogEntry, RunFolder
from rcl.record.formatting import format_scores
from rcl.record.watcher import Position, Watcher
from rcl.training.batches import Batches
from rcl.training.checkpoints import save_checkpoint
from rcl.training.evaluation import evaluate, fit_thresholds, validation_loss
from rcl.training.features import save_features
from rcl.training.fit import fit
from rcl.training.learner import Learner


@dataclass
class History:
    """What a run has produced so far. It is part of every checkpoint."""

    scores: list[ClassScores] = field(default_factory=list)  # after each finished task
    buffer_counts: list[list[int]] = field(default_factory=list)
    inferred_labels: list[dict[str, Agreement]] = field(default_factory=list)
    log: list[LogEntry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    steps: int = 0
    graph_steps: int = 0
    train_seconds: float = 0.0
    total_seconds: float = 0.0


class TaskLoop:
    def __init__(
        self, learner: Learner, folder: RunFolder, watcher: Watcher, origin: dict[str, Any]
    ) -> None:
        """`origin` is what a checkpoint records about the code and the hardware."""
        self.learner, self.folder, self.watcher, self.origin = learner, folder, watcher, origin
        self.history = History()
        self.predictions: dict[str, Predictions] = {}
        self._obstacles: set[str] = set()
        self._position: dict[str, Any] | None = None
        self._saved_at = self._lap_start = time.perf_counter()
        self._planned_steps = [
            Batches(len(members), 0, learner.settings_in(phase), learner.device).total
            for phase, members in enumerate(map(learner.stream.members, learner.phases))
        ]

    @property
    def phase(self) -> int:
        scores = self.history.scores
        if self.learner.stream.past.sizes:  # whose tasks share the first row
            return len(self.learner.stream.past.sizes) + max(0, len(scores) - 1)
        return len(scores)

    @property
    def finished(self) -> bool:
        return self.phase == len(self.learner.phases)

    def restore(self, checkpoint: dict[str, Any]) -> None:
        self.history = History(**checkpoint["history"])
        self._position = checkpoint["position"]
        self.learner.moments = checkpoint.get("moments")
        unrecorded = len(self.history.scores) - len(
            self.history.inferred_labels
        )  # by an earlier release
        self.history.inferred_labels += [{"stream": None, "memory": None}] * unrecorded
        self.learner.net.load_state_dict(checkpoint["weights"])
        device = self.learner.hardware.device
        self.learner.strategy.load_state_dict(moved(checkpoint["strategy"], device))
        self.learner.policy.load_state_dict(moved(checkpoint["policy"], device))
        self.learner.buffer.load_state_dict(checkpoint["buffer"])

    def method_state(self) -> dict[str, Any]:
        parts = ("strategy", "policy", "buffer")
        return {part: getattr(self.learner, part).state_dict() for part in parts}

    def run(self, signals: list[int]) -> None:
        """Train to the stream's end, or save and return once `signals` holds something."""
        learner = self.learner

        def after_step() -> bool:
            self._after_step()
            return not (signals or learner.stops_early)

        if self.phase and not self.history.scores:
            self._score_earlier_run()
        while not self.finished and not signals:
            learner.begin(self.phase, self._position)
            self._position = None
            if len(learner.batches) and not learner.stops_early:
                self._lap(training=False)
                fit(learner, after_step)
                self._lap(training=True)
            if signals:
                self._save(learner.position())
                return
            self._end_task()
            if not self.finished:
                self._save(position=None)
        self._lap(training=False)

    def _score_earlier_run(self) -> None:
        """What the continued model scores before it learns, from which forgetting is measured."""
        scores, _ = evaluate(self.learner, self.phase - 1)
        self.watcher.tell(f"Before the new data: {format_scores(headlines(scores)) or 'no score'}")
        self.history.buffer_counts.append(self.learner.buffer.positives().tolist())
        self.history.inferred_labels.append({"stream": None, "memory": None})
        self.history.scores.append(scores)

    def _after_step(self) -> None:
        learner = self.learner
        self.history.steps += 1
        self._note_graph()
        epoch, into_epoch = divmod(learner.step, learner.batches.per_epoch)
        save_is_due = time.perf_counter() - self._saved_at >= learner.settings.checkpoint_seconds
        if into_epoch == 0 or save_is_due:
            self._lap(training=True)
            if into_epoch == 0:
                self._end_epoch(epoch)
            if save_is_due:
                self._save(learner.position())
            self._lap(training=False)
        self.watcher.stepped(self._where())

    def _note_graph(self) -> None:
        if graphed := self.learner.graphed:
            self.history.graph_steps += graphed.replayed
            if graphed.obstacle and graphed.obstacle not in self._obstacles:
                self._obstacles.add(graphed.obstacle)
                self.watcher.tell(f"The step runs without a graph, as {graphed.obstacle}.")

    def _end_epoch(self, epoch: int) -> None:
        learner, every = self.learner, self.learner.settings.eval_every
        learner.meter.check(self.phase)
        self._log(epoch, {f"loss/{term}": mean for term, mean in learner.meter.drain().items()})
        if learner.plateau:
            loss = validation_loss(learner, self.phase)
            learner.plateau.end_epoch(loss, learner.net)
            self._log(epoch, {"validation/loss": loss})
        if every and epoch % every == 0 and epoch < learner.settings.epochs:
            self._log_scores(epoch, evaluate(learner, self.phase)[0])

    def _end_task(self) -> None:
        learner = self.learner
        learner.end_steps()
        if learner.stream.multi_label:
            fit_thresholds(learner, self.phase)
        learner.strategy.end_task(learner.data)
        learner.meter.check(self.phase)
        if learner.settings.keep_features:
            save_features(learner, self.phase, self.folder)
        scores, self.predictions = evaluate(learner, self.phase)
        self._log_scores(learner.step // learner.batches.per_epoch, scores)
        self.watcher.task_scored(self._where(), headlines(scores))
        self.history.buffer_counts.append(learner.buffer.positives().tolist())
        self.history.inferred_labels.append(self._check_inferred_labels())
        self.history.scores.append(scores)

    def _check_inferred_labels(self) -> dict[str, Agreement]:
        """Here, as no strategy may see the truth. The memory's are those of this task's classes."""
        learner, stored, truth = self.learner, self.learner.buffer.stored, self.learner.stream.train
        return {
            "stream": agreement(learner.data.ids, learner.data.labels, truth),
            "memory": agreement(stored.ids, stored.labels.only(learner.strategy.new), truth),
        }

    def _log_scores(self, epoch: int, scores: ClassScores) -> None:
        means = headlines(scores)
        self._log(epoch, {f"score/{name}": x for name, x in means.items() if x is not None})

    def _log(self, epoch: int, values: dict[str, float]) -> None:
        entry = LogEntry(task=self.phase + 1, epoch=epoch, step=self.history.steps, values=values)
        self.history.log.append(entry)
        self.watcher.logged(entry)

    def _save(self, position: dict[str, Any] | None) -> None:
        self.learner.meter.check(self.phase)
        self._lap(training=False)
        checkpoint = {
            "origin": self.origin,
            "history": asdict(self.history),
            "weights": self.learner.net.state_dict(),
            "position": position,
            "moments": self.learner.moments,
            **self.method_state(),
        }
        save_checkpoint(checkpoint, self.folder)
        self.folder.write_log(self.history.log)
        self._saved_at = time.perf_counter()

    def _lap(self, *, training: bool) -> None:
        """Book the time since the last lap."""
        self.learner.hardware.synchronize()
        start, self._lap_start = self._lap_start, time.perf_counter()
        self.history.total_seconds += self._lap_start - start
        if training:
            self.history.train_seconds += self._lap_start - start

    def _where(self) -> Position:
        learner = self.learner
        this_task = learner.batches.total - learner.step
        later = sum(self._planned_steps[self.phase + 1 :])
        # Steps grow dearer once an empty buffer starts to add its images.
        growth = 0 if learner.buffer else learner.buffer.draw_size / learner.settings.batch_size
        return Position(
            task=self.phase + 1,
            tasks=len(learner.phases),
            epoch=(learner.step - 1) // learner.batches.per_epoch + 1,
            step=self.history.steps,
            steps=self.history.steps + this_task + later,
            work_left=this_task + later * (1 + growth),
        )
