"""A run's two latest checkpoints. The older one stands in when the newer is damaged."""

from collections.abc import Callable
from typing import Any

from rcl.base.errors import UserError
from rcl.base.files import DamagedFileError
from rcl.base.state import moved
from rcl.base.tensor_files import load_tensors, save_tensors
from rcl.models.modes import restore_modes
from rcl.record.folder import RunFolder
from rcl.record.migrations import CHECKPOINT_FORMAT, migrate_checkpoint
from rcl.training.learner import Learner


def save_checkpoint(checkpoint: dict[str, Any], folder: RunFolder) -> None:
    newer, older = folder.checkpoints
    save_tensors(checkpoint, newer, CHECKPOINT_FORMAT, keep_old_as=older)


def load_checkpoint(folder: RunFolder, tell: Callable[[str], None]) -> dict[str, Any] | None:
    for path in folder.checkpoints:
        if path.exists():
            try:
                checkpoint = load_tensors(path, CHECKPOINT_FORMAT)
            except DamagedFileError:
                # Set aside, or the next save would rotate it over the good one.
                path.replace(path.with_suffix(".damaged"))
                tell(f"{path.name} is damaged, so the run goes back to the point before it.")
            else:
                return migrate_checkpoint(checkpoint, folder.read_manifest())
    return None


def method_state(learner: Learner) -> dict[str, Any]:
    return {part: getattr(learner, part).state_dict() for part in ("strategy", "policy", "buffer")}


def restore_method(learner: Learner, state: dict[str, Any]) -> None:
    learner.strategy.load_state_dict(moved(state["strategy"], learner.hardware.device))
    learner.policy.load_state_dict(moved(state["policy"], learner.hardware.device))
    learner.buffer.load_state_dict(state["buffer"])


def restore_learner(learner: Learner, checkpoint: dict[str, Any]) -> None:
    learner.moments = checkpoint["moments"]
    try:
        learner.net.load_state_dict(checkpoint["weights"])
        restore_method(learner, checkpoint)
    except RuntimeError as error:
        if "in loading state_dict" not in str(error):
            raise
        cause = str(error).splitlines()[1].strip()[:200]
        raise UserError(
            f"The checkpoint does not fit the strategy's modules. {cause}\nAdd modules during a "
            "run with net.add. If you have changed the code, use rerun=true."
        ) from error
    if checkpoint["modes"]:
        restore_modes(learner.net, checkpoint["modes"])
