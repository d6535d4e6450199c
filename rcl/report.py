"""python -m rcl.report: from a folder of runs to tables, figures and one page."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from rcl.base.command_line import exit_status
from rcl.base.errors import UserError


class FolderParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. Give one folder of runs, as in python -m rcl.report outputs.")


def command(argv: Sequence[str] | None) -> None:
    parser = FolderParser(
        "python -m rcl.report",
        description="Write DIR/report: index.html, each table as Markdown, LaTeX and CSV, "
        "and each figure as PDF and PNG.",
    )
    parser.add_argument("folder", metavar="DIR", help="holds run folders at any depth, or is one")
    parser.add_argument("--no-figures", action="store_true", help="write only tables and the page")
    parser.add_argument(
        "--layout",
        type=Path,
        metavar="FILE",
        help="rows, columns, names and colours for a paper (default: DIR/layout.yaml, if any)",
    )
    options = parser.parse_args(argv)
    # Imported here, so that --help does not wait for SciPy.
    from rcl.reporting import write_report

    report = write_report(
        Path(options.folder), figures=not options.no_figures, layout=options.layout
    )
    report.show()
    print(f"Report: {report.page}")
    if report.skipped:
        remedy = "The report is written without the above. Restore each file, or move it away."
        raise UserError("\n".join([*report.skipped, remedy]))


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    return exit_status(lambda: command(argv))


if __name__ == "__main__":
    sys.exit(main())
