"""Put a folder's report together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.text import Text

from rcl.results.report.figures.picture import Picture
from rcl.results.report.formats.console import print_table
from rcl.results.report.formats.latex import as_document, as_latex
from rcl.results.report.formats.markdown import as_markdown
from rcl.results.report.formats.page import as_page
from rcl.results.report.formats.spreadsheet import as_csv
from rcl.results.report.naming import counted
from rcl.results.report.output import replace_files
from rcl.results.report.pooling import Benchmark, pool
from rcl.results.report.reading import Records, read_records
from rcl.results.report.tables import details
from rcl.results.report.tables.cost import cost_table
from rcl.results.report.tables.gaps import gaps_table
from rcl.results.report.tables.leads import leads_table
from rcl.results.report.tables.published import published_table
from rcl.results.report.tables.scores import score_tables
from rcl.results.report.tables.settings import settings_table
from rcl.results.report.tables.table import Table

FORMATS = {"md": as_markdown, "tex": as_latex, "csv": as_csv}


@dataclass
class Section:
    benchmark: Benchmark
    results: list[Table]  # the first is the main one
    details: list[Table]
    figures: list[Picture] = field(default_factory=list)


@dataclass
class Report:
    page: Path  # read_tables does not write it
    records: Records
    sections: list[Section]

    @property
    def skipped(self) -> list[str]:
        return self.records.skipped

    @property
    def tables(self) -> list[Table]:
        return [table for part in self.sections for table in (*part.results, *part.details)]

    @property
    def tally(self) -> str:
        states = Counter(run.status for run in self.records.runs)
        counts = [counted(states.pop("finished", 0), "finished run")]
        return ", ".join(counts + [f"{count:,} {state}" for state, count in states.items()]) + "."

    def show(self, console: Console | None = None) -> None:
        """Print each benchmark's main table."""
        console = console or Console()
        for section in self.sections:
            if section.benchmark.finished:
                print_table(section.results[0], console)
                console.print()
        lacking = any(table.name.endswith("-missing") for table in self.tables)
        remedy = " The report has the commands that fill the gaps." * lacking
        for line in (*self.records.copies, self.tally + remedy):
            console.print(Text(line), soft_wrap=True)


def read_tables(folder: Path) -> Report:
    """The report without its figures. Nothing is written."""
    folder = Path(folder).expanduser()
    records = read_records(folder)
    sections = [section_of(benchmark) for benchmark in pool(records.runs)]
    return Report(folder / "report" / "index.html", records, sections)


def write_report(folder: Path, *, figures: bool = True) -> Report:
    report = read_tables(folder)
    replace_files(report.page.parent, files_of(report))
    return report


def section_of(benchmark: Benchmark) -> Section:
    def filled(tables: Sequence[Table]) -> list[Table]:
        return [table for table in tables if table.body]

    if not benchmark.finished:
        return Section(benchmark, [gaps_table(benchmark)], [settings_table(benchmark)])
    main, second, *further = score_tables(benchmark)
    results = [main, published_table(benchmark), leads_table(benchmark), second]
    results.append(gaps_table(benchmark))
    further += [details.domains_table(benchmark), details.inferred_labels_table(benchmark)]
    further += [details.findings_table(benchmark), cost_table(benchmark)]
    further += [settings_table(benchmark), details.tasks_table(benchmark)]
    return Section(benchmark, filled(results), filled(further))


def files_of(report: Report) -> dict[str, bytes]:
    texts = {
        f"tables/{table.name}.{suffix}": render(table)
        for table in report.tables
        for suffix, render in FORMATS.items()
    }
    texts["tables.tex"] = as_document(report.tables)
    texts[report.page.name] = as_page(
        title=report.page.parents[1].resolve().name,
        tally=report.tally,
        warnings=report.skipped + report.records.copies,
        sections=report.sections,
    )
    files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    for picture in (picture for section in report.sections for picture in section.figures):
        files[f"figures/{picture.name}.png"] = picture.png
        files[f"figures/{picture.name}.pdf"] = picture.pdf
    return files
