"""A figure as it is drawn, and once it is rendered."""

import io
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # a report without figures need not wait for Matplotlib
    from matplotlib.figure import Figure

PAGE_PIXELS_PER_INCH = 110


class Drawing(NamedTuple):
    name: str
    title: str
    caption: str
    figure: "Figure"


class Picture(NamedTuple):
    name: str  # of its files
    title: str
    caption: str
    png: bytes
    pdf: bytes
    width: int  # on the page, in CSS pixels


class Lot(NamedTuple):
    benchmark_name: str
    pictures: list[Picture]
    skipped: list[str]  # a message for each damaged file


def rendered(drawing: Drawing, prefix: str) -> Picture:
    name, title, caption, figure = drawing
    png, pdf = io.BytesIO(), io.BytesIO()
    # Laid out once, as a figure that keeps its engine does it again for each format.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(png, format="png")
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    width = round(PAGE_PIXELS_PER_INCH * figure.get_figwidth())
    return Picture(f"{prefix}-{name}", title, caption, png.getvalue(), pdf.getvalue(), width)
