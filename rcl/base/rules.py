"""Checks on single values, shared by the config files and the Python objects."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import fields
from numbers import Real
from typing import Any, Literal, get_args, get_origin

from rcl.base.errors import UserError, suggestion

BOUNDS = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}


def check_choice(key: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise UserError(f"{key}={value} is not known. {suggestion(str(value), map(str, choices))}")


def check_number(key: str, value: Any) -> None:
    if value is None:
        raise UserError(f"{key} has no value. Give a number.")
    if not isinstance(value, Real):
        raise UserError(f"{key}={value!r} is not a number. Give one, without quotes.")


def check_range(key: str, value: Any, **bounds: float) -> None:
    """Refuse a number that is not finite or breaks a bound, given by a name in BOUNDS."""
    check_number(key, value)
    if value in (math.inf, -math.inf) or not all(BOUNDS[b](value, bounds[b]) for b in bounds):
        wanted = " and ".join(f"{name.replace('_', ' ')} {at}" for name, at in bounds.items())
        raise UserError(f"{key}={value} is out of range. Give a number that is {wanted}.")


def check_allowed(group: str, settings: Mapping[str, Any], allowed: Mapping[str, Any]) -> None:
    """`allowed` holds a list of choices, or bounds, for some of the settings."""
    for key, rule in allowed.items():
        if key in settings and isinstance(rule, list):
            check_choice(f"{group}.{key}", settings[key], rule)
        elif key in settings and isinstance(rule, dict) and rule.keys() <= {*BOUNDS, "or_null"}:
            if settings[key] is not None or not rule.get("or_null"):
                bounds = {name: at for name, at in rule.items() if name in BOUNDS}
                check_range(f"{group}.{key}", settings[key], **bounds)
        else:
            raise UserError(
                f"{group}.allowed.{key} must name a setting of the same file, and hold a list of "
                f"choices or the bounds {', '.join(BOUNDS)}."
            )


def check_literal_fields(group: str, instance: Any) -> None:
    """Hold a dataclass to its Literal annotations, so that a misspelt option never passes."""
    for field in fields(instance):
        if get_origin(field.type) is Literal:
            value = getattr(instance, field.name)
            check_choice(f"{group}.{field.name}", value, get_args(field.type))
