"""Source files as they were when this process imported them, whatever has been edited since."""

import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

_loaded: dict[str, tuple[ModuleSpec | None, bytes]] = {}  # by module name


class LoadWatcher(MetaPathFinder):
    """Finds rcl's modules as Python would, and keeps the source that is about to run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith("rcl.") else None
        if spec and spec.origin and Path(spec.origin).is_file():
            _loaded[name] = spec, Path(spec.origin).read_bytes()
        return spec


def loaded_source(name: str, file: Path) -> bytes:
    """A module outside rcl is read at the first call after its import, or after its reload."""
    if name not in sys.modules:
        return file.read_bytes()
    spec = sys.modules[name].__spec__
    if name not in _loaded or _loaded[name][0] is not spec:
        _loaded[name] = spec, file.read_bytes()
    return _loaded[name][1]
