"""Put a folder's report together."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console

from rcl.base.outputs import replace_files
from rcl.base.wording import condensed, counted
from rcl.record.sharing import without_paths
from rcl.reporting.figures.picture import Lot, Picture
from rcl.reporting.formats.console import plain, print_table
from rcl.reporting.formats.documents import as_csv, as_markdown, as_page
from rcl.reporting.formats.latex import as_document, as_latex
from rcl.reporting.layout import LAYOUT_FILE, Layout, read_layout
from rcl.reporting.pooling import Benchmark, pool
from rcl.reporting.published.printed import name_protocol
from rcl.reporting.reading import Records, read_records
from rcl.reporting.tables import details
from rcl.reporting.tables.best_settings import best_settings_table
from rcl.reporting.tables.cost import cost_table
from rcl.reporting.tables.details import own_metrics_table, warning_lines, warnings_table
from rcl.reporting.tables.gaps import gaps_table
from rcl.reporting.tables.leads import leads_table
from rcl.reporting.tables.paper import paper_tables
from rcl.reporting.tables.published import field_table, published_table
from rcl.reporting.tables.scores import score_tables
from rcl.reporting.tables.settings import settings_table
from rcl.reporting.tables.table import Table
from rcl.reporting.tuned_files import tuned_files
from rcl.reporting.tuning import choices

FORMATS = {"md": as_markdown, "tex": as_latex, "csv": as_csv}


@dataclass
class Section:
    benchmark: Benchmark
    results: list[Table]  # the first is the main one
    details: list[Table]
    figures: list[Picture] = field(default_factory=list)
    configs: dict[str, str] = field(default_factory=dict)  # tuned files, by path in the report

    @property
    def warnings(self) -> list[str]:
        return warning_lines(self.benchmark)


@dataclass
class Report:
    page: Path  # read_tables does not write it
    records: Records
    sections: list[Section]
    paper_tables: list[Table] = field(default_factory=list)

    @property
    def skipped(self) -> list[str]:
        return self.records.skipped

    @property
    def tables(self) -> list[Table]:
        own = [table for part in self.sections for table in (*part.results, *part.details)]
        return own + self.paper_tables

    @property
    def tally(self) -> str:
        states = Counter(run.status for run in self.records.runs)
        counts = [counted(states.pop("finished", 0), "finished run")]
        return ", ".join(counts + [f"{count:,} {state}" for state, count in states.items()]) + "."

    def show(self, console: Console | None = None) -> None:
        """Print each benchmark's main table, and the winners of a search."""
        console = console or Console()
        for section in self.sections:
            main = section.results[: bool(section.benchmark.finished)]
            for table in main + [t for t in section.results if t.name.endswith("-best-settings")]:
                print_table(table, console)
                console.print()
            for line in section.warnings:
                console.print(plain(line), soft_wrap=True)
        lacking = any(table.name.endswith("-missing") for table in self.tables)
        remedy = " The report has the commands that fill the gaps." * lacking
        for line in (*condensed(self.records.copies), self.tally + remedy):
            console.print(plain(line), soft_wrap=True)


def read_tables(folder: Path, *, layout: Path | None = None) -> Report:
    """The report without its figures. Nothing is written."""
    return assemble(folder, figures=False, layout=layout)


def shareable_tables(folder: Path) -> list[Table]:
    """Without the paths of this computer, and without the tables that quote files' names."""
    tables = assemble(folder, figures=False, with_paths=False).tables
    return [table for table in tables if not table.name.endswith(("-warnings", "-missing"))]


def write_report(folder: Path, *, figures: bool = True, layout: Path | None = None) -> Report:
    """`layout` is a file, by default the folder's layout.yaml if it has one."""
    report = assemble(folder, figures=figures, layout=layout)
    replace_files(report.page.parent, files_of(report))
    return report


def assemble(
    folder: Path, *, figures: bool, layout: Path | None = None, with_paths: bool = True
) -> Report:
    folder = Path(folder).expanduser()
    records = read_records(folder)
    for run in () if with_paths else records.runs:
        run.settings, run.recorded = without_paths(run.settings), without_paths(run.recorded)
    benchmarks = pool(records.runs)
    for benchmark in benchmarks:
        name_protocol(benchmark)
    file = Path(layout).expanduser() if layout else folder / LAYOUT_FILE
    chosen = read_layout(file) if layout or file.exists() else Layout()
    arranged = chosen.arranged(benchmarks)
    for_paper = list(paper_tables(arranged, chosen))
    lots: Iterable[Lot] = []
    if figures:
        # Imported here, so that tables alone do not wait for Matplotlib.
        from rcl.reporting.figures.gallery import start_drawing

        lots = start_drawing(arranged)
    sections = {benchmark.name: section_of(benchmark) for benchmark in benchmarks}
    page = (folder if with_paths else Path()) / "report" / "index.html"
    report = Report(page, records, list(sections.values()), for_paper)
    add_best_settings(report)
    for lot in lots:
        sections[lot.benchmark_name].figures += lot.pictures
        records.skipped += [message for message in lot.skipped if message not in records.skipped]
    return report


def section_of(benchmark: Benchmark) -> Section:
    def filled(tables: Sequence[Table]) -> list[Table]:
        return [table for table in tables if table.body]

    if not benchmark.finished:
        return Section(benchmark, [gaps_table(benchmark)], [settings_table(benchmark)])
    main, second, *further = score_tables(benchmark)
    results = [main, published_table(benchmark), field_table(benchmark)]
    results += [leads_table(benchmark), second]
    results += [own_metrics_table(benchmark), gaps_table(benchmark)]
    further.insert(0, warnings_table(benchmark))
    further += [details.domains_table(benchmark), details.inferred_labels_table(benchmark)]
    further += [details.findings_table(benchmark), cost_table(benchmark)]
    further += [settings_table(benchmark), details.tasks_table(benchmark)]
    return Section(benchmark, filled(results), filled(further))


def add_best_settings(report: Report) -> None:
    """Two searches on one data set would write the same files, so then each gets a folder."""
    searches = [(s, found) for s in report.sections if (found := list(choices(s.benchmark)))]
    datasets = Counter(section.benchmark.settings["dataset.name"] for section, _ in searches)
    for section, found in searches:
        benchmark = section.benchmark
        dataset = benchmark.settings["dataset.name"]
        inner = f"{benchmark.name}/" * (datasets[dataset] > 1)
        section.results.insert(1, best_settings_table(benchmark, found, report.page.parent / inner))
        section.configs = {inner + name: text for name, text in tuned_files(found, dataset).items()}


def files_of(report: Report) -> dict[str, bytes]:
    texts = {
        f"tables/{table.name}.{suffix}": render(table)
        for table in report.tables
        for suffix, render in FORMATS.items()
    }
    for section in report.sections:
        texts |= section.configs
    texts["tables.tex"] = as_document(report.tables)
    texts[report.page.name] = as_page(
        title=report.page.parents[1].resolve().name,
        tally=report.tally,
        warnings=report.skipped + condensed(report.records.copies),
        sections=report.sections,
        paper_tables=report.paper_tables,
    )
    files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    for picture in (picture for section in report.sections for picture in section.figures):
        files[f"figures/{picture.name}.png"] = picture.png
        files[f"figures/{picture.name}.pdf"] = picture.pdf
    return files
