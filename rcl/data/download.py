"""Fetch and unpack a data set's archive, so that its folder appears whole or not at all."""

import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock
from rich import get_console
from rich.progress import DownloadColumn, Progress
from torchvision.datasets.utils import check_md5, extract_archive

from rcl.base.errors import UserError

TIMEOUT_SECONDS = 30
PAUSES = (1, 4, 15)  # in seconds, after attempts in a row that bring nothing new
CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Archive:
    url: str
    md5: str
    folder: str  # what it unpacks to

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


def install(archive: Archive, root: Path) -> None:
    """Unpack the archive under `root`, and download it first unless it lies there.

    Of several jobs, one does so and the others wait for it.
    """
    target, scratch = root / archive.folder, root / f".download-{archive.folder}"
    lock = scratch.with_name(f"{scratch.name}.lock")
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            try:
                if not target.is_dir():
                    unpack(archive, root, scratch)
            finally:
                with suppress(OSError):  # a waiting job opens the path anew at each try
                    lock.unlink()
    except (OSError, HTTPException) as error:
        if target.is_dir():  # a job got there first, on a file system without locks
            return
        again = "Repeat the command to go on. Or download" if scratch.exists() else "Download"
        raise UserError(
            f"data_root={root} has no {archive.folder}, and fetching it failed ({error}).\n"
            f"{again} {archive.url} and unpack it there, or point data_root at a copy."
        ) from error


def unpack(archive: Archive, root: Path, scratch: Path) -> None:
    """`scratch` stays for as long as it holds a download that can be used."""
    given, fetched = root / archive.file_name, scratch / archive.file_name
    packed, unpacked = given if given.exists() else fetched, scratch / "unpacked"
    scratch.mkdir(exist_ok=True)
    shutil.rmtree(unpacked, ignore_errors=True)  # a killed job's
    try:
        if packed == fetched:
            complete(archive.url, fetched)
        if not check_md5(packed, archive.md5):
            fetched.unlink(missing_ok=True)
            raise OSError(f"{packed.name} fails its checksum: it is cut short or another file")
        extract_archive(packed, unpacked)
        (unpacked / archive.folder).rename(root / archive.folder)
        fetched.unlink(missing_ok=True)
    finally:
        shutil.rmtree(unpacked if size_of(fetched) else scratch, ignore_errors=True)


def complete(url: str, destination: Path) -> None:
    """Fetch what the file lacks, and go on after a stall or a broken connection."""
    most, pauses = size_of(destination), iter(PAUSES)
    while True:
        try:
            return fetch_rest(url, destination)
        except (OSError, HTTPException) as error:
            if size_of(destination) > most:
                most, pauses = size_of(destination), iter(PAUSES)
            if isinstance(error, HTTPError):
                if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    return None  # nothing is left, as the checksum will show
                may_pass = error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
            else:  # with no network at all, waiting would not help
                may_pass = most > 0 or isinstance(error, TimeoutError | HTTPException)
            if not may_pass or (pause := next(pauses, None)) is None:
                raise
            time.sleep(pause)


def fetch_rest(url: str, destination: Path) -> None:
    # torchvision's download_url has no time-out, cannot resume, and draws its bar into pipes.
    console, start = get_console(), size_of(destination)
    request = Request(url, headers={"Range": f"bytes={start}-"} if start else {})
    with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            start = 0
        line = f"Downloading {url}" + f", from byte {start:,}" * bool(start)
        console.print(line, markup=False, highlight=False, soft_wrap=True)
        columns = (*Progress.get_default_columns(), DownloadColumn())
        bar = Progress(*columns, console=console, disable=not console.is_terminal)
        with bar, destination.open("ab" if start else "wb") as file:
            row = bar.add_task("", total=response.length and start + response.length)
            while chunk := response.read1(CHUNK_BYTES):
                file.write(chunk)
                bar.update(row, completed=file.tell())
        if response.length:
            raise HTTPException(f"the connection closed {response.length:,} bytes early")


def size_of(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
