"""Hydra's ways to look at a config without running it: --cfg, --info and tab completion."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import yaml
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import OmegaConf

from rcl.base.command_line import COMMANDS, Parser
from rcl.base.errors import UserError
from rcl.config.catalog import Catalog, explained
from rcl.config.keys import value_at
from rcl.config.plan import Job


def show_config(
    catalog: Catalog,
    job: Job,
    for_hydra: Sequence[str],
    *,
    part: str,
    resolve: bool,
    package: str | None,
) -> None:
    """A job's own settings are always resolved, as they have been checked."""
    shown: Any = {} if part == "hydra" else job.config
    if part != "job":
        composed = catalog.compose([*job.overrides, *for_hydra])
        HydraConfig.instance().set_config(composed)
        with explained():
            shown = {
                "hydra": OmegaConf.to_container(composed.hydra, resolve=resolve, enum_to_str=True)
            } | shown
    if package not in (None, "_global_"):
        try:
            shown = value_at(shown, str(package))
        except (AttributeError, ValueError, IndexError):
            shown = None
        if shown is None:
            raise UserError(f"--package {package} is not in the config. Leave it out to see all.")
    print(yaml.safe_dump(shown, sort_keys=False, allow_unicode=True).removesuffix("...\n"), end="")


def show_info(catalog: Catalog, job: Job, for_hydra: Sequence[str], topic: str) -> None:
    with explained():
        Hydra("rcl", catalog.loader).show_info(topic, "config", [*job.overrides, *for_hydra])


def complete(request: str) -> None:
    """`request` is `install=SHELL`, `uninstall=SHELL` or the shell's own `query=SHELL`."""
    action, _, shell = request.partition("=")
    if action not in ("install", "uninstall", "query") or shell not in ("bash", "zsh", "fish"):
        raise UserError(
            f"-sc {request} is not known. Give install=bash, install=zsh or install=fish."
        )
    if action != "query":
        sys.argv[0] = "rcl"  # the program that Hydra's script completes
        Hydra("rcl", Catalog.open().loader).shell_completion("config", [request])
        return
    line = os.environ.get("COMP_LINE", "")
    with suppress(UserError, HydraException, ValueError):  # a half-typed line gets no suggestion
        _, *words = shlex.split(line) + [""] * line.endswith(" ")
        if len(words) <= 1:
            print(*(name for name in COMMANDS if name.startswith("".join(words))), sep="\n")
        elif words[0] in ("run", "check"):
            options, _ = Parser("rcl", "", "").parse_known_intermixed_args(words[1:])
            os.environ["COMP_LINE"] = " ".join(["rcl", *options.overrides])
            catalog = Catalog.open(options.config_dir)
            Hydra("rcl", catalog.loader).shell_completion("config", [request])
