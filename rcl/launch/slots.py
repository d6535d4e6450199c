"""Where the jobs of a sweep on this machine run."""

from collections import Counter
from typing import Any

from rcl.base.cores import usable_cores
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


def placed(config: Config, slot: Slot) -> Slot:
    """A job in 8 bits keeps its turn in a GPU's slot, but runs on the CPU."""
    return slot | {"device": "cpu"} if config["precision"] == "int8" else slot
