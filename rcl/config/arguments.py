"""Turn what a person types into what Hydra's override grammar needs."""

import os
import re
from dataclasses import fields
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from rcl.base.errors import UserError
from rcl.config.schema import RunSchema

# Taken as typed: Hydra would refuse `Photos (2)`, and turn `2024_01` into a number.
TEXT_KEYS = (
    "out",
    "continue_from",
    "data_root",
    "cache_root",
    "logger.project",
    "logger.entity",
    "logger.group",
    "logger.save_dir",
    "backbone.weights",
    *("dataset.path", "dataset.image_root", "dataset.split_indices"),
    *("dataset.label_separator", "dataset.no_label"),
    *(f"dataset.{role}_column" for role in ("image", "label", "split", "task", "domain", "group")),
)
SWEPT_PATHS = ("dataset.path", "continue_from", "backbone.weights")
# In such text, `${` begins an interpolation only before a resolver or a setting.
INTERPOLATION = re.compile(
    r"\$\{(?:(?:oc\.\w+|now|hydra):|(?:"
    + "|".join(key.name for key in fields(RunSchema))
    + r")[.}])"
)
UNSUPPORTED = {
    "hydra.run.dir": "has no effect, as rcl names its own folders. Use out=DIR.",
    "hydra.job.chdir": "is not supported, as paths are taken from where you are. Leave it out.",
    "hydra.searchpath": "is not supported. Give --config-dir once for each folder.",
}
# The lists of such names, by how they begin. dataset.tasks=[50,10] holds numbers.
NAME_LISTS = {
    "dataset.tasks": r"\s*\[\s*\[",
    **dict.fromkeys(["dataset.class_columns", "dataset.exclude_classes"], r"\s*\["),
}
QUOTED_NAME = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
LISTED_NAME = re.compile(rf"({QUOTED_NAME})|[^\s\[\],](?:[^\[\],]*[^\s\[\],])?")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def is_for_hydra(argument: str) -> bool:
    return argument.lstrip("+~").startswith(("hydra.", "hydra/"))


def rewrite(argument: str) -> str:
    """A second call changes nothing, so a sweep can apply it again to each job's own values."""
    key, _, value = argument.lstrip("+~").partition("=")
    if key in UNSUPPORTED and value.lower() != "false":
        raise UserError(f"{key} {UNSUPPORTED[key]}")
    if is_for_hydra(argument):
        return argument
    if not re.fullmatch(r"\w[\w.-]*", key) or not (value or argument.startswith("~")):
        raise UserError(f"'{argument}' is not a setting. Write key=value, as in strategy=er.")
    if argument.startswith("~"):
        return f"~{key}"
    is_folder = key == "backbone.model" and "/" in value and "," not in value
    if (key in TEXT_KEYS or is_folder) and not re.fullmatch(r"'.*'|\".*\"|null", value):
        is_meant = INTERPOLATION.search(value) and "\\${" not in value
        value = QuotedString(value, Quote.single).with_quotes() if is_meant else quoted(value)
    if key in NAME_LISTS and re.match(NAME_LISTS[key], value):
        value = LISTED_NAME.sub(lambda name: name[1] or quoted(name[0]), value)
    if key == "imbalance_ratio" and NUMBER.fullmatch(value):  # a group takes only names
        key = "imbalance_ratio.value"
    return f"{'+' * (argument.startswith('+') and '.' in key)}{key}={value}"


def with_paths_listed(argument: str) -> str:
    """`a,b` is a sweep over two paths, unless the comma is part of one path's name."""
    key, _, value = argument.partition("=")
    paths = [Path(path).expanduser() for path in value.split(",") if path]
    if key not in SWEPT_PATHS or len(paths) < 2 or os.path.exists(Path(value).expanduser()):  # noqa: PTH110
        return argument
    if not any(map(os.path.exists, paths)):
        return argument
    return f"{key}={','.join(quoted(str(path)) for path in paths)}"


def quoted(text: str) -> str:
    return QuotedString(literal_text(text), Quote.single).with_quotes()


def literal_text(text: str) -> str:
    """In the form that OmegaConf does not interpolate."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
