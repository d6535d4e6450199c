"""The packaged folder of config files, and the user's own folders of those and of code."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from yaml import YAMLError

from rcl.base.errors import UserError
from rcl.base.yaml_files import check_limits

PACKAGE = Path(__file__).resolve().parents[1]
# An installed package holds conf/, and a checkout has it beside the package.
CONF_FOLDER = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"

ConfigDirs = str | Path | Sequence[str | Path] | None


def open_config_dirs(config_dir: ConfigDirs) -> list[Path]:
    """The folders in the order of search, which is the last first. Their files can be imported."""
    given = [config_dir] if isinstance(config_dir, str | Path) else list(config_dir or [])
    folders = []
    for name in reversed(given):
        folder = Path(name).expanduser().resolve()
        if not folder.is_dir():
            raise UserError(f"--config-dir {name} is not a folder. Check the path.")
        check_files(folder)
        folders.append(folder)
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]
    return folders


def check_files(folder: Path) -> None:
    """Before Hydra, which has no limits, reads one. It tells other faults where a file is used."""
    groups = [path.name for path in CONF_FOLDER.iterdir() if path.is_dir()]
    files = [f for g in (*groups, "metrics", "callbacks") for f in (folder / g).rglob("*.yaml")]
    for file in (*files, folder / "config.yaml"):
        with suppress(OSError, YAMLError):
            check_limits(file)
