"""Write a version at the end of an edit, and open one for use."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from rcl.base.array_files import array_file, load_record
from rcl.base.errors import UserError
from rcl.base.heap import trim_heap
from rcl.base.tensor_files import load_tensors
from rcl.base.wording import counted
from rcl.classifier.account import recalls_of, roster_remarks, score_lines
from rcl.classifier.contents import Contents
from rcl.classifier.fitting import Fitted, Fitting, fit_contents
from rcl.classifier.ledger import Ledger, Version
from rcl.classifier.naming import read_new_names
from rcl.record.migrations import LEDGER_FORMAT, is_torch_file


@dataclass(frozen=True, kw_only=True)
class Machine:
    device: str = "auto"
    cache_root: str | Path | None = None
    tell: Callable[[str], None] = lambda _: None  # gets each line that cannot wait for the end
    shows_progress: bool = False


@dataclass
class Edit:
    """Whoever changes the ledger says so in `changes`, or no version is written."""

    ledger: Ledger
    machine: Machine
    version: Version  # the one to come
    changes: list[str] = field(default_factory=list)  # for the history, so they name no picture
    remarks: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # for the user, once it is saved


@contextmanager
def editing(ledger: Ledger, machine: Machine) -> Iterator[Edit]:
    erase_remains(ledger)  # in case the last command was stopped before it could
    with ledger.writing(machine.tell):
        version = ledger.version()
        earlier = stored_fit(ledger, version)
        before = recalls_of(earlier) if earlier else {}
        version.number += 1
        edit = Edit(ledger, machine, version)
        yield edit
        if edit.changes:
            write_version(edit, before)
        else:
            edit.lines = [*edit.remarks, f"Nothing has changed since version {version.number - 1}."]
    erase_remains(ledger)


def erase_remains(ledger: Ledger) -> None:
    """SQLite leaves old copies of a row in its free space, until the file is written anew."""
    with ledger.failures_told():
        if not ledger.is_empty() and ledger.fact("has_remains"):
            ledger.execute("VACUUM")
            ledger.set_fact("has_remains", False)


def write_version(edit: Edit, before: dict[str, float]) -> None:
    ledger, version = edit.ledger, edit.version
    trim_heap()
    contents = Contents.of(ledger, version, may_stream=True)
    contents.keep_spread(ledger)
    roster, change = contents.roster, ", ".join(edit.changes)
    version.id, version.time = uuid.uuid4().hex, datetime.now(UTC).isoformat(timespec="seconds")
    version.change, version.score = change[0].upper() + change[1:], None
    version.images = len(roster.trained) + sum(site.images for site in roster.sites)
    version.classes = len(roster.class_names)
    edit.lines = [f"{version.change}.", *edit.remarks, *roster_remarks(roster, ledger.files)]
    ledger.set_blob("novelty", b"")
    if roster.class_names:
        edit.lines += read_new_names(contents)
        fitted, novelty, _, _ = fit_contents(contents)
        ledger.set_blob(f"fit {version.number}", array_file({"fit": fitted.saved()}, LEDGER_FORMAT))
        ledger.set_blob("novelty", array_file({"novelty": novelty.saved()}, LEDGER_FORMAT))
        estimate = fitted.held_out.balanced_accuracy(multi_label=fitted.multi_label)
        version.score = estimate.value if estimate else None
        edit.lines += score_lines(fitted, before)
    ledger.add_version(version)
    edit.lines.append(
        f"Model: {ledger.folder}@{version.number}, with {counted(version.images, 'image')} of "
        f"{counted(version.classes, 'class')}"
    )


def stored_fit(ledger: Ledger, version: Version) -> Fitted | None:
    content = ledger.blob(f"fit {version.number}")
    return Fitted.from_saved(record_in(content, ledger)["fit"]) if content else None


def record_in(content: bytes, ledger: Ledger) -> dict[str, Any]:
    if is_torch_file(content):
        return load_tensors(ledger.folder, LEDGER_FORMAT, content)
    return load_record(content, ledger.folder, LEDGER_FORMAT, torch.from_numpy)


def refitted(contents: Contents, folder: Path) -> Fitting:
    if not contents.roster.class_names:
        raise UserError(
            f"{folder}@{contents.roster.version.number} has no class, as no training image is "
            "left in it. Add some with rcl learn."
        )
    return fit_contents(contents)


def opened_fit(
    ledger: Ledger, version: Version, *, needs_novelty: bool = False
) -> tuple[Fitted, list[dict[str, Any]] | None]:
    """With its usual images, which only the latest version stores."""
    fitted, novelty = stored_fit(ledger, version), None
    if fitted and version.number == ledger.version().number:
        novelty = record_in(ledger.blob("novelty"), ledger)["novelty"]
    if not fitted or (needs_novelty and not novelty):
        fitting = refitted(Contents.of(ledger, version, may_stream=True), ledger.folder)
        return fitted or fitting.fitted, fitting.novelty.saved()
    return fitted, novelty
