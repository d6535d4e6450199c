"""python -m rcl.calibrate: a new model file, with calibrated probabilities and thresholds."""

import sys
from collections.abc import Sequence
from pathlib import Path

from rcl.base.command_line import exit_status
from rcl.base.errors import UserError
from rcl.base.wording import printable
from rcl.prediction.options import (
    ModelParser,
    open_predictor,
    require_paths,
    table_format,
)


def build_parser() -> ModelParser:
    parser = ModelParser(
        "python -m rcl.calibrate",
        description="Fit a model's probabilities and thresholds to labelled images, without "
        "training. The new file can also mark unknown images, under rcl predict --unknown.",
    )
    add = parser.add_argument
    add("run", metavar="RUN_FOLDER", help="a finished run, or a model file")
    add("--labels", required=True, metavar="PATH", help="a label table or class folders")
    add("--out", required=True, metavar="FILE.pt", help="the new model file")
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
        help="a class's share of the images in use, or the word equal; by default as in the labels",
    )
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
    options = build_parser().parse_args(argv)
    require_paths(options.run, options.labels)
    rates = {
        kind: by_class(kind, getattr(options, kind)) for kind in ("sensitivity", "specificity")
    }
    shares = "equal" if options.shares == ["equal"] else by_class("shares", options.shares)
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
    return exit_status(lambda: command(argv))


if __name__ == "__main__":
    sys.exit(main())
