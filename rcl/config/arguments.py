"""Turn what a person types into what Hydra's override grammar needs."""

import re

from hydra.core.override_parser.types import Quote, QuotedString

from rcl.base.errors import UserError

# Taken as typed: Hydra would refuse `Photos (2)`, and turn `2024_01` into a number.
TEXT_KEYS = (
    "out",
    "continue_from",
    "data_root",
    "cache_root",
    "logger.project",
    "logger.entity",
    "logger.group",
    "backbone.weights",
    *("dataset.path", "dataset.image_root", "dataset.label_separator", "dataset.no_label"),
    *(f"dataset.{role}_column" for role in ("image", "label", "split", "task", "domain", "group")),
)
# The lists of such names, by how they begin. dataset.tasks=[50,10] holds numbers.
NAME_LISTS = {"dataset.tasks": r"\s*\[\s*\[", "dataset.class_columns": r"\s*\["}
QUOTED_NAME = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
LISTED_NAME = re.compile(rf"({QUOTED_NAME})|[^\s\[\],](?:[^\[\],]*[^\s\[\],])?")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def is_for_hydra(argument: str) -> bool:
    return argument.lstrip("+~").startswith(("hydra.", "hydra/"))


def rewrite(argument: str) -> str:
    """A second call changes nothing, so a sweep can apply it again to each job's own values."""
    if argument.lstrip("+").startswith("hydra.run.dir="):
        raise UserError("hydra.run.dir has no effect, as rcl names its own folders. Use out=DIR.")
    if is_for_hydra(argument):
        return argument
    key, _, value = argument.lstrip("+").partition("=")
    if not value or not re.fullmatch(r"\w[\w.-]*", key):
        raise UserError(f"'{argument}' is not a setting. Write key=value, as in strategy=er.")
    if key in TEXT_KEYS and not re.fullmatch(r"'.*'|\".*\"|null", value):
        value = quoted(value)
    if key in NAME_LISTS and re.match(NAME_LISTS[key], value):
        value = LISTED_NAME.sub(lambda name: name[1] or quoted(name[0]), value)
    if key == "imbalance_ratio" and NUMBER.fullmatch(value):  # a group takes only names
        key = "imbalance_ratio.value"
    return f"{key}={value}"


def quoted(text: str) -> str:
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # or OmegaConf would interpolate it
    return QuotedString(literal, Quote.single).with_quotes()
