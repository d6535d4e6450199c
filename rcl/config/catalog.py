"""The config files that Hydra can see, and their composition."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from rcl.base.config_dirs import CONF_FOLDER, ConfigDirs, open_config_dirs
from rcl.base.errors import UserError, first_line, suggestion
from rcl.config.schema import RunSchema

Choices = Mapping[str, str]  # each group's option. An empty one takes the group out


def nearest(size: float, by_size: Mapping[float, Any]) -> Any:
    return by_size[min(by_size, key=lambda listed: abs(float(listed) - size))]


def by_labels(single: Any, multi: Any, *, _root_: DictConfig) -> Any:
    return multi if _root_.dataset.traits.labels == "multi_label" else single


def has_own_files(reads: str | None, path: object) -> bool:
    return reads in ("folder", "table") or (reads == "annotations" and bool(path))


def own_images(own: Any, published: Any, *, _root_: DictConfig) -> Any:
    """By whether the data set is a user's, or one that rcl ships with its protocol."""
    dataset = _root_.dataset
    if has_own_files(OmegaConf.select(dataset, "traits.reads"), dataset.get("path")):
        return own
    return published if str(dataset.get("_target_")).startswith("rcl.") else own


def recipe(key: str, usual: Any, *, _root_: DictConfig) -> Any:
    return OmegaConf.select(_root_, f"strategy.traits.recipe.{key}", default=usual)


ConfigStore.instance().store("run_schema", RunSchema)
OmegaConf.register_new_resolver("nearest", nearest, replace=True)
OmegaConf.register_new_resolver("by", lambda key, values: values[key], replace=True)
OmegaConf.register_new_resolver("by_labels", by_labels, replace=True)
OmegaConf.register_new_resolver("own_images", own_images, replace=True)
OmegaConf.register_new_resolver("recipe", recipe, replace=True)
OmegaConf.register_new_resolver("home", lambda path: str(Path(path).expanduser()), replace=True)


def as_overrides(groups: Choices) -> list[str]:
    return [f"{group}={option}" if option else f"~{group}" for group, option in groups.items()]


class Catalog:
    def __init__(self, loader: ConfigLoader) -> None:
        self.loader = loader
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    @classmethod
    def open(cls, config_dir: ConfigDirs = None) -> "Catalog":
        """A user's folders come before the packaged files, and their code can be imported."""
        setup_globals()
        search_path = create_config_search_path(f"file://{CONF_FOLDER}")
        for folder in open_config_dirs(config_dir):
            search_path.prepend("user", f"file://{folder}", "main")
        return cls(ConfigLoaderImpl(search_path))

    def parse(self, argument: str) -> Override:
        try:
            return OverridesParser.create(self.loader).parse_overrides([argument])[0]
        except HydraException as error:
            raise UserError(
                f"Cannot read '{argument}': {first_line(error)}.\n"
                "Put a value with special characters in quotes, as in \"key='a (b)'\"."
            ) from error

    def check_option(self, group: str, option: str) -> None:
        options = self.loader.get_group_options(group)
        if option not in options:
            other = {
                "imbalance_ratio": " Or give a number up to 1.",
                "backbone": f" For a timm model, give backbone=timm backbone.model={option}.",
            }.get(group, "")
            raise UserError(f"{group}={option} is not known. {suggestion(option, options)}{other}")

    def is_users(self, config_path: str) -> bool:
        sources = self.loader.get_sources()
        return any(each.provider == "user" and each.is_config(config_path) for each in sources)

    def chosen(self, groups: Choices) -> DictConfig:
        return self.compose(as_overrides(groups))

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
        """The result is shared between callers: copy it before changing it."""
        key = (mode.name, *overrides)
        if key not in self._composed:
            with explained():
                self._composed[key] = self.loader.load_configuration("config", [*overrides], mode)
        return self._composed[key]


@contextmanager
def explained() -> Iterator[None]:
    """Tell a fault in a config file in one line."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        cause = error.__cause__ or error
        where = f" at {key}" if (key := getattr(cause, "full_key", None)) else ""
        text = " ".join(str(error).split()) if isinstance(error, YAMLError) else first_line(error)
        detail = f" ({first_line(cause)})" if cause is not error else ""
        raise UserError(f"The config has a fault{where}: {text}{detail}. Correct it.") from error
