"""Take the W&B runs that a rerun has replaced out of the means. Nothing is deleted."""

from pathlib import Path
from typing import Any

from rcl.base.files import remove
from rcl.loggers.wandb_place import sync_folder
from rcl.record.folder import RunFolder

REPLACED = "replaced"


def hide_from_sync(folder: RunFolder) -> None:
    """`wandb sync` passes over a run that bears its mark of having been sent."""
    ids = set(map(id_in, folder.replaced_wandb_ids()))
    for root in (folder.path / "wandb", sync_folder()) if ids else ():
        for file in root.glob("offline-run-*/run-*.wandb"):
            if file.stem.removeprefix("run-") in ids:
                file.with_suffix(".wandb.synced").touch()


def mark_replaced(folder: RunFolder, *, entity: str | None, project: str) -> None:
    """An id that this project lacks is kept, for an upload to the project that has it."""
    import wandb
    from wandb.apis.public.runs import RunNotFoundError

    for file in folder.replaced_wandb_ids():
        api = wandb.Api()
        try:
            old: Any = api.run(f"{entity or api.default_entity}/{project}/{id_in(file)}")
        except wandb.errors.CommError as error:
            if isinstance(error.exc, RunNotFoundError):
                continue
            raise
        # Both, as a user's own panels may filter by the one or group by the other.
        old.job_type, old.config["variant"] = REPLACED, REPLACED
        old.update()
        remove(file)


def id_in(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace").strip()
