"""The page, with its style and its figures inside it."""

import base64
from typing import Any

from rcl.base.pages import page_templates


def as_page(**content: Any) -> str:
    templates = page_templates(__package__)
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template("page.html").render(content)
