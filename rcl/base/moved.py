"""The import paths of earlier releases. Each gives the very module that has taken its place."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

# A package's entry covers its modules. None is a package that has been dissolved.
MOVED: dict[str, str | None] = {
    "rcl.command_line": "rcl.base.command_line",
    "rcl.errors": "rcl.base.errors",
    "rcl.files": "rcl.base.files",
    "rcl.heap": "rcl.base.heap",
    "rcl.rules": "rcl.base.rules",
    "rcl.seeds": "rcl.base.seeds",
    "rcl.settings": "rcl.base.settings",
    "rcl.spreadsheet_text": "rcl.base.spreadsheet_text",
    "rcl.state": "rcl.base.state",
    "rcl.tensor_files": "rcl.base.tensor_files",
    "rcl.wording": "rcl.base.wording",
    "rcl.training.signals": "rcl.base.signals",
    "rcl.config.cluster": "rcl.launch.cluster",
    "rcl.config.job": "rcl.launch.job",
    "rcl.config.launched": "rcl.launch.launched",
    "rcl.config.prefetch": "rcl.launch.prefetch",
    "rcl.config.slots": "rcl.launch.slots",
    "rcl.config.slurm_queue": "rcl.launch.slurm_queue",
    "rcl.config.sweep": "rcl.launch.sweep",
    "rcl.config.tally": "rcl.launch.tally",
    "rcl.config.workers": "rcl.launch.workers",
    "rcl.results": None,
    "rcl.results.folder": "rcl.record.folder",
    "rcl.results.formatting": "rcl.record.formatting",
    "rcl.results.identity": "rcl.record.identity",
    "rcl.results.provenance": "rcl.record.provenance",
    "rcl.results.sources": "rcl.record.sources",
    "rcl.results.sweep_name": "rcl.record.sweep_name",
    "rcl.results.watcher": "rcl.record.watcher",
    "rcl.results.pace": "rcl.loggers.pace",
    "rcl.results.terminal": "rcl.loggers.terminal",
    "rcl.results.wandb_dashboard": "rcl.loggers.wandb_dashboard",
    "rcl.results.wandb_run": "rcl.loggers.wandb_run",
    "rcl.results.wandb_view": "rcl.loggers.wandb_view",
    "rcl.results.report": "rcl.reporting",
    "rcl.results.wandb_upload": "rcl.reporting.wandb_upload",
}


def present_path(old: str) -> str | None:
    if old in MOVED:
        return MOVED[old]
    package, _, name = old.rpartition(".")
    moved_package = present_path(package) if package else None
    return f"{moved_package}.{name}" if moved_package else None


class OldPathFinder(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        present = present_path(name)
        if present:
            return ModuleSpec(name, self) if find_spec(present) else None
        return ModuleSpec(name, self, is_package=True) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        if present := present_path(module.__name__):
            sys.modules[module.__name__] = import_module(present)
