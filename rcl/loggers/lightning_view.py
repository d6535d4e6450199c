"""Mirror a run's log to one of Lightning's loggers. The local files stay the record."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger

from rcl.base.errors import UserError, first_line
from rcl.record.folder import LogEntry, RunFolder
from rcl.record.sharing import without_paths
from rcl.record.watcher import Opening, Watcher


class LightningView(Watcher):
    def __init__(self, logger: Logger, tell: Callable[[str], None] = print) -> None:
        if not isinstance(logger, Logger):
            raise UserError(f"{type(logger).__name__} is no logger. Subclass Lightning's Logger.")
        self.logger, self.say, self.live, self.status = logger, tell, False, "failed"

    def opened(self, opening: Opening) -> None:
        self.live = True
        with self._harmless():
            if isinstance(self.logger, TensorBoardLogger) and not opening.log:
                remove_events(Path(self.logger.log_dir), opening.folder)
            self.logger.log_hyperparams(without_paths(opening.config))
        if isinstance(self.logger, CSVLogger):  # it starts its file anew
            for entry in opening.log:
                self.logged(entry)

    def logged(self, entry: LogEntry) -> None:
        if self.live:
            with self._harmless():
                place = {"task": entry["task"], "epoch": entry["epoch"]}
                self.logger.log_metrics(place | entry["values"], entry["step"])
                self.logger.save()

    def finished(self, folder: RunFolder) -> None:
        result, self.status = folder.read_result(), "success"
        scores = {
            f"summary/{k}": score for k, score in result["summary"].items() if score is not None
        }
        if self.live:
            with self._harmless():
                self.logger.log_metrics(scores, result["cost"]["steps"])

    def close(self) -> None:
        if self.live:
            with self._harmless():
                self.logger.finalize(self.status)
            self.live = False

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # no fault of a logger may cost a run
            self.live = False
            name = type(self.logger).__name__
            self.say(f"{name}: {first_line(error)}. The run goes on without it.")


def remove_events(log_dir: Path, folder: RunFolder) -> None:
    """TensorBoard would draw an earlier attempt at this run into the same curves."""
    if log_dir.resolve().is_relative_to(folder.path.resolve()):
        for file in log_dir.glob("events.out.tfevents.*"):
            file.unlink()
