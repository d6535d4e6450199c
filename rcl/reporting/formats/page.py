"""The page, with its style and its figures inside it."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def as_page(**content: Any) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template("page.html").render(content)
