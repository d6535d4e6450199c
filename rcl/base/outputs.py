"""A command replaces only what it has written itself, and what nobody has edited since.

A folder of outputs lists their digests in contents.json. A single file ends in a seal.
"""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from rcl.base.errors import UserError
from rcl.base.files import FileInUseError, atomic_write, read_json, write_json
from rcl.base.wording import some

CONTENTS, CONTENTS_FORMAT = "contents.json", 2
SEAL_BYTES = 64

Digests = dict[str, list[str] | None]  # by name. Format 1 listed names alone, which gives None


def seal_of(content: bytes, maker: str) -> bytes:
    return hashlib.sha256(maker.encode() + content).hexdigest().encode()


def check_replaceable(file: Path, maker: str) -> None:
    """`maker` names the command and its model."""
    if file.is_dir() or not file.absolute().parent.is_dir():
        raise UserError(f"Cannot write {file}. Give a file's name, in a folder that exists.")
    content = file.read_bytes() if file.is_file() else b""
    is_taken = content or (file.exists() and not file.is_file())
    if is_taken and content[-SEAL_BYTES:] != seal_of(content[:-SEAL_BYTES], maker):
        raise UserError(
            f"{file} would be overwritten, and is not as this command wrote it for this model. "
            "Give another name, or delete it."
        )


def write_sealed(file: Path, content: bytes, maker: str) -> None:
    """The content's format must expect SEAL_BYTES of text after it."""
    check_replaceable(file, maker)
    atomic_write(file, content + seal_of(content, maker))


def check_folder(folder: Path, names: Iterable[str]) -> None:
    listed = listed_in(folder)
    if foreign := [name for name in names if not is_replaceable(folder, name, listed)]:
        raise refusal(folder, foreign)


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """The last outputs that are not among these are deleted. One that must stay is told last."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):  # two sweeps into one folder may end together
            listed = listed_in(folder)
            own = {name for name in (*files, *listed) if is_replaceable(folder, name, listed)}
            digests = {name: [digest_of(files[name])] for name in files if name in own}
            # With the earlier digests, in case the writing is cut short.
            both = {name: [*(listed.get(name) or ()), *new] for name, new in digests.items()}
            write_contents(folder, listed | both)
            in_use: list[FileInUseError] = []
            for name in digests:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                try:
                    atomic_write(folder / name, files[name])
                except FileInUseError as error:  # one table in Excel must not hold up the rest
                    in_use.append(error)
                    digests[name] = [*digests[name], digest_of((folder / name).read_bytes())]
            for name in own - files.keys():
                (folder / name).unlink(missing_ok=True)
            write_contents(folder, digests)
    except OSError as error:
        raise UserError(
            f"Cannot write {error.filename or folder}: {error.strerror}. "
            "Correct that, or use another folder."
        ) from error
    if in_use:
        raise in_use[0]
    if foreign := [name for name in files if name not in own]:
        raise refusal(folder, foreign)


def refusal(folder: Path, names: list[str]) -> UserError:
    return UserError(
        f"In {folder}, rcl did not write {some(names, 5)}, or it has been edited since, so it is "
        "not replaced.\nMove it away, or use another folder."
    )


def is_replaceable(folder: Path, name: str, listed: Digests) -> bool:
    file = folder / name
    if not file.resolve().is_relative_to(folder.resolve()):
        return False
    if not file.exists():
        return True
    if name not in listed or not file.is_file():
        return False
    digests = listed[name]
    return digests is None or digest_of(file.read_bytes()) in digests


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def listed_in(folder: Path) -> Digests:
    if not (folder / CONTENTS).exists():
        return {}
    with suppress(UserError, KeyError, TypeError, AttributeError):
        record = read_json(folder / CONTENTS, CONTENTS_FORMAT)
        if record["format"] == 1:
            return dict.fromkeys(map(str, record["files"]))
        return {name: each and [*each] for name, each in record["files"].items()}
    raise refusal(folder, [CONTENTS])


def write_contents(folder: Path, digests: Mapping[str, list[str] | None]) -> None:
    write_json({"files": digests}, folder / CONTENTS, CONTENTS_FORMAT)
