"""python -m rcl.run: train one run, or a sweep of runs."""

import argparse
import dataclasses
import io
import signal
import sys
import textwrap
import warnings
from collections.abc import Sequence
from typing import NoReturn

from rcl.config.schema import CONF_FOLDER, GROUPS, RunSchema
from rcl.errors import Interrupted, RclError, UserError

EXAMPLES = """examples:
  python -m rcl.run strategy=rclp dataset=cifar10_lt protocol=quick
  python -m rcl.run -m strategy=er,pbr imbalance_ratio=0.01,0.1 seed=0,1,2
  python -m rcl.run strategy=pbr --cfg job"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. Settings are written key=value, and --help lists them.")


def build_parser() -> Parser:
    groups = [
        f"  {group:17}{', '.join(sorted(f.stem for f in (CONF_FOLDER / group).glob('*.yaml')))}"
        for group in GROUPS
    ]
    keys = ", ".join(key.name for key in dataclasses.fields(RunSchema) if key.name not in GROUPS)
    keys += ", and each group's own, such as buffer.size. imbalance_ratio takes a number too."
    settings = textwrap.fill(keys, 96, initial_indent="  ", subsequent_indent="  ")
    parser = Parser(
        prog="python -m rcl.run",
        description="Train on a stream of tasks. The same command again resumes or skips a run.",
        epilog="\n".join(["groups:", *groups, "", "settings:", settings, "", EXAMPLES]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="a group or a setting")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep lists of values")
    parser.add_argument("-cd", "--config-dir", metavar="DIR", help="your own configs and methods")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the resolved config and stop")
    return parser


def command(argv: Sequence[str] | None) -> None:
    options = build_parser().parse_intermixed_args(argv)
    # Imported here, so that --help does not wait for Hydra.
    import yaml

    from rcl.config.arguments import is_for_hydra, rewrite
    from rcl.config.catalog import Catalog
    from rcl.config.job import list_jobs, run_job
    from rcl.config.loading import load_config

    arguments = [rewrite(argument) for argument in options.overrides]
    # An experiment, a launcher or a sweeper's setting means a sweep even without -m.
    is_sweep = any(a.startswith("experiment=") or is_for_hydra(a) for a in arguments)
    if (options.multirun or is_sweep) and not options.cfg:
        from rcl.config.sweep import start_sweep

        start_sweep(Catalog.open(options.config_dir), arguments)
        return
    config = load_config(*arguments, config_dir=options.config_dir)
    if options.cfg:
        print(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), end="")
    elif config["dry_run"]:
        list_jobs([config])
    else:
        run_job(config)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with warnings.catch_warnings():
            if not sys.warnoptions:
                warnings.simplefilter("ignore")
            command(argv)
    except RclError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except (Interrupted, KeyboardInterrupt) as stop:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        return stop.exit_status if isinstance(stop, Interrupted) else 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
