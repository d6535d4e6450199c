"""Where the jobs of a sweep on this machine run."""

import os
from collections import Counter
from typing import Any

from rcl.config.schema import Config

Slot = dict[str, Any]  # the settings that place one job at a time


def plan_slots(config: Config, jobs: int) -> list[Slot]:
    """At most one slot a job, dealt to the devices in turn."""
    devices, cores = devices_of(config), usable_cores()
    by_default = max(1, cores // (config["threads"] or 1)) if devices == ["cpu"] else 1
    places = (devices * (config["jobs_per_device"] or by_default))[:jobs]
    threads = config["threads"] or (1 if len(places) > 1 else None)
    sharing = Counter(places)
    return [
        {"device": device, "threads": threads, "jobs_per_device": sharing[device], "gpus": None}
        for device in places
    ]


def devices_of(config: Config) -> list[str]:
    if config["device"] == "cpu":
        return ["cpu"]
    import torch

    from rcl.training.device.hardware import choose_device

    if config["gpus"]:
        return [str(choose_device(f"cuda:{number}")) for number in config["gpus"]]
    device = choose_device(config["device"])
    if device.type == "cuda" and ":" not in config["device"]:
        return [str(choose_device(f"cuda:{n}")) for n in range(torch.cuda.device_count())]
    return [str(device)]


def usable_cores() -> int:
    """Within the limits of a container, a scheduler and OMP_NUM_THREADS."""
    from joblib import cpu_count  # it brings NumPy, which checking a sweep does without

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else cpu_count(only_physical_cores=True)
