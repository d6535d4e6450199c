"""Check rcl on a GPU, with no data download, and write what happened to one file."""

import argparse
import re
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import step_cost
from benchmarks.gpu import faults, own_images, strategies, timing
from benchmarks.gpu.workloads import COUNTED_STEPS
from rcl.base.command_line import exit_status
from rcl.base.errors import RclError, UserError
from rcl.base.files import write_json
from rcl.base.settings import HardwareSettings
from rcl.record.provenance import software
from rcl.training.device.hardware import choose_hardware

REPORT_FORMAT = 1
Checks = dict[str, Callable[[], Any]]
RESUMED = (
    *(("derpp", "single_label"), ("pnn", "single_label"), ("cls_er", "single_label")),
    *(("blp", "single_label"), ("blp", "multi_label"), ("rclp", "multi_label")),
)


def checks(device: str) -> Checks:
    return portable_checks(device) | hardware_checks(device)


def portable_checks(device: str) -> Checks:
    """Those that a simulated GPU can rehearse."""
    listed: Checks = {}
    for kind, check, cases in (
        ("graph", strategies.graph_equals_eager, strategies.shipped(with_steps=True)),
        ("default", strategies.runs_by_default, strategies.shipped()),
        ("resume", strategies.resume_is_exact, RESUMED),
    ):
        listed |= {f"{kind}: {', '.join(case)}": partial(check, *case, device) for case in cases}
    for kind, check_one, names in (
        ("timm", own_images.timm_model_trains, own_images.TIMM_MODELS),
        ("mapped", own_images.mapped_equals_loaded, ("er", "icarl", "blp")),
        ("frozen", own_images.frozen_method_agrees_with_cpu, ("bda", "ncm", "ranpac")),
        ("feature cache", own_images.cache_leaves_the_result_alone, ("bda", "blp_pretrained")),
    ):
        listed |= {f"{kind}: {name}": partial(check_one, name, device) for name in names}
    for case in (("rclp", "fp32"), ("blp", "bf16"), ("ranpac", "fp32"), ("bda", "bf16")):
        continued = partial(own_images.continues_and_predicts, *case, device)
        listed[f"continue and predict: {', '.join(case)}"] = continued
    listed["fault: failed capture"] = partial(faults.survives_a_failed_capture, device)
    return listed


def hardware_checks(device: str) -> Checks:
    """Those that need real kernels, memory or time."""
    listed: Checks = {}
    for setting in ("graph=true", "graph=false", "precision=fp32", "compile=true"):
        learns = partial(strategies.learns_digits, device, "strategy=blp", setting)
        listed[f"digits: {setting}"] = learns
    listed["fault: TF32"] = partial(faults.fp32_is_not_tf32, device)
    listed["fault: no memory to predict"] = partial(faults.predict_names_a_shortage, device)
    for jobs in (1, 2):
        fatal = partial(faults.sweep_survives_a_fatal_error, jobs, device)
        listed[f"fault: fatal error, jobs_per_device={jobs}"] = fatal
    listed["time: mapped steps"] = partial(timing.mapped_steps_never_wait, device)
    for strategy in ("er", "rclp", "pbr"):
        run = partial(timing.paper_run, strategy, device, timing.PAPER_RUN_SECONDS)
        listed[f"time: paper run, {strategy}"] = run
    for strategy in step_cost.STRATEGIES:
        steps = partial(step_cost.measure, [strategy], [64], rounds=10, device=device)
        listed[f"time: steps, {strategy}"] = steps
    for name, overrides in COUNTED_STEPS.items():  # last, as the profiler slows later launches
        listed[f"kernels: {name}"] = partial(timing.kernels_per_step, overrides, device)
    return listed


def carry_out(listed: Checks, device: str, file: Path) -> None:
    """The file is written after each check, so a crash leaves what came before it."""
    hardware = choose_hardware(HardwareSettings(device=device))
    with hardware.configured():
        report: dict[str, Any] = {"environment": software() | hardware.describe(), "checks": {}}
    file.parent.mkdir(parents=True, exist_ok=True)
    for name, check in listed.items():
        start = time.monotonic()
        try:
            outcome = {"passed": True, "found": check()}
        except Exception:
            outcome = {"passed": False, "found": traceback.format_exc()}
        report["checks"][name] = outcome | {"seconds": time.monotonic() - start}
        print(f"{'ok' if outcome['passed'] else 'FAILED':8}{name}")
        write_json(report, file, REPORT_FORMAT)
    if failures := sum(not outcome["passed"] for outcome in report["checks"].values()):
        raise RclError(f"{failures} of {len(listed)} checks failed. {file} says why.")
    print(f"All checks passed. Keep {file}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--file", type=Path, default=Path("outputs/gpu-check.json"))
    parser.add_argument("--only", type=re.compile, default="", help="a pattern of checks' names")
    options = parser.parse_args()
    listed = checks(options.device)
    chosen = {name: check for name, check in listed.items() if options.only.search(name)}
    if not chosen:
        raise UserError(f"--only matches no check. Their names are like '{next(iter(listed))}'.")
    carry_out(chosen, options.device, options.file)


if __name__ == "__main__":
    sys.exit(exit_status(main))
