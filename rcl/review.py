"""python -m rcl.review: a model's suspect labels, its mistakes, and what to label next."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rcl.base.command_line import exit_status
from rcl.base.errors import UserError
from rcl.base.heap import rare_collections
from rcl.base.rules import check_range
from rcl.base.wording import counted, printable
from rcl.prediction.options import ModelParser, open_predictor, require_paths
from rcl.record.model_folder import is_kept

if TYPE_CHECKING:
    from rcl.prediction.predictor import Predictor
    from rcl.reviewing.reviewer import Reviewer


def build_parser() -> ModelParser:
    parser = ModelParser(
        "python -m rcl.review",
        description="Write DIR/index.html, with mistakes.csv, suspect_labels.csv and to_label.csv.",
    )
    add = parser.add_argument
    add("run", metavar="MODEL", help="a kept model, MODEL@3, or a finished run")
    add("paths", nargs="*", metavar="IMAGE_OR_FOLDER", help="unlabelled images to choose from")
    add("--out", required=True, metavar="DIR")
    add("--count", type=int, default=200, metavar="N", help="images to label next (default: 200)")
    add(
        "--features",
        default="auto",
        choices=["auto", "own", "dinov2"],
        help="what judges a run's labels; auto is its own backbone if frozen, and else dinov2",
    )
    parser.add_hardware_options()
    add("--cache-root", metavar="DIR", help="as the run's cache_root")
    parser.add_config_dir()
    return parser


def reviewer_of(predictor: "Predictor", options: argparse.Namespace) -> "Reviewer":
    if predictor.kept:
        from rcl.reviewing.of_kept import KeptReviewer

        return KeptReviewer(predictor, cache_root=options.cache_root, tell=print)
    from rcl.reviewing.of_run import RunReviewer

    keys = ("features", "config_dir", "cache_root")
    return RunReviewer(predictor, **{key: getattr(options, key) for key in keys}, tell=print)


def command(argv: Sequence[str] | None) -> None:
    options = build_parser().parse_intermixed_args(argv)
    require_paths(options.run, *options.paths)
    check_range("--count", options.count, at_least=1)
    if is_kept(options.run) and options.features == "dinov2":
        raise UserError("A kept model is judged by its own features. Leave --features out.")
    from rcl.reviewing.output import check_out, write_review

    predictor, out = open_predictor(options), Path(options.out).expanduser()
    check_out(out)
    review = reviewer_of(predictor, options).run(options.paths, options.count)
    title = Path(predictor.kept.name if predictor.kept else predictor.folder.path).resolve().name
    page = write_review(review, out, title=title, form=predictor.form)
    found = (
        f"Found {counted(len(review.mistakes), 'mistake')}, "
        f"{counted(len(review.suspects), 'suspect label')} and "
        f"{counted(len(review.candidates), 'image')} to label."
    )
    print(*map(printable, [*review.remarks, found, f"Page: {page}"]), sep="\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    with rare_collections():
        return exit_status(lambda: command(argv))


if __name__ == "__main__":
    sys.exit(main())
