"""Give rcl the batches and draws of a reference's record, and measure how far its logits lie."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks.references import toys
from rcl.base.settings import HardwareSettings
from rcl.config.build import experiment_on
from rcl.config.loading import load_config
from rcl.models.backbones import BackboneSpec
from rcl.training.driver import StepDriver

RECORDS = Path(__file__).parents[2] / "tests" / "fixtures" / "references"
ROUNDING = 1e-4  # no larger gap is put down to it
SHARED = ("augmentation=none", "batch_size=4", "schedule=constant", "warmup_epochs=0")

Record = dict[str, Any]


def read_records() -> dict[str, Record]:
    return {path.stem: json.loads(path.read_text()) for path in sorted(RECORDS.glob("*.json"))}


def driver_of(record: Record, changes: Sequence[str] = ()) -> StepDriver:
    """With the shipped settings, but for those that the record names."""
    shared = () if record.get("closed_form") else SHARED
    settings = {each.split("=")[0]: each for each in (*shared, *record["settings"], *changes)}
    multi_label = record.get("multi_label", False)
    dataset = "dataset=digits_mosaic" if multi_label else "dataset=digits_lt"
    stream = toys.toy_stream(record.get("side", 8), multi_label=multi_label)
    experiment = experiment_on(stream, load_config(dataset, *settings.values()))
    experiment.hardware = HardwareSettings(device="cpu", precision="fp32", threads=1)
    if toy := record.get("network"):
        experiment = replace(experiment, backbone=BackboneSpec.custom(toys.smooth_network, **toy))
    return StepDriver(experiment, toys.seeded(drawn_tensors(StepDriver(experiment))))


def drawn_tensors(driver: StepDriver) -> list[tuple[str, Tensor]]:
    """A head that does not train has been set, and not drawn."""
    weights = driver.net.named_parameters()
    drawn = [(name, w) for name, w in weights if w.requires_grad or not name.startswith("head.")]
    return drawn + [each for each in driver.net.named_buffers() if each[0].endswith("projection")]


def redraw(driver: StepDriver, prefixes: Sequence[str]) -> None:
    """The strategy's parameters that were drawn when the task began."""
    for part, module in vars(driver.strategy).items():
        if isinstance(module, torch.nn.Module):
            own = dict(module.named_parameters(part))
            wanted = [(name, own[name]) for name in own if name.startswith(tuple(prefixes))]
            for name, values in toys.seeded(wanted, salt=str(driver.task)).items():
                own[name].data.copy_(values)


def outputs_of(record: Record, changes: Sequence[str] = ()) -> Iterator[Tensor]:
    """After each task, the probes' logits for the classes seen."""
    driver = driver_of(record, changes)
    for task in record["tasks"]:
        driver.begin_task()
        redraw(driver, task.get("redrawn", ()))
        for stage in task["stages"]:
            for batch, *draws in stage:
                torch.manual_seed(0)  # for dropout
                driver.step(batch, draws)
            driver.next_stage()
        torch.manual_seed(0)
        driver.end_task(task.get("last_draws"))
        probes = driver.learner.stream.scored["default"].images
        with torch.no_grad():
            logits = driver.strategy.predict(probes)
        yield logits[:, driver.strategy.seen]


def gap_of(record: Record, changes: Sequence[str] = ()) -> float:
    """The largest relative distance after a task, up to the first that is more than rounding."""
    gap = 0.0
    for own, task in zip(outputs_of(record, changes), record["tasks"], strict=True):
        theirs = torch.tensor(task["logits"])
        gap = max(float(((own - theirs).norm() / theirs.norm()).nan_to_num(1)), gap)
        if gap > ROUNDING:  # and so other exemplars may be chosen than the next batches have
            break
    return gap
