"""Know the folders that rcl itself writes, which may lie among a user's images."""

import os
import re
from contextlib import suppress
from pathlib import Path

from rcl.data.images.decode import IMAGE_SUFFIXES, suffix_of

RUN_NAME = re.compile(r".+-seed\d+-[0-9a-f]{10}")
JOB_LIST = re.compile(r"[0-9a-f]{10}\.json")
DEFAULT_OUT = "outputs"
BESIDE_RUNS = ("report", "wandb")
MAX_DEPTH = 3


def is_output(folder: Path, depth: int = 0) -> bool:
    """A run, a sweep's files, an image cache, or a folder that is there to hold such ones."""
    if is_written_whole(folder):
        return True
    with suppress(OSError):
        if folder.name in BESIDE_RUNS:
            return any(map(is_written_whole, folder.parent.iterdir()))
        below = []
        with os.scandir(folder) as entries:
            for entry in entries:
                if suffix_of(entry.name) in IMAGE_SUFFIXES:
                    return False
                if entry.is_dir() and entry.name[0] != "." and entry.name not in BESIDE_RUNS:
                    below.append(folder / entry.name)
        found = (depth < MAX_DEPTH and is_output(part, depth + 1) for part in below)
        if folder.name == DEFAULT_OUT:
            return any(found) or not any(folder.iterdir())
        return bool(below) and all(found)
    return False


def is_written_whole(folder: Path) -> bool:
    with suppress(OSError):
        if folder.name == "sweeps":
            return any(JOB_LIST.fullmatch(file.name) for file in folder.iterdir())
        pairs = (("config.yaml", "stream.json"), ("pixels.u8", "index.json"))
        return bool(RUN_NAME.fullmatch(folder.name)) or any(
            all((folder / name).exists() for name in pair) for pair in pairs
        )
    return False
