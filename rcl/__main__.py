"""rcl COMMAND ..., or python -m rcl COMMAND ..."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from rcl import __version__
from rcl.base.command_line import COMMANDS, KEPT_MODEL_COMMANDS, exit_status
from rcl.base.errors import suggestion
from rcl.base.heap import rare_collections


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    name, *arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help"):
        lines = [f"  {command:11}{purpose}" for command, purpose in COMMANDS.items()]
        print("usage: rcl COMMAND [--help] ...", "", "commands:", *lines, sep="\n")
        return 0
    if name == "--version":
        print(f"rcl {__version__}")
        return 0
    if name in ("-sc", "--shell-completion"):
        name, arguments = "run", [name, *arguments]
    if name not in COMMANDS:
        print(f"rcl has no command {name!r}. {suggestion(name, COMMANDS)}", file=sys.stderr)
        return 2
    if name in KEPT_MODEL_COMMANDS:
        with rare_collections():
            return exit_status(lambda: import_module(f"rcl.commands.{name}").command(arguments))
    if name in ("run", "check"):
        sys.path.append(str(Path.cwd()))  # as under python -m, for a `_target_` in this folder
    return import_module(f"rcl.{name}").main(arguments)


if __name__ == "__main__":
    sys.exit(main())
