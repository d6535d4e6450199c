"""Fetch and unpack a data set's archive, so that its folder appears whole or not at all."""

import shutil
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from rich import get_console
from rich.progress import DownloadColumn, Progress
from torchvision.datasets.utils import check_md5, extract_archive

from rcl.base.errors import UserError

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Archive:
    url: str
    md5: str
    folder: str  # what it unpacks to

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


def install(archive: Archive, root: Path) -> None:
    """Unpack the archive under `root`, and download it first unless it lies there."""
    target = root / archive.folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".download-", dir=root) as scratch:
            packed = root / archive.file_name
            if not packed.exists():
                packed = Path(scratch, archive.file_name)
                download(archive.url, packed)
            if not check_md5(packed, archive.md5):
                raise OSError(f"{packed.name} fails its checksum: it is cut short or another file")
            extract_archive(packed, scratch)
            Path(scratch, archive.folder).rename(target)
    except (OSError, HTTPException) as error:
        if not target.is_dir():  # otherwise another job got there first
            raise UserError(
                f"data_root={root} has no {archive.folder}, and fetching it failed ({error}).\n"
                f"Download {archive.url} and unpack it there, or point data_root at a copy."
            ) from error


def download(url: str, destination: Path) -> None:
    # torchvision's download_url has no time-out, and draws its bar into pipes.
    console = get_console()
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with urlopen(url, timeout=TIMEOUT_SECONDS) as response, destination.open("wb") as file:
        console.print(f"Downloading {url}", markup=False, highlight=False, soft_wrap=True)
        with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
            reader = bar.wrap_file(response, response.length or 0, description="")
            shutil.copyfileobj(reader, file)
