"""rcl share: a model's sums, for another site."""

from collections.abc import Sequence
from pathlib import Path

from rcl.commands.editing import tell
from rcl.prediction.options import ModelParser, set_threads
from rcl.record.model_folder import named_version


def command(argv: Sequence[str] | None) -> None:
    parser = ModelParser(
        "rcl share",
        description="Write the sums of a model's features, which rcl merge adds to another model. "
        "Classes that are too small to hide an image are left out.",
    )
    parser.add_argument("model", metavar="MODEL", help="the model's folder, or MODEL@3")
    parser.add_argument("file", metavar="FILE")
    parser.add_threads()
    options = parser.parse_args(argv)
    folder, number = named_version(options.model)
    from rcl.classifier.ledger import Ledger
    from rcl.classifier.sites import share

    set_threads(options)
    with Ledger.opened(folder) as ledger:
        tell(*share(ledger, number, Path(options.file).expanduser()))
