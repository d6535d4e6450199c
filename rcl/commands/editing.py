"""What the commands that change a kept model share."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rcl.base.errors import UserError
from rcl.base.wording import printable
from rcl.prediction.options import ModelParser, in_options, set_threads
from rcl.record.model_folder import is_kept, named_version

if TYPE_CHECKING:
    from rcl.classifier.versions import Edit


def edit_parser(name: str, description: str) -> ModelParser:
    parser = ModelParser(f"rcl {name}", description=description)
    parser.add_argument("run", metavar="MODEL", help="the model's folder")
    parser.add_threads()
    parser.set_defaults(device="auto", cache_root=None)
    return parser


@contextmanager
def edited(options: argparse.Namespace, *, may_be_new: bool = False) -> Iterator["Edit"]:
    """At its end the new version is saved, and told."""
    folder, number = named_version(options.run)
    if number is not None:
        remedy = f"Give {folder} alone." if is_kept(folder) else "Give another name."
        raise UserError(f"{options.run} names a version, which cannot change. {remedy}")
    from rcl.base.settings import HardwareSettings
    from rcl.classifier.ledger import Ledger
    from rcl.classifier.versions import Machine, editing

    set_threads(options)
    HardwareSettings(device=options.device)
    machine = Machine(
        device=options.device, cache_root=options.cache_root, tell=tell, shows_progress=True
    )
    with Ledger.opened(folder, may_be_new=may_be_new) as ledger, editing(ledger, machine) as edit:
        if not may_be_new and not edit.version.embedder:
            raise UserError(f"{folder} has no version yet. Repeat its rcl learn.")
        yield edit
        edit.remarks = [*map(in_options, edit.remarks)]
    tell(*edit.lines)


def tell(*lines: str) -> None:
    print(*map(printable, lines), sep="\n")
