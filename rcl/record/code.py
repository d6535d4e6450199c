"""The code that can change a run's result, and its hash."""

import ast
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from sys import modules, stdlib_module_names
from typing import Any

from rcl.base.loaded_code import loaded_source
from rcl.record.identity import result_settings

PACKAGE = Path(__file__).parents[1]
# Every run depends on these, and on whichever strategies, buffers and files its config names.
SHARED = (
    *("base/seeds.py", "base/settings.py", "base/state.py", "config/build.py"),
    *("buffers/policy.py", "buffers/storage.py", "strategies/base.py"),
    *(f"{package}/**/*.py" for package in ("data", "losses", "metrics", "models", "training")),
)
CHOSEN_BY_CONFIG = ("rcl.strategies.", "rcl.buffers.")


def code_hash(config: Mapping[str, Any]) -> str:
    """A digest of the sources as this process loaded them, or as it would load them now."""
    files = shared_files() | chosen_files(targets_in(result_settings(config)))
    digest = hashlib.sha256()
    for name in sorted(files):
        digest.update(loaded_source(name, files[name]).replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]


def targets_in(config: Any) -> Iterator[str]:
    if isinstance(config, Mapping):
        if isinstance(config.get("_target_"), str):
            yield config["_target_"]
        config = list(config.values())
    if isinstance(config, list):
        for part in config:
            yield from targets_in(part)


@cache
def shared_files() -> dict[str, Path]:
    files = [file for pattern in SHARED for file in PACKAGE.glob(pattern)]
    return {".".join(f.relative_to(PACKAGE.parent).with_suffix("").parts): f for f in files}


def chosen_files(targets: Iterable[str]) -> dict[str, Path]:
    """By module: the targets' files, and the methods and user's files that those import."""
    files: dict[str, Path] = {}
    waiting = [target.rpartition(".")[0] for target in targets]
    while waiting:
        name = waiting.pop()
        if name not in files and (file := module_file(name)) and file.suffix == ".py":
            files[name] = file
            if is_chosen(name):
                package = name if file.stem == "__init__" else name.rpartition(".")[0]
                waiting += filter(is_chosen, imports_of(loaded_source(name, file), package))
    return files


def is_chosen(name: str) -> bool:
    """An installed library's version is recorded instead."""
    top = name.partition(".")[0]
    if top == "rcl" or top in stdlib_module_names:
        return name.startswith(CHOSEN_BY_CONFIG)
    file = module_file(top)
    return not (file and {"site-packages", "dist-packages"} & {*file.parts})


def imports_of(source: bytes, package: str) -> Iterator[str]:
    """The names that may be modules. A fault in the file is left for its import to report."""
    with suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from [module, *(f"{module}.{alias.name}" for alias in node.names)]


def module_file(name: str) -> Path | None:
    """Found without importing the module or its packages. A notebook has none."""
    if name in modules:
        file = getattr(modules[name], "__file__", None)
        return Path(file) if file and Path(file).is_file() else None
    top, *inner = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None
