"""python -m rcl.upload: send a folder's finished runs and tables to Weights & Biases."""

import sys
from collections.abc import Sequence
from pathlib import Path

from rcl.base.command_line import WandbParser, exit_status
from rcl.base.errors import UserError


def command(argv: Sequence[str] | None) -> None:
    description = "Send each finished run under DIR, and the report's tables, to W&B."
    parser = WandbParser("python -m rcl.upload", description)
    parser.add_argument("folder", metavar="DIR", help="holds run folders at any depth, or is one")
    parser.add_argument("--offline", action="store_true", help="only write files for `wandb sync`")
    options = parser.parse_args(argv)
    # Imported here, so that --help does not wait for wandb.
    from rcl.reporting.wandb_upload import upload

    skipped = upload(
        Path(options.folder).expanduser(),
        project=options.project,
        entity=options.entity,
        mode="offline" if options.offline else "online",
    )
    if skipped:
        remedy = "The rest is uploaded. Restore each file above, or move it away."
        raise UserError("\n".join([*skipped, remedy]))


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    return exit_status(lambda: command(argv), "Stopped. The same command sends the rest.")


if __name__ == "__main__":
    sys.exit(main())
