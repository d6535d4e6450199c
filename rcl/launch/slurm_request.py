"""What the launcher's settings ask Slurm for."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import yaml

from rcl.base.config_dirs import CONF_FOLDER

# Each default of hydra/launcher=slurm, with sbatch's other ways to ask for the same resource.
RIVALS = {
    "gpus_per_node": ("gres", "gpus", "gpus_per_task", "gpus_per_socket"),
    "mem_gb": ("mem_per_cpu", "mem_per_gpu"),
    "cpus_per_task": ("cpus_per_gpu",),
}


def without_rivalled_defaults(params: Mapping[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """Slurm refuses a job that asks for one resource in two ways, so rcl's default gives way."""
    shipped = yaml.safe_load((CONF_FOLDER / "hydra/launcher/slurm.yaml").read_text("utf-8"))
    options = sbatch_options(params)
    if "gpu" not in str(options.get("gres")):  # scratch space, say
        options.pop("gres", None)
    return dict(params) | {
        key: None
        for key, rivals in RIVALS.items()
        if params[key] == shipped[key] and key not in typed and options.keys() & rivals
    }


def clusters_of(params: Mapping[str, Any]) -> str | None:
    """Where sbatch sends the jobs. None: to the cluster of this machine."""
    options = sbatch_options(params)
    # sbatch lets its environment win over the job's script.
    places = [os.environ.get(name) for name in ("SBATCH_CLUSTERS", "SLURM_CLUSTERS")]
    places += [options.get("clusters"), options.get("cluster")]
    return next((str(place) for place in places if place), None)


def sbatch_options(params: Mapping[str, Any]) -> dict[str, Any]:
    options = {**params, **(params.get("additional_parameters") or {})}
    return {key.replace("-", "_"): value for key, value in options.items() if value is not None}
