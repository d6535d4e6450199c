"""rcl history: a model's versions, or one version's classes."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from rcl.base.wording import counted
from rcl.commands.editing import tell
from rcl.prediction.options import ModelParser
from rcl.record.model_folder import named_version

if TYPE_CHECKING:
    from rcl.classifier.ledger import Ledger, Version


def command(argv: Sequence[str] | None) -> None:
    parser = ModelParser("rcl history", description="List a model's versions.")
    parser.add_argument("model", metavar="MODEL", help="MODEL@3 shows that version's classes")
    folder, number = named_version(parser.parse_args(argv).model)
    from rcl.classifier.ledger import Ledger

    with Ledger.opened(folder) as ledger, ledger.reading():
        version = ledger.version(number)
        lines = version_table(ledger.versions() if number is None else [version])
        lines += about(ledger, version)
        if number is not None:
            from rcl.classifier.account import score_lines
            from rcl.classifier.versions import opened_fit

            lines += score_lines(opened_fit(ledger, version)[0], {})
    tell(*lines)


def version_table(versions: Sequence["Version"]) -> list[str]:
    from rcl.data.own.account import aligned

    rows = [["Version", "Time", "Images", "Classes", "Balanced accuracy"]]
    for each in versions:
        time = f"{datetime.fromisoformat(each.time).astimezone():%Y-%m-%d %H:%M}"
        score = "-" if each.score is None else f"{each.score:.3f}"
        rows.append([str(each.number), time, f"{each.images:,}", f"{each.classes:,}", score])
    changes = ["Change", *(each.change for each in versions)]
    return [f"{line}  {change}" for line, change in zip(aligned(rows), changes, strict=True)]


def about(ledger: "Ledger", version: "Version") -> list[str]:
    from rcl.classifier.recipe import name_in

    sources = ledger.sources()
    counts = Counter(sources[digest] for digest in ledger.labels(version.number))
    named = [f"{name} ({counted(count, 'image')})" for name, count in sorted(counts.items())]
    named += [
        f"{site.source} (sums of {counted(site.images, 'image')})"
        for site in ledger.sites(version.number)
    ]
    return [
        f"Backbone: {name_in(ledger.embedders()[version.embedder]['recipe'])}",
        f"Sources: {', '.join(named) or 'none'}",
    ]
