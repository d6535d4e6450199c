"""rcl learn: make a model, add images to it, or correct their labels."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rcl.base.errors import UserError
from rcl.base.wording import counted
from rcl.commands.editing import edit_parser, edited, tell
from rcl.data.own.columns import TableFormat
from rcl.data.own.listing import Earlier
from rcl.prediction.options import in_options, require_paths, table_format

if TYPE_CHECKING:
    from rcl.classifier.lessons import Lesson


def pair(text: str) -> list[float]:
    return [float(part) for part in text.strip("[]").split(",")]


def description(text: str) -> tuple[str, str]:
    name, described = text.split("=", 1)
    return name, described


def command(argv: Sequence[str] | None) -> None:
    parser = edit_parser("learn", "Make a model, add images to it, or correct their labels.")
    add = parser.add_argument
    add("images", nargs="*", metavar="IMAGES", help="class folders, a table or annotations")
    add(
        "--source",
        metavar="NAME",
        help="of the images that are new; by default, the name of IMAGES",
    )
    add(
        "--backbone",
        metavar="NAME",
        help="dinov2 at first; or siglip, or a timm or transformers model",
    )
    add(
        "--names", metavar="A,B,C", help="classes that need no image; a new model then takes siglip"
    )
    add(
        "--describe",
        action="append",
        default=[],
        type=description,
        metavar="CLASS=TEXT",
        help="what the text encoder reads in place of a class's name",
    )
    add("--weights", metavar="FILE", help="the backbone's, instead of the hub's")
    add("--image-size", type=int, metavar="PIXELS", help="224 at first")
    add("--precision", choices=["fp32", "int8"], help="fp32 at first; int8 is quicker on a CPU")
    add("--window", type=pair, metavar="CENTRE,WIDTH", help="the values that deep images show")
    add("--percentiles", type=pair, metavar="LOW,HIGH", help="or those of each deep image")
    add("--overrule", action="store_true", help="take these labels over later corrections")
    parser.add_table_option()
    parser.add_device()
    add("--cache-root", metavar="DIR", help="as a run's cache_root")
    options = parser.parse_intermixed_args(argv)
    keys = ("backbone", "weights", "image_size", "window", "percentiles", "precision")
    chosen = {key: getattr(options, key) for key in keys}
    names = [name for name in (options.names or "").split(",") if name.strip()]
    if not any([options.images, names, options.describe, *chosen.values()]):
        parser.error("Give the model's folder, and then the images to learn from")
    require_paths(*options.images, options.weights)
    coco = coco_settings(options)
    from rcl.classifier.adding import add_graph
    from rcl.classifier.learning import earlier_of, learn
    from rcl.classifier.recipe import Choices

    with table_format(options) as form, edited(options, may_be_new=True) as edit:
        files, lessons = edit.ledger.files(), []
        earlier = earlier_of(edit, files)
        for typed in options.images:
            lessons.append(lesson := lesson_in(typed, options, form, earlier, coco))
            earlier = after(earlier, lesson)
        choices = Choices(**chosen, needs_texts=bool(names or options.describe))
        learn(
            edit,
            lessons,
            files,
            choices,
            overrule=options.overrule,
            names=names,
            descriptions=dict(options.describe),
        )
        add_graph(edit.ledger, edit.version.embedder, edit.machine)


def coco_settings(options: argparse.Namespace) -> dict[str, Any]:
    """They leave `options.table`."""
    pairs = [setting.removeprefix("dataset.").partition("=")[::2] for setting in options.table]
    own: dict[str, Any] = {key: value for key, value in pairs if key in ("unannotated", "year")}
    options.table = [f"{key}={value}" for key, value in pairs if key not in own]
    if "year" in own:
        if not own["year"].isdecimal():
            raise UserError(f"--table year={own['year']} is no year. Give one such as 2017.")
        own["year"] = int(own["year"])
    return own


def lesson_in(
    typed: str,
    options: argparse.Namespace,
    form: TableFormat,
    earlier: Earlier | None,
    coco: dict[str, Any],
) -> "Lesson":
    from rcl.classifier.lessons import Lesson, read_listing

    path = Path(os.path.abspath(Path(typed).expanduser()))  # noqa: PTH100 (a link stays as it is)
    listing = read_listing(path, form, earlier, options.cache_root, **coco)
    kind = "multi-label" if listing.multi_label else "single-label"
    tell(
        f"Read {counted(len(listing.entries), 'image')} of "
        f"{counted(len(listing.class_names), 'class')}, {kind}, from {typed}",
        *map(in_options, listing.remarks),
    )
    return Lesson.of(listing, path, options.source)


def after(earlier: Earlier | None, lesson: "Lesson") -> Earlier:
    """The next images must suit these."""
    earlier = earlier or Earlier(class_names=(), multi_label=lesson.multi_label)
    return replace(earlier, class_names=(*earlier.class_names, *lesson.class_names))
