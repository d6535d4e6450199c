"""rcl merge: add other sites' sums to a model."""

from collections.abc import Sequence
from pathlib import Path

from rcl.commands.editing import edit_parser, edited
from rcl.prediction.options import require_paths


def command(argv: Sequence[str] | None) -> None:
    parser = edit_parser("merge", "Add the sums that rcl share has written to a model.")
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument(
        "--source",
        metavar="NAME",
        help="for rcl forget; by default, the file's name without suffix",
    )
    options = parser.parse_intermixed_args(argv)
    if options.source and len(options.files) > 1:
        parser.error("--source names the sums of one file")
    require_paths(*options.files)
    from rcl.classifier.sites import merge

    with edited(options) as edit:
        merge(edit, [Path(file).expanduser() for file in options.files], options.source)
