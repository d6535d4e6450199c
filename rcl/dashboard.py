"""python -m rcl.dashboard: add rcl's dashboard to a Weights & Biases project."""

import sys
from collections.abc import Sequence

from rcl.base.command_line import WandbParser, exit_status


def command(argv: Sequence[str] | None) -> None:
    description = "Save a view of a W&B project with the scores, forgetting, losses and cost."
    options = WandbParser("python -m rcl.dashboard", description).parse_args(argv)
    # Imported here, so that --help does not wait for wandb.
    from rcl.loggers.wandb_dashboard import save_dashboard

    print(f"Dashboard: {save_dashboard(project=options.project, entity=options.entity)}")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    return exit_status(lambda: command(argv))


if __name__ == "__main__":
    sys.exit(main())
