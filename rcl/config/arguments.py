"""Turn what a person types into what Hydra's override grammar needs."""

import re

from hydra.core.override_parser.types import Quote, QuotedString

from rcl.errors import UserError

# Taken as typed: Hydra would refuse `Photos (2)`, and turn `2024_01` into a number.
TEXT_KEYS = (
    "out",
    "continue_from",
    "data_root",
    "cache_root",
    "logger.project",
    "logger.entity",
    "backbone.weights",
)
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
        literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)  # or OmegaConf would interpolate it
        value = QuotedString(literal, Quote.single).with_quotes()
    if key == "imbalance_ratio" and NUMBER.fullmatch(value):  # a group takes only names
        key = "imbalance_ratio.value"
    return f"{key}={value}"
