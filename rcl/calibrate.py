"""python -m rcl.calibrate: calibrated probabilities, and thresholds that meet a target."""

import sys
from collections.abc import Sequence
from pathlib import Path

from rcl.base.command_line import exit_status
from rcl.base.errors import UserError
from rcl.base.heap import rare_collections
from rcl.base.wording import printable
from rcl.commands.targets import set_lasting
from rcl.prediction.options import (
    ModelParser,
    open_predictor,
    require_paths,
    table_format,
)
from rcl.record.model_folder import is_kept


def build_parser() -> ModelParser:
    parser = ModelParser(
        "python -m rcl.calibrate",
        description="Give a kept model a target that lasts. Or, with --labels and --out, fit any "
        "model's probabilities and thresholds to labelled images, and write a new file.",
    )
    add = parser.add_argument
    parser.add_model()
    add("--labels", metavar="PATH", help="a label table or class folders")
    add("--out", metavar="FILE.pt", help="the new model file")
    for name in ("sensitivity", "specificity"):
        meaning = f"the {name} of every class, or of one; may be repeated"
        add(f"--{name}", action="append", default=[], metavar="[CLASS=]RATE", help=meaning)
    add(
        "--confidence",
        type=float,
        default=0.95,
        help="the probability that such a rate is truly met (default: 0.95)",
    )
    add(
        "--shares",
        action="append",
        default=[],
        metavar="CLASS=SHARE",
        help="a class's share of the images in use, or the word equal or labelled",
    )
    add("--reset", action="store_true", help="take away a kept model's targets and shares")
    parser.add_label_options("by default, all images but those for training and testing")
    parser.add_hardware_options()
    add("--cache-root", metavar="DIR", help="as the run's cache_root")
    parser.add_config_dir()
    return parser


def by_class(option: str, typed: Sequence[str]) -> dict[str, float]:
    """A number without a class is under the empty name."""
    values = {}
    for text in typed:
        name, _, number = text.rpartition("=")
        try:
            values[name] = float(number)
        except ValueError:
            raise UserError(
                f"--{option} {text} has no number. Give a fraction, as in --{option} cat=0.9."
            ) from None
    return values


def command(argv: Sequence[str] | None) -> None:
    parser = build_parser()
    options = parser.parse_args(argv)
    require_paths(options.run, options.labels)
    rates = {
        kind: by_class(kind, getattr(options, kind)) for kind in ("sensitivity", "specificity")
    }
    is_word = options.shares in (["equal"], ["labelled"])
    shares = options.shares[0] if is_word else by_class("shares", options.shares)
    if is_kept(options.run) and not options.labels:
        if options.split or options.table:
            parser.error("--split and --table have no effect without --labels")
        set_lasting(options, rates, shares)
        return
    if not options.labels or not options.out or options.reset:
        parser.error("This calibration needs both --labels and --out, and takes no --reset")
    from rcl.prediction.calibrating import calibrate
    from rcl.prediction.predictor import use_cache

    predictor = open_predictor(options)
    out = Path(options.out).expanduser()
    named = {name for each in rates.values() for name in each}
    others = [name for name in predictor.class_names if name not in named]
    for each in rates.values():
        each |= dict.fromkeys(others, each.pop("")) if "" in each else {}
    use_cache(predictor, options.cache_root)
    with table_format(options) as form:
        lines = calibrate(
            predictor,
            options.labels,
            out,
            sensitivity=rates["sensitivity"],
            specificity=rates["specificity"],
            confidence=options.confidence,
            shares=shares,
            split=options.split,
            form=form,
        )
    print(*map(printable, [*lines, f"Model: {out}"]), sep="\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    with rare_collections():
        return exit_status(lambda: command(argv))


if __name__ == "__main__":
    sys.exit(main())
