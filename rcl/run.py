"""python -m rcl.run: train one run, or a sweep of runs."""

import dataclasses
import sys
import textwrap
from collections.abc import Sequence

from rcl.base.command_line import Parser, exit_status
from rcl.config.schema import CONF_FOLDER, GROUPS, RunSchema

EXAMPLES = """examples:
  python -m rcl.run strategy=rclp dataset=cifar10_lt protocol=quick
  python -m rcl.run -m strategy=er,pbr imbalance_ratio=0.01,0.1 seed=0,1,2
  python -m rcl.run strategy=pbr --cfg job"""


def build_parser() -> Parser:
    groups = [
        textwrap.fill(
            ", ".join(sorted(file.stem for file in (CONF_FOLDER / group).glob("*.yaml"))),
            96,
            initial_indent=f"  {group:17}",
            subsequent_indent=" " * 19,
        )
        for group in GROUPS
    ]
    keys = ", ".join(key.name for key in dataclasses.fields(RunSchema) if key.name not in GROUPS)
    keys += ", and each group's own, such as buffer.size. imbalance_ratio takes a number too."
    settings = textwrap.fill(keys, 96, initial_indent="  ", subsequent_indent="  ")
    parser = Parser(
        prog="python -m rcl.run",
        description="Train on a stream of tasks. The same command again resumes or skips a run.",
        epilog="\n".join(["groups:", *groups, "", "settings:", settings, "", EXAMPLES]),
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep lists of values")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the resolved config and stop")
    return parser


def command(argv: Sequence[str] | None) -> None:
    options = build_parser().parse_intermixed_args(argv)
    # Imported here, so that --help does not wait for Hydra.
    import yaml

    from rcl.config.arguments import is_for_hydra, rewrite
    from rcl.config.catalog import Catalog
    from rcl.config.checks import refuse_sharing
    from rcl.config.loading import load_config
    from rcl.launch.job import list_jobs, run_job

    arguments = [rewrite(argument) for argument in options.overrides]
    # An experiment, a launcher or a sweeper's setting means a sweep even without -m.
    is_sweep = any(a.startswith("experiment=") or is_for_hydra(a) for a in arguments)
    if (options.multirun or is_sweep) and not options.cfg:
        from rcl.launch.sweep import start_sweep

        start_sweep(Catalog.open(options.config_dir), arguments)
        return
    config = load_config(*arguments, config_dir=options.config_dir)
    if options.cfg:
        print(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), end="")
    elif config["dry_run"]:
        list_jobs([config])
    else:
        refuse_sharing(config, "on a single run, which device and threads place")
        run_job(config)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    return exit_status(lambda: command(argv), "Stopped. The same command goes on from here.")


if __name__ == "__main__":
    sys.exit(main())
