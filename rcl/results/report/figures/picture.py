"""A figure once it is drawn."""

from typing import NamedTuple


class Picture(NamedTuple):
    name: str  # of its files
    title: str
    caption: str
    png: bytes
    pdf: bytes
    width: int  # on the page, in CSS pixels
