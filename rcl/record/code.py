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
from rcl.record.identity import hashed_keys

# Every run starts here, and at each `_target_` of its config.
START = "rcl.config.build"
# What only shows or stores a result.
NOT_FOLLOWED = ("rcl.loggers", "rcl.record", "rcl.training.run_files")
CONTINUING = "rcl.training.earlier_run"  # which counts only in a run that continues another


def code_hash(config: Mapping[str, Any]) -> str:
    """A digest of the sources as this process loaded them, or as it would load them now."""
    left_out = NOT_FOLLOWED if config.get("continue_from") else (*NOT_FOLLOWED, CONTINUING)
    files = imported_files([START, *modules_of(targets_in(hashed_keys(config)))], left_out)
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


def modules_of(targets: Iterable[str]) -> list[str]:
    return [target.rpartition(".")[0] for target in targets]


def imported_files(start: Iterable[str], left_out: tuple[str, ...]) -> dict[str, Path]:
    """By module: these files, and all of rcl's and the user's that they import in turn."""
    files: dict[str, Path] = {}
    waiting = set(start)
    met = set(waiting)
    while waiting:
        name = waiting.pop()
        if not (file := module_file(name)) or file.suffix != ".py":
            continue
        files[name] = file
        if not is_library(name):
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            new = imports_of(loaded_source(name, file), package) - met
            met |= new
            waiting |= {n for n in new if not is_within(n, left_out) and not is_library(n)}
    return files


def is_within(name: str, packages: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def is_library(name: str) -> bool:
    """Its version is recorded instead."""
    top = name.partition(".")[0]
    if top == "rcl" or top in stdlib_module_names:
        return top != "rcl"
    file = module_file(top)
    return bool(file and {"site-packages", "dist-packages"} & {*file.parts})


@cache
def imports_of(source: bytes, package: str) -> frozenset[str]:
    """The names that may be modules. A fault in the file is left for its import to report."""
    names: set[str] = set()
    with suppress(SyntaxError, ValueError, ImportError):
        for node in statements_in(ast.parse(source)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    return frozenset(names)


def statements_in(node: ast.AST) -> Iterator[ast.AST]:
    """Several times quicker than ast.walk, as no expression holds an import."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from statements_in(child)


def module_file(name: str) -> Path | None:
    """Found without importing the module or its packages. A notebook has none."""
    if name in modules:
        file = getattr(modules[name], "__file__", None)
        return Path(file) if file and Path(file).is_file() else None
    parent = modules.get(name.rpartition(".")[0])
    if parent and not hasattr(parent, "__path__"):  # a name within a module
        return None
    top, *inner = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None
