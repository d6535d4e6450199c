"""The folder of a config's run, whatever name an earlier release gave it."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from rcl.base.errors import UserError
from rcl.base.files import stamp_names
from rcl.record.folder import RunFolder
from rcl.record.identity import HASH_LENGTH, run_name, settings_hash, with_parent_resolved


def folder_of(config: Mapping[str, Any]) -> RunFolder:
    return folder_in(Path(config["out"]), config)


def folder_in(out: Path, config: Mapping[str, Any]) -> RunFolder:
    """A name's hash changes as settings are added, and earlier names all had the protocol."""
    name = run_name(config)
    if not (out / name).exists():
        wanted = settings_hash(with_parent_resolved(config))
        stems = {each[:-HASH_LENGTH] for each in (name, run_name(config, names_any_protocol=True))}
        for path in sorted(p for stem in stems for p in out.glob(stem + "[0-9a-f]" * HASH_LENGTH)):
            stamps = stamp_names(["result.json", "config.yaml"], path, parts=3)
            if present_hash(path.absolute(), repr(stamps)) == wanted:
                return RunFolder(path)
    return RunFolder(out / name)


@lru_cache(maxsize=10_000)  # each job of a sweep meets the folders of the others
def present_hash(path: Path, stamps: str) -> str | None:
    try:
        return settings_hash(with_parent_resolved(RunFolder(path).read_config()))
    except UserError:
        return None
