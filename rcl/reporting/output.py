"""Replace the last report's files, and leave whatever else the folder holds."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from rcl.base.errors import UserError
from rcl.base.files import FileInUseError, atomic_write, read_json, write_json
from rcl.reporting.shapes import checked

CONTENTS_FORMAT = 1


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    contents = folder / "contents.json"
    try:
        folder.mkdir(exist_ok=True)
        with FileLock(folder / ".lock"):  # two sweeps into one folder may end together
            stale = written_before(contents) - files.keys()
            in_use: list[FileInUseError] = []
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                try:
                    atomic_write(folder / name, content)
                except FileInUseError as error:  # one table in Excel must not hold up the rest
                    in_use.append(error)
            for path in list(folder.rglob("*")):
                if path.relative_to(folder).as_posix() in stale:
                    path.unlink()
            write_json({"files": list(files)}, contents, CONTENTS_FORMAT)
            if in_use:
                raise in_use[0]
    except OSError as error:
        raise UserError(
            f"Cannot write {error.filename or folder}: {error.strerror}. "
            "Correct that, or report on a copy of the folder."
        ) from error


def written_before(contents: Path) -> set[str]:
    with suppress(UserError):
        return set(
            checked(read_json(contents, CONTENTS_FORMAT), {"files": [str]}, contents)["files"]
        )
    return set()
