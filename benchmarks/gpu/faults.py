"""What can go wrong only on a GPU."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch.nn import functional as F

from benchmarks.gpu.own_images import SIDE, image_folders, two_tasks
from benchmarks.gpu.strategies import graph_equals_eager, toy
from rcl.base.errors import UserError
from rcl.base.settings import HardwareSettings
from rcl.conformance.trial import CheckFailed, rehearse, require
from rcl.data.examples import Batch, Examples
from rcl.models.network import Outputs
from rcl.prediction.predictor import Predictor
from rcl.strategies.base import Losses, Strategy
from rcl.training.device.hardware import choose_hardware

ROOT = Path(__file__).parents[2]
FP32_ERROR = 1e-5  # TF32's is about 3e-4


class Waiting(Strategy):
    """Its wait leaves no operation for the trace to see, so only the capture finds it."""

    def losses(self, batch: Batch) -> tuple[Losses, Outputs]:
        found = super().losses(batch)
        torch.accelerator.synchronize()
        return found


class OutOfBounds(Strategy):
    def start_task(self, data: Examples) -> None:
        data.ids[data.ids + 10**9].cpu()  # a device-side assertion, which is fatal


def survives_a_failed_capture(device: str) -> dict[str, Any]:
    stream, tasks = torch.cuda.current_stream(), []
    plain = toy("finetune", "single_label", device, graph=False)
    waiting = replace(toy("finetune", "single_label", device, graph=True), strategy=Waiting())
    weights = rehearse(waiting, lambda learner: tasks.append(learner.graphed)).net.sha256()
    obstacles = [task.obstacle for task in tasks if task]
    require(all("capturing it failed" in str(line) for line in obstacles), f"It says {obstacles}.")
    require(torch.cuda.current_stream() == stream, "The capture's stream is still the current one.")
    require(weights == rehearse(plain).net.sha256(), "The weights are not those of an eager run.")
    torch.cuda.empty_cache()
    return {"obstacle": obstacles[0], "next_run": graph_equals_eager("er", "single_label", device)}


def sweep_survives_a_fatal_error(jobs_per_device: int, device: str) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        Path(folder, "strategy").mkdir()
        declared = {"_target_": f"{__name__}.OutOfBounds", "supports": {"single_label": ["none"]}}
        Path(folder, "strategy", "fatal.yaml").write_text(json.dumps(declared))
        sweep = ["-m", "strategy=fatal,finetune", "seed=0,1", "epochs=1", "report=false"]
        places = [f"device={device}", f"jobs_per_device={jobs_per_device}", f"out={folder}/out"]
        line = [sys.executable, "-m", "rcl.run", *sweep, *places, "--config-dir", folder]
        ended = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, check=False)
    require("2 done, 2 failed" in ended.stdout, ended.stdout[-1000:] + ended.stderr[-3000:])
    return {}


def fp32_is_not_tf32(device: str) -> dict[str, Any]:
    hardware = choose_hardware(HardwareSettings(device=device, precision="fp32"))
    maps, kernels = torch.randn(16, 128, 16, 16), torch.randn(128, 128, 3, 3)
    exact = F.conv2d(maps.double(), kernels.double())

    def error() -> float:
        found = F.conv2d(maps.to(device), kernels.to(device)).cpu()
        return float((found - exact).norm() / exact.norm())

    with hardware.configured():
        in_a_run, recorded = error(), hardware.describe()["tf32"]
    require(in_a_run < FP32_ERROR, f"A convolution's relative error is {in_a_run:.1e}.")
    require(recorded is False, "The record says that TF32 is on.")
    return {"error_in_a_run": in_a_run, "error_by_torchs_default": error()}


def predict_names_a_shortage(device: str) -> dict[str, Any]:
    with image_folders() as root:
        two_tasks(root, device, "strategy=ncm", "backbone=resnet18").run(root / "run", watchers=[])
        predictor = Predictor(root / "run", device=device, batch_size=4096)
        files = [root / "first" / "a" / "0.png"] * 4096
        torch.cuda.empty_cache()
        room = torch.cuda.memory_reserved() + 4096 * SIDE * SIDE * 8
        torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
        try:
            list(predictor.predict_files(files))
        except UserError as error:
            require("--batch-size" in str(error), f"It says: {error}")
            return {"message": str(error)}
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
    raise CheckFailed("The memory did not run out.")
