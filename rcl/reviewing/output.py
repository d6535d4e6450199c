"""Write a review as three CSV files and one page."""

import base64
import csv
import io
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image

from rcl.base.files import make_folder
from rcl.base.outputs import check_folder, replace_files
from rcl.base.pages import page_templates
from rcl.base.wording import as_text
from rcl.data.images.decode import fitted, read_image
from rcl.data.images.settings import Decoding
from rcl.reviewing.findings import Picture
from rcl.reviewing.reviewer import Review

PAGE = "index.html"
HEADERS = {
    "mistakes.csv": ("path", "class", "kind", "label", "prediction", "confidence"),
    "suspect_labels.csv": ("path", "label", "suggested", "doubt"),
    "to_label.csv": ("path", "label", "suggested", "reason", "priority"),
}
THUMBNAIL_SIDE = 96
# What the page shows. The CSV files have all rows.
SHOWN_MISTAKES, MOST_PER_CLASS, SHOWN_PER_LIST = 2000, 12, 200


def check_out(out: Path) -> None:
    """Before the work, and not after it."""
    check_folder(out, (*HEADERS, PAGE))
    make_folder(out)


def write_review(review: Review, out: Path, *, title: str, decoding: Decoding) -> Path:
    check_out(out)
    blanks = [(picture, "", *rest) for picture, *rest in review.candidates]
    lists: list[Sequence[Sequence[Any]]] = [review.mistakes, review.suspects, blanks]
    texts = {name: as_csv(HEADERS[name], rows) for name, rows in zip(HEADERS, lists, strict=True)}
    texts[PAGE] = page(review, title, decoding)
    replace_files(
        out, {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    )
    return out / PAGE


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(header)
    for picture, *cells in rows:
        table.writerow(
            as_text(x) if isinstance(x, str) else f"{x:.4g}" for x in (picture.path, *cells)
        )
    return text.getvalue()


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
