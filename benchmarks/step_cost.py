"""The time a step takes in rcl, beside the bare network's and Avalanche's.

Each side is a process of its own, and they step in turn, so every ratio is of neighbours in time.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from rich.console import Console
from rich.table import Table

from benchmarks.contender import Case
from rcl.base.settings import HardwareSettings
from rcl.training.device.hardware import Hardware, choose_hardware

ROOT = Path(__file__).parents[1]
STRATEGIES = ("er", "derpp", "derpp_one_draw", "rclp", "pbr")
PEER_STRATEGIES = ("er", "derpp_one_draw")  # the forms that Avalanche has
SETTLE_SECONDS = 0.02  # the last side's threads spin for a moment before they sleep


@dataclass
class Side:
    label: str
    case: Case
    python: str = sys.executable
    seconds: list[float] = field(default_factory=list)  # the warm-up, then each round
    peak_bytes: int = 0

    def start(self, stack: ExitStack) -> None:
        self.errors = stack.enter_context(TemporaryFile("w+"))  # noqa: SIM115
        line = [self.python, "-m", "benchmarks.contender", json.dumps(asdict(self.case))]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen(line, cwd=ROOT, text=True, stderr=self.errors, **pipes)
        self.process = stack.enter_context(process)

    def take_turn(self) -> None:
        time.sleep(SETTLE_SECONDS)
        print(file=self.process.stdin, flush=True)
        self.listen()

    def listen(self) -> None:
        assert self.process.stdout is not None
        if not (answer := self.process.stdout.readline()):
            self.errors.seek(0)
            raise RuntimeError(f"{self.label} stopped:\n{self.errors.read()[-3000:]}")
        seconds, self.peak_bytes = json.loads(answer)
        self.seconds.append(seconds)


def sides_for(case: Case, hardware: Hardware, peer: str | None, compiled: bool) -> list[Side]:
    """rcl comes first, and every ratio is to it."""
    on_gpu, fp32 = hardware.device.type == "cuda", replace(case, precision="fp32")
    sides = [
        Side(f"rcl {hardware.precision}" + " graph" * on_gpu, replace(case, graph=on_gpu)),
        Side(f"bare {hardware.precision}", replace(case, side="bare")),
    ]
    if compiled:
        sides.append(Side(f"{sides[0].label} compiled", replace(sides[0].case, compile=True)))
    if hardware.precision != "fp32" and case.strategy in PEER_STRATEGIES:
        sides.append(Side("rcl fp32" + " graph" * on_gpu, replace(fp32, graph=on_gpu)))
    if peer and case.strategy in PEER_STRATEGIES:
        sides.append(Side("Avalanche fp32", replace(fp32, side="peer"), peer))
    if on_gpu and case.strategy == "er":
        sides.append(Side("plain fp32", replace(fp32, side="plain")))
    return sides


def compare(sides: Sequence[Side]) -> list[dict[str, Any]]:
    ours = sides[0]
    alone = any(side.case.compile for side in sides)  # or the warm-up times would mean nothing
    with ExitStack() as stack:
        for group in [[side] for side in sides] if alone else [list(sides)]:
            for side in group:
                side.start(stack)
            for side in group:
                side.listen()
        for number in range(ours.case.rounds):
            for side in sides if number % 2 else reversed(sides):
                side.take_turn()
    return [summary(side, ours) for side in sides]


def summary(side: Side, ours: Side) -> dict[str, Any]:
    ratios = [theirs / own for theirs, own in zip(side.seconds[1:], ours.seconds[1:], strict=True)]
    step, own_step = (statistics.median(s.seconds[1:]) / s.case.steps_a_round for s in (side, ours))
    row = {
        "strategy": side.case.strategy,
        "width": side.case.width,
        "side": side.label,
        "step_seconds": step,
        "ratio_quartiles": statistics.quantiles(ratios),
        "peak_memory_bytes": side.peak_bytes,
    }
    if side.case.compile:
        row["compile_seconds"] = cost = side.seconds[0] - ours.seconds[0]
        row["pays_back_after_steps"] = round(cost / (own_step - step)) if step < own_step else None
    return row


def measure(
    strategies: Sequence[str],
    widths: Sequence[int],
    *,
    rounds: int,
    device: str = "auto",
    threads: int | None = None,
    precision: str = "auto",
    peer: str | None = None,
    compiled: bool = False,
) -> list[dict[str, Any]]:
    hardware = choose_hardware(
        HardwareSettings(device=device, precision=precision, threads=threads)
    )
    print(f"{hardware.describe()}; {rounds} rounds", flush=True)
    rows = []
    for width in widths:
        for strategy in strategies:
            case = Case(
                side="ours",
                strategy=strategy,
                width=width,
                rounds=rounds,
                steps_a_round=1 if hardware.device.type == "cpu" else 20,
                device=str(hardware.device),
                threads=threads,
                precision=hardware.precision,
            )
            measured = compare(sides_for(case, hardware, peer, compiled))
            show(measured)
            rows += measured
    return rows


def show(rows: Sequence[dict[str, Any]]) -> None:
    title = f"{rows[0]['strategy']}, width {rows[0]['width']}"
    table = Table(title, "ms a step", "over the first (quartiles)", "peak MB", "", box=None)
    for row in rows:
        low, ratio, high = row["ratio_quartiles"]
        remark = ""
        if "compile_seconds" in row:
            steps = row["pays_back_after_steps"] or "no number of"
            remark = f"{row['compile_seconds']:.0f} s to compile, repaid after {steps} steps"
        cells = f"{1000 * row['step_seconds']:.1f}", f"{ratio:.3f} ({low:.3f} to {high:.3f})"
        table.add_row(row["side"], *cells, f"{row['peak_memory_bytes'] / 1e6:.0f}", remark)
    Console(width=120).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES, choices=STRATEGIES)
    parser.add_argument("--widths", nargs="+", type=int, default=[16, 64])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--peer", metavar="PYTHON", help="of an environment with avalanche-lib")
    parser.add_argument("--compiled", action="store_true", help="add rcl with compile=true")
    measure(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
