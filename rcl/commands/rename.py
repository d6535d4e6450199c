"""rcl rename: give a class another name, or join it to another class."""

from collections.abc import Sequence

from rcl.commands.editing import edit_parser, edited


def command(argv: Sequence[str] | None) -> None:
    parser = edit_parser("rename", "Rename a class. If NEW exists, the two become one.")
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    options = parser.parse_args(argv)
    from rcl.classifier.settling import rename

    with edited(options) as edit:
        rename(edit, options.old, options.new)
