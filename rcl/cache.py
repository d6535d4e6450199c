"""python -m rcl.cache: see and clear the decoded images and the features that runs have cached."""

import argparse
import sys
from collections.abc import Sequence
from datetime import date

from rich.filesize import decimal

from rcl.base.command_line import exit_status
from rcl.base.errors import UserError, suggestion
from rcl.base.wording import counted, printable
from rcl.data.location import find_cache_root
from rcl.features.cache import KINDS, cache_entries


def command(argv: Sequence[str] | None) -> None:
    description = "List the caches, or delete some. A run makes again what it needs."
    parser = argparse.ArgumentParser("python -m rcl.cache", description=description)
    parser.add_argument("--cache-root", metavar="DIR", help="as the run's cache_root")
    parser.add_argument(
        "--clear",
        nargs="*",
        metavar="NAME",
        help=f"delete these listed caches, all {' or all '.join(KINDS)}, or with no name all",
    )
    options = parser.parse_args(argv)
    root = find_cache_root(options.cache_root)
    entries = cache_entries(root)
    if options.clear:
        known = [*KINDS, *(entry.folder.name for entry in entries)]
        for name in options.clear:
            if name not in known:
                raise UserError(f"{root} has no cache {name}. {suggestion(name, known)}")
        entries = [entry for entry in entries if {entry.kind, entry.folder.name} & {*options.clear}]
    for entry in entries:
        if options.clear is not None:
            entry.delete()
        size, day = decimal(entry.size), date.fromtimestamp(entry.changed)
        print(printable(f"{entry.kind:9}{size:>10}  {day}  {entry.folder.name}"))
    total = f"{counted(len(entries), 'cache')}, {decimal(sum(e.size for e in entries))}"
    print(printable(f"{'Found' if options.clear is None else 'Deleted'} {total}, in {root}"))


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    return exit_status(lambda: command(argv))


if __name__ == "__main__":
    sys.exit(main())
