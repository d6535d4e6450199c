"""A run's two latest checkpoints. The older one stands in when the newer is damaged."""

from collections.abc import Callable
from typing import Any

from rcl.base.files import DamagedFileError
from rcl.base.tensor_files import load_tensors, save_tensors
from rcl.record.folder import RunFolder

CHECKPOINT_FORMAT = 1


def save_checkpoint(checkpoint: dict[str, Any], folder: RunFolder) -> None:
    newer, older = folder.checkpoints
    save_tensors(checkpoint, newer, CHECKPOINT_FORMAT, keep_old_as=older)


def load_checkpoint(folder: RunFolder, tell: Callable[[str], None]) -> dict[str, Any] | None:
    for path in folder.checkpoints:
        if path.exists():
            try:
                return load_tensors(path, CHECKPOINT_FORMAT)
            except DamagedFileError:
                # Set aside, or the next save would rotate it over the good one.
                path.replace(path.with_suffix(".damaged"))
                tell(f"{path.name} is damaged, so the run goes back to the point before it.")
    return None
