"""Write a review as three CSV files and one page."""

import base64
import csv
import io
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image

from rcl.base.errors import UserError
from rcl.base.files import atomic_write, make_folder
from rcl.base.pages import page_templates
from rcl.base.wording import as_text
from rcl.data.images.decode import fitted, read_image
from rcl.data.images.settings import Decoding
from rcl.data.own.table import TO_LABEL_COLUMNS
from rcl.reviewing.findings import Picture
from rcl.reviewing.reviewer import Review

THUMBNAIL_SIDE = 96
# What the page shows. The CSV files have all rows.
SHOWN_MISTAKES, MOST_PER_CLASS, SHOWN_PER_LIST = 2000, 12, 200


def check_folder(out: Path) -> None:
    """A list that someone has begun to fill in is never replaced."""
    file = out / "to_label.csv"
    if file.exists():
        rows = list(
            csv.reader(io.StringIO(file.read_text("utf-8-sig", errors="replace"), newline=""))
        )
        if rows[:1] != [list(TO_LABEL_COLUMNS)] or any(any(row[1:2]) for row in rows[1:]):
            raise UserError(f"{file} has been filled in. Move it away, or give another --out.")
    make_folder(out)


def write_review(review: Review, out: Path, *, title: str, decoding: Decoding) -> Path:
    check_folder(out)
    write_csv(
        out / "mistakes.csv",
        ("path", "class", "kind", "label", "prediction", "confidence"),
        review.mistakes,
    )
    write_csv(out / "suspect_labels.csv", ("path", "label", "suggested", "doubt"), review.suspects)
    blanks = [(picture, "", *rest) for picture, *rest in review.candidates]
    write_csv(out / "to_label.csv", TO_LABEL_COLUMNS, blanks)
    atomic_write(
        out / "index.html", page(review, title, decoding).encode(errors="backslashreplace")
    )
    return out / "index.html"


def write_csv(file: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(header)
    for picture, *cells in rows:
        table.writerow(
            as_text(x) if isinstance(x, str) else f"{x:.4g}" for x in (picture.path, *cells)
        )
    atomic_write(file, text.getvalue().encode(errors="backslashreplace"))


def page(review: Review, title: str, decoding: Decoding) -> str:
    @cache
    def of_file(file: Path) -> str:
        try:
            return as_jpeg(Image.fromarray(read_image(file, THUMBNAIL_SIDE, 3, "pad", decoding)[0]))
        except Exception:  # it is gone or damaged, and each decoder has errors of its own
            return ""

    def thumbnail(picture: Picture) -> str:
        if isinstance(picture.source, Path):
            return of_file(picture.source)
        if picture.source is None:
            return ""
        image = Image.fromarray(picture.source.squeeze(2).numpy())
        return as_jpeg(fitted(image, THUMBNAIL_SIDE, "pad"))

    templates = page_templates(__package__)
    templates.filters |= {"thumbnail": thumbnail, "grouped": "{:,}".format}
    with_mistakes = max(1, sum(bool(each.mistakes) for each in review.classes))
    per_class = max(1, min(MOST_PER_CLASS, SHOWN_MISTAKES // with_mistakes))
    return templates.get_template("page.html").render(
        review=review, title=title, per_class=per_class, per_list=SHOWN_PER_LIST
    )


def as_jpeg(image: Image.Image) -> str:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=75)
    return base64.b64encode(content.getvalue()).decode()
