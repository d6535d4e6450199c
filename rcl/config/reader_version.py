"""A run keeps the readers that it began with, so that a mended reader does not change its data."""

from contextlib import suppress
from pathlib import Path

from rcl.base.files import DamagedFileError
from rcl.config.schema import Config
from rcl.data.images.settings import READER_VERSION
from rcl.record.folder import RunFolder
from rcl.record.identity import run_name


def reader_version(config: Config) -> int:
    folder = RunFolder(Path(config["out"], run_name(config)))
    if not config["rerun"] and (folder.finished or any(map(Path.exists, folder.checkpoints))):
        with suppress(DamagedFileError):  # which is told when the run is opened
            return int(folder.read_manifest().get("reader_version", 1))
    return READER_VERSION
