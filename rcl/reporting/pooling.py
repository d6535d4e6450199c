"""Sort runs into benchmarks, rows and cells. The runs of a cell differ in their seed alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TypeVar

from rcl.reporting.estimates import Estimate, estimate
from rcl.reporting.naming import METHODS, PLACES, Budget, file_name, settings_text, varying_keys
from rcl.reporting.runs import RATIO, Run, Settings, fingerprint

Member = TypeVar("Member")
Key = TypeVar("Key", bound=Hashable)
Ratio = float | None


@dataclass(eq=False)
class Cell:
    runs: list[Run] = field(default_factory=list)

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.result]

    def estimate(self, metric: str) -> Estimate | None:
        return estimate(run.scores.get(metric) for run in self.finished)

    def by_data(self, metric: str) -> dict[tuple[int, str], float]:
        return {r.data: score for r in self.finished if (score := r.scores.get(metric)) is not None}


@dataclass(eq=False)
class Row:
    """A method at one set of settings, with a cell for each imbalance ratio."""

    settings: Settings
    cells: dict[Ratio, Cell]
    variant_keys: Sequence[str] = ()  # set it apart from the method's other rows at this size
    name: str = ""  # these two are a layout's
    colour: str = ""

    @property
    def strategy(self) -> str:
        return self.settings["strategy.name"]

    @property
    def buffer(self) -> float:
        return self.settings.get("buffer.size", 0)

    @property
    def budget(self) -> Budget:
        """A buffer that grows with the classes is smaller than a fixed one until the last task."""
        per_class = self.settings.get("buffer.per_class")
        return f"{per_class} per class" if per_class else self.buffer

    @property
    def backbone(self) -> str:
        """Its network and weights. PODNet's changes to a network are part of that method."""
        own = {k.removeprefix("backbone."): v for k, v in self.settings.items() if "backbone." in k}
        name = own.get("model") or own.get("_target_") or own.get("architecture", "")
        words = [
            str(name).removesuffix("_podnet"),
            own.get("width") and f"width {own['width']}",
            own.get("weights") and PurePath(own["weights"]).name,
            own.get("model") and not (own.get("pretrained") or own.get("weights")) and "untrained",
        ]
        return ", ".join(word for word in words if word)

    @property
    def hidden(self) -> str | None:
        return self.settings.get("strategy.hidden")

    @property
    def label(self) -> str:
        name = self.name or METHODS.get(self.strategy, self.strategy)
        variant = settings_text(self.settings, self.variant_keys)
        return f"{name} ({variant})" if variant else name

    @property
    def is_upper_bound(self) -> bool:
        return self.settings.get("strategy._target_") == "Joint"

    @property
    def runs(self) -> list[Run]:
        return [run for cell in self.cells.values() for run in cell.runs]

    @property
    def takes_steps(self) -> bool:
        return all((run.result.get("cost") or {}).get("steps") != 0 for run in self.runs)

    def recorded_among(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if key in self.runs[0].recorded]


@dataclass(eq=False)
class Benchmark:
    """Runs on one kind of stream, with one protocol and one split."""

    settings: Settings
    rows: list[Row]
    title: str
    name: str  # starts the names of its files

    @property
    def ratios(self) -> list[Ratio]:
        return list(self.rows[0].cells)

    @property
    def finished(self) -> list[Run]:
        return [run for row in self.rows for run in row.runs if run.result]

    @property
    def multi_label(self) -> bool:
        return any("f1" in run.scores for run in self.finished)

    @property
    def headline(self) -> str:
        return "f1" if self.multi_label else "class_il"

    @property
    def budgets(self) -> dict[Budget, list[Row]]:
        """The rows that each buffer size admits. A method without a buffer fits every size."""
        sizes = [row.budget for row in sorted(self.rows, key=place_of) if row.buffer] or [0]
        return {size: [row for row in self.rows if row.budget in (0, size)] for size in sizes}


def grouped(members: Iterable[Member], key: Callable[[Member], Key]) -> dict[Key, list[Member]]:
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return dict(groups)


def defines_benchmark(key: str) -> bool:
    return key.startswith("dataset.") or key in ("protocol", "split", "stream")


def benchmark_settings(run: Run) -> Settings:
    settings = {key: value for key, value in run.settings.items() if defines_benchmark(key)}
    return settings | ({"continued": True} if "continue_from" in run.settings else {})


def row_settings(run: Run) -> Settings:
    return {k: v for k, v in run.settings.items() if not defines_benchmark(k) and k != RATIO}


def pool(runs: Sequence[Run]) -> list[Benchmark]:
    groups = grouped(runs, lambda run: fingerprint(benchmark_settings(run)))
    kinds = [(benchmark_settings(groups[key][0]), groups[key]) for key in sorted(groups)]
    benchmarks: list[Benchmark] = []
    uses: Counter[str] = Counter()
    for settings, members in kinds:
        title = title_of(settings, [other for other, _ in kinds])
        name = file_name(title)
        uses[name] += 1
        name += f".{uses[name]}" * (uses[name] > 1)
        benchmarks.append(Benchmark(settings, rows_of(members), title, name))
        add_relative_gaps(benchmarks[-1])
    return sorted(benchmarks, key=lambda benchmark: -len(benchmark.finished))


def title_of(settings: Settings, everyone: Sequence[Settings]) -> str:
    def heading(of: Settings) -> list[str]:
        protocol = f"{of['protocol']} protocol" if "protocol" in of else "from Python"
        return [of["dataset.name"], protocol, *["split=val"] * (of.get("split") == "val")]

    namesakes = [other for other in everyone if heading(other) == heading(settings)]
    differences = settings_text(settings, [k for k in varying_keys(namesakes) if k in settings])
    return ", ".join(filter(None, [*heading(settings), differences]))


def rows_of(runs: Sequence[Run]) -> list[Row]:
    ratios = sorted({run.settings.get(RATIO) for run in runs}, key=lambda ratio: ratio or 0)
    rows = []
    for members in grouped(runs, lambda run: fingerprint(row_settings(run))).values():
        row = Row(row_settings(members[0]), {ratio: Cell() for ratio in ratios})
        for run in sorted(members, key=lambda run: run.seed):
            row.cells[run.settings.get(RATIO)].runs.append(run)
        rows.append(row)
    for namesakes in grouped(rows, lambda row: (row.strategy, row.budget)).values():
        keys = varying_keys([row.settings for row in namesakes])
        for row in namesakes:
            # Counting hidden labels as absent makes another method, even in a row of its own.
            telling = ["strategy.hidden"] * (row.hidden == "negative")
            row.variant_keys = row.recorded_among(dict.fromkeys(keys + telling))
    return sorted(rows, key=place_of)


def place_of(row: Row) -> tuple[object, ...]:
    values = [
        (key, value, "") if isinstance(value, int | float) else (key, 0, str(value))
        for key, value in sorted(row.settings.items())
    ]
    size = (row.buffer, row.settings.get("buffer.per_class", 0))
    return size, PLACES.get(row.strategy, len(PLACES)), row.strategy, values


def add_relative_gaps(benchmark: Benchmark) -> None:
    """(joint F1 - F1) / joint F1, against the joint run on the same data, seed and backbone."""
    for row in benchmark.rows:
        if row.is_upper_bound or not (joint := upper_bound_of(row, benchmark)):
            continue
        for ratio, cell in row.cells.items():
            bounds = joint.cells[ratio].by_data("f1")
            for run in cell.finished:
                if (bound := bounds.get(run.data)) and (f1 := run.scores.get("f1")) is not None:
                    run.scores["relative_gap"] = (bound - f1) / bound


def upper_bound_of(row: Row, benchmark: Benchmark) -> Row | None:
    """Joint training may have a recipe of its own. Of several, the nearest to the row's counts."""

    def differences(joint: Row) -> list[str]:
        keys = {*row.settings, *joint.settings}
        return [key for key in keys if row.settings.get(key) != joint.settings.get(key)]

    joints = [
        joint
        for joint in benchmark.rows
        if joint.is_upper_bound
        and any(run.result for run in joint.runs)
        and not any(key.startswith("backbone.") for key in differences(joint))
    ]
    return min(joints, key=lambda joint: len(differences(joint)), default=None)
