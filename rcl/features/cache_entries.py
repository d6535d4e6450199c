"""What rcl has cached under `cache_root`. Nothing else there is ever listed or deleted."""

import shutil
from pathlib import Path
from typing import NamedTuple

from rcl.features.cache import FEATURES_FOLDER

KINDS = {"images": "*/pixels.u8", "features": f"{FEATURES_FOLDER}/*/features*.sqlite"}


class CacheEntry(NamedTuple):
    kind: str
    folder: Path
    size: int  # in bytes
    changed: float

    def delete(self) -> None:
        shutil.rmtree(self.folder)


def cache_entries(root: Path) -> list[CacheEntry]:
    entries = []
    for kind, pattern in KINDS.items():
        for folder in sorted({file.parent for file in root.glob(pattern)}):
            files = [file.stat() for file in folder.iterdir() if file.is_file()]
            size, changed = sum(f.st_size for f in files), max(f.st_mtime for f in files)
            entries.append(CacheEntry(kind, folder, size, changed))
    return entries
