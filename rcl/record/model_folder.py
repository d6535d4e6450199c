"""The folder of a model that is kept, and how one of its versions is named. Free of torch."""

import re
from pathlib import Path

LEDGER = "ledger.sqlite"


def named_version(name: str | Path) -> tuple[Path, int | None]:
    """MODEL@3 is the third version of MODEL, unless a file has that very name."""
    path = Path(name).expanduser()
    if not path.exists() and (found := re.fullmatch(r"(?s)(.+)@(\d{1,9})", str(path))):
        return Path(found[1]), int(found[2])
    return path, None


def is_kept(name: str | Path) -> bool:
    return (named_version(name)[0] / LEDGER).is_file()
