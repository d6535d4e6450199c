"""python -m rcl.run: train one run, or a sweep of runs."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from rcl.base.command_line import Parser, exit_status
from rcl.base.errors import UserError
from rcl.config.help_text import help_text

EXAMPLES = """examples:
  python -m rcl.run strategy=rclp dataset=cifar10_lt protocol=quick
  python -m rcl.run -m strategy=er,pbr imbalance_ratio=0.01,0.1 seed=0,1,2
  python -m rcl.run strategy=pbr --cfg job"""
TOPICS = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
UNSUPPORTED_FLAGS = [("-cn", "--config-name"), ("-cp", "--config-path"), ("--experimental-rerun",)]


def build_parser() -> Parser:
    parser = Parser(
        prog="python -m rcl.run",
        description="Train on a stream of tasks. The same command again resumes or skips a run.",
        epilog=f"{help_text()}\n\n{EXAMPLES}",
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep lists of values")
    add = parser.add_argument
    add("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config and stop")
    add("--resolve", action="store_true", help="with --cfg, resolve Hydra's own settings too")
    add("-p", "--package", metavar="KEY", help="with --cfg, print only this part")
    add("-i", "--info", nargs="?", const="all", choices=TOPICS, help="print Hydra's information")
    add("-sc", "--shell-completion", metavar="install=SHELL", help="for eval in bash, zsh or fish")
    for flags in UNSUPPORTED_FLAGS:
        add(*flags, dest="unsupported", action=Unsupported, nargs="?", help=argparse.SUPPRESS)
    return parser


class Unsupported(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        raise UserError(
            f"Hydra's {option} is not supported. Put a file in experiment/ of a --config-dir, "
            "and give experiment=NAME. The same command again resumes a run."
        )


def command(argv: Sequence[str] | None) -> None:
    options = build_parser().parse_intermixed_args(argv)
    if (options.resolve or options.package) and not options.cfg:
        raise UserError("--resolve and --package have no effect without --cfg. Add --cfg job.")
    # Imported here, so that --help does not wait for Hydra.
    from rcl.config import inspection
    from rcl.config.arguments import is_for_hydra, rewrite, with_paths_listed
    from rcl.config.catalog import Catalog
    from rcl.config.plan import plan
    from rcl.launch.single import is_for_callbacks, start_run

    if options.shell_completion:
        inspection.complete(options.shell_completion)
        return
    catalog = Catalog.open(options.config_dir)
    arguments = [rewrite(with_paths_listed(argument)) for argument in options.overrides]
    for_hydra = [argument for argument in arguments if is_for_hydra(argument)]
    # An experiment, a launcher or a sweeper's setting means a sweep even without -m.
    is_sweep = any(argument.startswith("experiment=") for argument in arguments)
    is_sweep = is_sweep or options.multirun or not all(map(is_for_callbacks, for_hydra))
    if is_sweep and not (options.cfg or options.info):
        from rcl.launch.sweep import start_sweep

        start_sweep(catalog, arguments)
        return
    (job,) = plan(catalog, [arguments])
    if options.info:
        inspection.show_info(catalog, job, for_hydra, options.info)
    elif options.cfg:
        shown = {"part": options.cfg, "resolve": options.resolve, "package": options.package}
        inspection.show_config(catalog, job, for_hydra, **shown)
    else:
        start_run(catalog, job, for_hydra)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    return exit_status(lambda: command(argv), "Stopped. The same command goes on from here.")


if __name__ == "__main__":
    sys.exit(main())
