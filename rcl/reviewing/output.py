"""Write a review as three CSV files and one page."""

import base64
import csv
import hashlib
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from rcl.base.files import make_folder
from rcl.base.outputs import check_folder, replace_files
from rcl.base.pages import page_templates
from rcl.base.wording import as_text
from rcl.data.images.decode import Reading, fitted, read_image
from rcl.data.images.form import Form
from rcl.data.images.settings import Decoding
from rcl.prediction.heat_maps import heat_layer
from rcl.reviewing.findings import Candidate, Finding, Picture, class_in_question
from rcl.reviewing.reviewer import SHOWN_PER_LIST, Review

PAGE = "index.html"
HEADERS = {
    "mistakes.csv": ("path", "class", "kind", "label", "prediction", "confidence"),
    "suspect_labels.csv": ("path", "label", "suggested", "doubt"),
    "to_label.csv": ("path", "label", "suggested", "reason", "priority"),
}
CARD_SIDE, NEIGHBOUR_SIDE = 224, 96
HEAT_SIDE = 32  # the browser enlarges it


def check_out(out: Path) -> None:
    """Before the work, and not after it."""
    check_folder(out, (*HEADERS, PAGE))
    make_folder(out)


def write_review(review: Review, out: Path, *, title: str, form: Form) -> Path:
    check_out(out)
    blanks = [(picture, "", *rest) for picture, *rest in review.candidates]
    lists: list[Sequence[Sequence[Any]]] = [review.mistakes, review.suspects, blanks]
    texts = {name: as_csv(HEADERS[name], rows) for name, rows in zip(HEADERS, lists, strict=True)}
    texts[PAGE] = page(review, title, form)
    replace_files(
        out, {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    )
    return out / PAGE


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(header)
    for picture, *cells in rows:
        joined = ("|".join(x) if isinstance(x, tuple) else x for x in (picture.path, *cells))
        table.writerow(as_text(x) if isinstance(x, str) else f"{x:.4g}" for x in joined)
    return text.getvalue()


def page(review: Review, title: str, form: Form) -> str:
    """Each picture is in it once, as data that the script puts wherever it shows."""
    pictures: dict[str, dict[str, Any]] = {}
    readings: dict[str, Reading] = {}

    def add(picture: Picture, side: int, label: Sequence[str] | None) -> None:
        if picture.path not in pictures:
            jpeg, readings[picture.path] = thumbnail(picture, side, form.decoding)
            has_file = isinstance(picture.source, Path) and bool(jpeg)
            pictures[picture.path] = {"jpeg": jpeg, "has_file": has_file, "label": label}

    for finding in review.shown():
        add(finding.picture, CARD_SIDE, None if isinstance(finding, Candidate) else finding.label)
    for neighbours in review.neighbours.values():
        for picture, label in neighbours:
            add(picture, NEIGHBOUR_SIDE, label)
    places = {path: place for place, path in enumerate(pictures)}
    for path, facts in pictures.items():
        near = [places[each.picture.path] for each in review.neighbours.get(path, ())]
        facts |= {"path": path, "near": near}
    data = {
        "id": hashlib.sha256(repr((title, pictures)).encode()).hexdigest()[:16],
        "title": title,
        "classes": review.class_names,
        "multi_label": review.multi_label,
        "pictures": [*pictures.values()],
    }

    def heat_of(finding: Finding) -> dict[str, str] | None:
        path, name = (
            finding.picture.path,
            class_in_question(finding, multi_label=review.multi_label),
        )
        if not name or (path, name) not in review.heat:
            return None
        layer = heat_layer(review.heat[path, name], readings[path], form.fit, HEAT_SIDE)
        return {"name": name, "webp": encoded(layer, "WEBP", quality=60, alpha_quality=60)}

    templates = page_templates(__package__)
    templates.filters |= {"grouped": "{:,}".format, "listed": lambda x: ", ".join(x) or "none"}
    return templates.get_template("page.html").render(
        review=review,
        title=title,
        per_list=SHOWN_PER_LIST,
        places=places,
        data=data,
        heat_of=heat_of,
    )


def thumbnail(picture: Picture, side: int, decoding: Decoding) -> tuple[str, Reading]:
    reading = Reading(aspect=1)
    if isinstance(picture.source, Path):
        try:
            pixels, reading = read_image(picture.source, side, 3, "pad", decoding)
        except Exception:  # it is gone or damaged, and each decoder has errors of its own
            return "", reading
        image = Image.fromarray(pixels)
    elif picture.source is None:
        return "", reading
    else:
        image = fitted(Image.fromarray(picture.source.squeeze(2).numpy()), NEIGHBOUR_SIDE, "pad")
    return encoded(image, "JPEG", quality=75), reading


def encoded(image: Image.Image, kind: str, **settings: Any) -> str:
    content = io.BytesIO()
    image.save(content, kind, **settings)
    return base64.b64encode(content.getvalue()).decode()
