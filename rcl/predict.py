"""python -m rcl.predict: a model's answers for image files, as CSV."""

import argparse
import csv
import io
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rcl.base.command_line import SIGPIPE, exit_status
from rcl.base.errors import Interrupted, UserError
from rcl.base.heap import rare_collections
from rcl.base.rules import check_range
from rcl.base.settings import MAX_PASS_SIZE
from rcl.base.wording import as_text, printable, some
from rcl.prediction.options import (
    ModelParser,
    check_threads,
    open_predictor,
    require_paths,
    table_format,
)
from rcl.record.model_folder import is_kept

if TYPE_CHECKING:
    from rcl.prediction.answers import Answerer, Explanation, Prediction, ScreenedPrediction
    from rcl.prediction.drift import Drift
    from rcl.prediction.heat_maps import HeatMapFolder
    from rcl.prediction.predictor import Predictor
    from rcl.prediction.scorecard import Scorecard


FEW_IMAGES = 100


def predict(run: str | Path, *paths: Any, **options: Any) -> Iterator["Prediction"]:
    """The answers for what `Predictor.predict` takes. `options` are those of `Predictor`."""
    from rcl.prediction.predictor import Predictor  # here, so that --help does not wait for torch

    return Predictor(run, **options).predict(*paths)


def build_parser() -> ModelParser:
    parser = ModelParser(
        "python -m rcl.predict",
        description="Write CSV to stdout: each image's path, prediction and class scores.",
    )
    add = parser.add_argument
    parser.add_model()
    add("paths", nargs="*", metavar="IMAGE_OR_FOLDER", help="subfolders are searched too")
    add(
        "--unknown",
        type=float,
        metavar="RATE",
        help="mark unfamiliar images, at this rate of false alarms; not for a plain run",
    )
    add("--labels", metavar="PATH", help="a label table or class folders: add the truth, and score")
    parser.add_label_options("only this split of the labels")
    add("--heat-maps", metavar="DIR", help="write each image under its answer's heat map")
    parser.add_hardware_options()
    parser.add_config_dir()
    return parser


def command(argv: Sequence[str] | None) -> None:
    parser = build_parser()
    options = parser.parse_intermixed_args(argv)
    if not options.paths and not options.labels:
        parser.error("Give the images or folders to predict, after the model")
    if (options.split or options.table) and not options.labels:
        parser.error("--split and --table have no effect without --labels")
    require_paths(options.run, *options.paths, options.labels)
    from rcl.data.sources import Unreadable
    from rcl.prediction.drift import Drift

    predictor, card = None if options.labels else quick_predictor(options), None
    if not predictor:
        predictor = open_predictor(options, unknown=options.unknown)
        card = open_scorecard(predictor, options) if options.labels else None
    maps = heat_map_folder(predictor, options) if options.heat_maps else None
    unreadable, drift = Unreadable(), Drift(predictor)
    files = card.files if card and not options.paths else predictor.sources(options.paths)
    answers = predictor.explanations(files, unreadable, heat=bool(maps))
    write_csv(predictor.class_names, answers, card, drift, maps, screens=bool(options.unknown))
    remarks = [*unreadable.lines(), *predictor.remarks()]
    if not drift.images and not unreadable.count:
        raise UserError(
            " ".join([f"No image is in {some(options.paths)}. Check the path.", *remarks])
        )
    remarks += [line for line in (card.lines() if card else ()) if line not in remarks]
    for line in [*remarks, *map(printable, drift.lines())]:
        print(line, file=sys.stderr)
    if count := unreadable.count:
        raise UserError(f"Unreadable files have no row: {count:,}, beside {drift.images:,} done.")


def quick_predictor(options: argparse.Namespace) -> "Answerer | None":
    """For a kept model, unless a GPU may be there and has enough images to pay for its start."""
    if not is_kept(options.run) or options.device not in ("auto", "cpu"):
        return None
    from rcl.data.own.files import LeftOut, image_files
    from rcl.prediction.quick import QuickPredictor

    if options.device == "auto" and shutil.which("nvidia-smi"):
        files = image_files([*map(Path, options.paths)], LeftOut())
        if next(islice(files, FEW_IMAGES, None), None):
            return None
    check_threads(options)
    if options.batch_size is not None:
        check_range("batch_size", options.batch_size, at_least=1, at_most=MAX_PASS_SIZE)
    keys = ("precision", "unknown", "batch_size", "threads")
    return QuickPredictor.open(options.run, **{key: getattr(options, key) for key in keys})


def heat_map_folder(predictor: "Answerer", options: argparse.Namespace) -> "HeatMapFolder":
    from rcl.prediction.heat_maps import HeatMapFolder

    predictor.require_patches()
    predicted = [Path(path).expanduser() for path in (*options.paths, options.labels) if path]
    return HeatMapFolder(Path(options.heat_maps).expanduser(), predicted)


def open_scorecard(predictor: "Predictor", options: argparse.Namespace) -> "Scorecard":
    from rcl.prediction.scorecard import Scorecard

    with table_format(options) as form:
        return Scorecard(predictor, options.labels, form=form, split=options.split)


def write_csv(
    class_names: Sequence[str],
    answers: Iterator["Explanation"],
    card: "Scorecard | None",
    drift: "Drift",
    maps: "HeatMapFolder | None",
    *,
    screens: bool = False,
) -> None:
    """Further columns come last, so the others keep their places."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # A terminal would obey the control characters in a name.
    text = (lambda name: as_text(printable(name))) if sys.stdout.isatty() else as_text
    table = csv.writer(sys.stdout, lineterminator="\n")
    try:
        further = ["is_unknown", "typicality"] if screens else []
        further += [name for name, part in (("true_label", card), ("heat_maps", maps)) if part]
        table.writerow(["path", "prediction", *map(text, class_names), *further])
        for explanation in answers:
            answer = explanation.prediction
            texts = (str(answer.path), "|".join(answer.classes))
            row = [*map(text, texts), *(f"{s:.7g}" for s in answer.scores.values())]
            if screens:
                screened = cast("ScreenedPrediction", answer)
                row += ["yes" if screened.is_unknown else "no", f"{screened.typicality:.4g}"]
            if card:
                row.append(text(card.truth(answer.path)))
            if maps:
                names = explanation.shown_classes
                files = (maps.write(explanation.picture(name), answer.path, name) for name in names)
                row.append(text("|".join(map(str, files))))
            table.writerow(row)
            drift.count(answer)
            if card:
                card.count(answer)
    except OSError as error:
        # Or Python would try the same write again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as under `| head`
            raise Interrupted(SIGPIPE) from None
        raise UserError(f"Cannot write the predictions: {error.strerror}.") from error


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    with rare_collections():
        return exit_status(lambda: command(argv))


if __name__ == "__main__":
    sys.exit(main())
