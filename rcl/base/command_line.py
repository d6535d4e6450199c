"""What the commands share: their arguments' shape, and how they end."""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

from rcl.base.errors import Interrupted, RclError, UserError, system_refusal
from rcl.base.wording import printable_lines

SIGPIPE = 13  # which the signal module lacks on Windows
KEPT_MODEL_COMMANDS = {
    "learn": "make a model, add images to it, or correct their labels",
    "forget": "erase images, a class or a source from a model",
    "rename": "rename a class, or join two",
    "history": "a model's versions",
    "compare": "whether one model is better or worse than another",
    "share": "a model's sums, for another site",
    "merge": "add other sites' sums to a model",
}
COMMANDS = {
    **KEPT_MODEL_COMMANDS,
    "run": "train one run, or a sweep of runs",
    "predict": "a model's answers for image files",
    "calibrate": "true probabilities, a chosen sensitivity, and 'none of these'",
    "review": "a page of mistakes, suspect labels, and images to label next",
    "export": "a model as an ONNX file",
    "report": "tables, figures and a page from a folder of runs",
    "check": "look for faults in a method",
    "cache": "see and clear the cached images and features",
    "upload": "send a folder of runs to Weights & Biases",
    "dashboard": "add rcl's dashboard to a Weights & Biases project",
}


class Parser(argparse.ArgumentParser):
    """Takes key=value settings and --config-dir."""

    def __init__(self, prog: str, description: str, epilog: str) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, description=description, epilog=epilog, formatter_class=formatter)
        self.add_argument("overrides", nargs="*", metavar="key=value", help="a group or a setting")
        self.add_argument(
            "-cd",
            "--config-dir",
            action="append",
            metavar="DIR",
            help="your own configs and code; may be repeated",
        )

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. Settings are written key=value, and --help lists them.")


class WandbParser(argparse.ArgumentParser):
    """Takes a W&B project."""

    def __init__(self, prog: str, description: str) -> None:
        super().__init__(prog, description=description)
        self.add_argument("--project", help="the W&B project")
        self.add_argument("--entity", help="the user or team that owns it")

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. --help lists the arguments.")


def exit_status(command: Callable[[], None], when_stopped: str = "Stopped.") -> int:
    """Carry out a command, with no library's warnings and no traceback for a known failure."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        with warnings.catch_warnings():
            if not sys.warnoptions:
                warnings.simplefilter("ignore")
            command()
    except RclError as error:
        print(printable_lines(str(error)), file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:  # as under `| head`. Python would write again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + SIGPIPE
    except OSError as error:
        if sys.warnoptions or error.errno is None:
            raise
        print(printable_lines(str(system_refusal(error))), file=sys.stderr)
        return UserError.exit_status
    except (Interrupted, KeyboardInterrupt) as stop:
        print(when_stopped, file=sys.stderr)
        return stop.exit_status if isinstance(stop, Interrupted) else 128 + signal.SIGINT
    return 0
