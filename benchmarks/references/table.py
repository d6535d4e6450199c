"""The manual's table of methods and their references."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from benchmarks.references.replay import Record, gap_of, read_records

PAGE = Path(__file__).parents[2] / "docs" / "references.md"
HEADER = "| Method | Reference | Gap | Control | How rcl departs |\n|---|---|---:|---:|---|"
TITLES = {"_multi_label": ", multi-label", "_as_published": ", as published"}

Measure = Callable[[Record, Sequence[str]], float]


def read_departures() -> dict[str, str | None]:
    return yaml.safe_load(Path(__file__).with_name("departures.yaml").read_text())


def title_of(name: str) -> str:
    for ending, words in TITLES.items():
        if name.endswith(ending):
            return f"`{name.removesuffix(ending)}`{words}"
    return f"`{name}`"


def comparison(record: Record | None, measure: Measure) -> list[str]:
    if not record:
        return ["Not compared", "", ""]
    repository, control = record["repository"], record["control"]
    address = f"https://github.com/{repository}/blob/{record['commit']}/{record['file']}"
    gaps = [measure(record, []), control and measure(record, [control])]
    cells = ["" if gap is None else f"{gap:.0e}".replace("e-0", "e-") for gap in gaps]
    return [f"[{repository}]({address})", *cells]


def page_with_table(measure: Measure = gap_of) -> str:
    records = read_records()
    rows = [
        [title_of(name), *comparison(records.get(name), measure), departures or ""]
        for name, departures in read_departures().items()
    ]
    table = "\n".join([HEADER, *(f"| {' | '.join(row)} |" for row in rows)])
    between = r"(?s)(?<=<!-- generated: references -->\n).*(?=<!-- end -->)"
    return re.sub(between, lambda _: table + "\n", PAGE.read_text())
