"""Where a W&B run goes: its project, and the client's own files."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rcl.base import files
from rcl.base.errors import UserError

if TYPE_CHECKING:
    from wandb import Run

DEFAULT_PROJECT = "rcl"
FORBIDDEN, LONGEST_PROJECT = "/\\#?%:", 128


def default_project() -> str:
    return os.environ.get("WANDB_PROJECT") or DEFAULT_PROJECT


def check_project(project: object, key: str = "logger.project") -> None:
    """The client refuses these, and a bad WANDB_PROJECT even where another project is given."""
    for source, name in (("WANDB_PROJECT", default_project()), (key, str(project))):
        if len(name) > LONGEST_PROJECT or set(name) & set(FORBIDDEN):
            entity = source.replace("project", "entity").replace("PROJECT", "ENTITY")
            raise UserError(
                f"{source}={name} cannot name a W&B project. Use at most {LONGEST_PROJECT} "
                f"characters, and none of {' '.join(FORBIDDEN)}."
                + f" The team goes in {entity}."
                * ("/" in name)
            )


def client_root(folder: Path) -> Path | None:
    """None is the client's own choice. In a run's folder, paths would pass Windows' limit."""
    return None if files.on_windows() else folder


def sync_folder() -> Path:
    """Where a bare `wandb sync` looks."""
    import wandb

    return Path(wandb.setup().settings.wandb_dir)


def show_to_sync(run: "Run") -> None:
    own = Path(run.settings.sync_dir).absolute()
    with suppress(OSError):  # it is there already, or the working folder cannot be written
        sync_folder().mkdir(parents=True, exist_ok=True)
        (sync_folder() / own.name).symlink_to(own, target_is_directory=True)
