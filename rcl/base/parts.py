"""A user's callable as a part of a run, and how a record describes one."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property, partial
from importlib import import_module
from typing import Any

from rcl.base.errors import UserError

Description = dict[str, Any]  # `_target_`, and the settings as plain data


@dataclass(frozen=True)
class Part:
    make: Callable[..., Any] = field(compare=False)
    target: str  # its import path
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, make: Callable[..., Any], /, **settings: Any) -> "Part":
        return cls(make, path_of(make), settings)

    def names(self, argument: str) -> bool:
        return argument in inspect.signature(self.make).parameters

    def build(self, **offered: Any) -> Any:
        """Call it with its settings, and with those offers that it names."""
        arguments = {key: value for key, value in offered.items() if self.names(key)}
        arguments |= self.settings
        self.check_arguments(**arguments)
        return self.make(**arguments)

    def check_arguments(self, /, *arguments: Any, **settings: Any) -> None:
        try:
            inspect.signature(self.make).bind(*arguments, **settings)
        except TypeError as error:
            raise UserError(
                f"The settings do not fit {self.target}: {error}.\n"
                "Each setting in its YAML file must be one of its arguments, and the reverse."
            ) from error

    @cached_property
    def function(self) -> Callable[..., Any]:
        """A class is built from the settings. A function gets them after its own arguments."""
        return self.build() if inspect.isclass(self.make) else partial(self.make, **self.settings)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def describe(self) -> Description:
        return {"_target_": self.target, **described(self.settings)}


def locate(target: str, owner: str) -> Any:
    """What an import path from the user's own config names."""
    module, _, name = target.rpartition(".")
    try:
        found = getattr(import_module(module), name, None)
    except (ImportError, SyntaxError) as error:
        raise UserError(f"{owner}: {module} cannot be imported: {error}. Correct it.") from error
    if not callable(found):
        raise UserError(f"{owner}: {module} has no {name}. Correct its _target_.")
    return found


def path_of(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}.{named.__qualname__}"


def registered_name(target: str) -> str:
    """A part of rcl is stored and hashed by its own name, so that its module can move."""
    return target.rpartition(".")[2] if target.startswith("rcl.") else target


def described(value: Any) -> Any:
    """As plain data. An object is known by its class, and by its fields if it is a dataclass."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return {key: described(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [described(part) for part in value]
    if isinstance(value, Part):
        return value.describe()
    if isinstance(value, partial):
        return {**described(value.func), **described(value.keywords)}
    if is_dataclass(value) and not isinstance(value, type):
        settings = {key.name: getattr(value, key.name) for key in fields(value)}
        return {"_target_": path_of(value), **described(settings)}
    if hasattr(value, "tolist"):  # NumPy's and torch's numbers
        return value.tolist()
    return {"_target_": path_of(value)}
