"""rcl forget: erase images, classes or sources from every version of a model."""

from collections.abc import Sequence
from pathlib import Path

from rcl.base.errors import UserError
from rcl.commands.editing import edit_parser, edited
from rcl.prediction.options import table_format

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")


def command(argv: Sequence[str] | None) -> None:
    parser = edit_parser(
        "forget",
        "Erase images and their copies from every version of a model, and from the caches. "
        "That cannot be undone.",
    )
    add = parser.add_argument
    add("images", nargs="*", metavar="IMAGES", help="files or folders, also deleted ones; a table")
    for option, plural, metavar, meaning in (
        ("class", "classes", "NAME", "a class; in a single-label model, with its images"),
        ("group", "groups", "ID", "the images of a patient or another group"),
        ("source", "sources", "NAME", "the images or the sums that came under this name"),
    ):
        add(f"--{option}", dest=plural, action="append", default=[], metavar=metavar, help=meaning)
    parser.add_table_option()
    add("--cache-root", metavar="DIR", help="a further cache to erase them from")
    options = parser.parse_intermixed_args(argv)
    if not (options.images or options.classes or options.groups or options.sources):
        parser.error("Give the images, or --class, --group or --source")
    if "" in options.images:  # as an unset variable gives, which would mean the whole folder
        raise UserError("One of the images' paths is empty. Check the command.")
    from rcl.classifier.forgetting import forget
    from rcl.data.own.files import image_files
    from rcl.data.own.listing import clean_name
    from rcl.data.own.table import listed_files

    paths = [Path(typed).expanduser() for typed in options.images]
    with table_format(options) as form, edited(options) as edit:
        known, images = edit.ledger.files().latest, list[Path]()
        for path in paths:
            if path.suffix.lower() in TABLE_SUFFIXES:
                images += listed_files(path.absolute(), form, known, options.cache_root)
            else:
                images += image_files([path])
        forget(
            edit,
            images,
            folders=[path for path in paths if not path.is_file()],
            classes=[*map(clean_name, options.classes)],
            groups=[*map(clean_name, options.groups)],
            sources=options.sources,
        )
