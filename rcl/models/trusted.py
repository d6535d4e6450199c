"""The user's own code, from which alone a saved model may be rebuilt.

A model may be a stranger's. So a name in it only picks among what the user's own config files
name, and its settings hold no path or address that those files lack.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml
from torch import nn

from rcl.base.config_dirs import ConfigDirs, open_config_dirs
from rcl.base.errors import UserError, first_line
from rcl.base.parts import Part, locate
from rcl.base.state import leaves
from rcl.record.code import imported_files, is_library, is_within, modules_of, targets_in

# Not the folder's every file, since run folders may lie within it.
GROUP_FOLDERS = ("backbone", "head", "strategy", "buffer", "dataset", "experiment", "tuned")
PLAIN_WORD = re.compile(r"[\w+-]*")


class TrustedCode:
    def __init__(
        self, config_dir: ConfigDirs = None, parts: Iterable[Callable[..., Any]] = ()
    ) -> None:
        given = [part if isinstance(part, Part) else Part.of(part) for part in parts]
        self.callables = {part.target: part.make for part in given}
        files = [file for folder in open_config_dirs(config_dir) for file in configs_in(folder)]
        self.targets = set(targets_in(files))
        self.texts = set(texts_in([files, [dict(part.settings) for part in given]]))

    def part(self, stored: Mapping[str, Any], role: str) -> Part:
        settings = dict(stored)
        target = settings.pop("_target_")
        self.check_settings(settings, role)
        if target in self.callables:
            return Part(self.callables[target], target, settings)
        if target in self.targets:
            return Part(locate(target, f"The model's {role}"), target, settings)
        return Part(self.module_class(target, role), target, settings)

    def module_class(self, target: str, role: str) -> type[nn.Module]:
        """A class that is defined in a file of the user's, as a strategy's own head is."""
        module, _, name = target.rpartition(".")
        is_users = not is_library(module) and not is_within(module, ["rcl"])
        if is_users and module in imported_files(modules_of(self.targets), left_out=("rcl",)):
            found = getattr(import_module(module), name, None)
            is_module = isinstance(found, type) and issubclass(found, nn.Module)
            if is_module and found.__module__ == module:
                return found  # type: ignore[return-value]
        raise UserError(
            f"The model's {role} is {target!r}, which is not part of rcl. Give the folder of its "
            "config file and code as --config-dir."
        )

    def check_settings(self, settings: Mapping[str, Any], role: str) -> None:
        for text in texts_in(dict(settings)):
            if not PLAIN_WORD.fullmatch(text) and text not in self.texts:
                raise UserError(
                    f"The model's {role} has the setting {text!r}, which no file of yours holds. "
                    "If you trust it, write it into that part's YAML file under --config-dir."
                )


def configs_in(folder: Path) -> Iterator[Any]:
    for file in (file for group in GROUP_FOLDERS for file in (folder / group).rglob("*.yaml")):
        try:
            yield yaml.safe_load(file.read_bytes())
        except (OSError, yaml.YAMLError) as error:
            raise UserError(f"Cannot read {file}: {first_line(error)}. Correct it.") from error


def texts_in(content: Any) -> Iterator[str]:
    return (leaf for leaf in leaves(content) if isinstance(leaf, str))
