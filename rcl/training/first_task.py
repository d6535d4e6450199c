"""`reuse_first_task`: runs whose first task would be the same take its steps once between them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rcl.base.files import DamagedFileError, make_folder
from rcl.base.tensor_files import load_tensors, save_tensors
from rcl.training.checkpoints import method_state, restore_method
from rcl.training.first_task_key import plain_steps
from rcl.training.history import History, Mark
from rcl.training.learner import Learner

FIRST_TASK_FORMAT = 1
LOOK_SECONDS = 0.5  # between two looks for a signal, while another run trains it


class SharedStage:
    """The end of one stage of a first task, in a file beside the run folders."""

    def __init__(self, out: Path, key: str, tell: Callable[[str], None]) -> None:
        self.file, self.tell = out / "first_tasks" / f"{key}.pt", tell

    @contextmanager
    def claimed(self, signals: list[int]) -> Iterator[None]:
        """Waits while another run trains it, or until a signal comes."""
        make_folder(self.file.parent)
        lock, told = FileLock(self.file.with_suffix(".lock")), False
        while not (signals or lock.is_locked):
            try:
                lock.acquire(timeout=LOOK_SECONDS)
            except Timeout:
                if not told:
                    self.tell("Waiting for another run, which trains the same first task.")
                told = True
        try:
            yield
        finally:
            lock.release()

    def publish(self, learner: Learner, history: History, start: Mark) -> None:
        plain = plain_steps(learner)
        record = {
            "weights": learner.net.state_dict(),
            "position": learner.position(),
            "method": None if plain else method_state(learner),
            "term": plain and plain.term,
            "log": history.log[start["entries"] :],
            "steps": history.steps - start["steps"],
            "seconds": history.step_seconds - start["seconds"],
        }
        save_tensors(record, self.file, FIRST_TASK_FORMAT)

    def adopt(self, learner: Learner, history: History) -> bool:
        """Whether the learner now stands at the stage's end. A damaged file is trained anew."""
        record = None
        with suppress(DamagedFileError):
            record = load_tensors(self.file, FIRST_TASK_FORMAT)
        if record is None:
            return False
        learner.net.load_state_dict(record["weights"])
        if record["method"]:
            restore_method(learner, record["method"])
        learner.move_to(record["position"])
        plain = plain_steps(learner)
        names = {f"loss/{record['term']}": f"loss/{plain.term}"} if plain else {}
        history.log += [renamed(entry, names) for entry in record["log"]]
        history.steps += record["steps"]
        history.reused_steps += record["steps"]
        history.book(record["seconds"], "steps")
        self.tell(f"Reused {record['steps']:,} steps of the first task from another run.")
        return True


def renamed(entry: Any, names: dict[str, str]) -> Any:
    return entry | {"values": {names.get(name, name): x for name, x in entry["values"].items()}}
