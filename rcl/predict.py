"""python -m rcl.predict: a run's answers for image files, as CSV."""

import argparse
import csv
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from rcl.base.command_line import SIGPIPE, exit_status
from rcl.base.errors import Interrupted, UserError
from rcl.base.rules import check_choice, check_range
from rcl.base.spreadsheet_text import as_text
from rcl.base.wording import printable, some

if TYPE_CHECKING:
    from rcl.prediction.predictor import Prediction, Predictor
    from rcl.prediction.scorecard import Scorecard


TABLE_KEY = re.compile(r"(?<![\w/])dataset\.(?=[a-z]+_[a-z]+\b|encoding|blank|uncertain)")


def predict(run: str | Path, *paths: str | Path, **options: Any) -> Iterator["Prediction"]:
    """The answers for image files and folders. `options` are those of `Predictor`."""
    from rcl.prediction.predictor import Predictor  # here, so that --help does not wait for torch

    return Predictor(run, **options).predict(*paths)


class PathsParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. --help shows the usage.")


def build_parser() -> PathsParser:
    parser = PathsParser(
        "python -m rcl.predict",
        description="Write CSV to stdout: each image's path, prediction and class scores.",
    )
    add = parser.add_argument
    add("run", metavar="RUN_FOLDER", help="a finished run, or its model.pt")
    add("paths", nargs="*", metavar="IMAGE_OR_FOLDER", help="subfolders are searched too")
    add("--labels", metavar="PATH", help="a label table or class folders: score on stderr too")
    add("--split", choices=["train", "val", "test"], help="only this split of the labels")
    add(
        "--table",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="how to read the table, by the keys of dataset=table: encoding=cp1252",
    )
    add("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")
    add("--precision", default="auto", choices=["auto", "bf16", "fp32"], help="auto: the run's")
    add("--batch-size", type=int, metavar="N", help="by default, that of the run's evaluation")
    add("--threads", type=int, metavar="N", help="by default, one for each core")
    add(
        "-cd",
        "--config-dir",
        action="append",
        metavar="DIR",
        help="for a model with your own parts",
    )
    return parser


def command(argv: Sequence[str] | None) -> None:
    parser = build_parser()
    options = parser.parse_intermixed_args(argv)
    if not options.paths and not options.labels:
        parser.error("Give the images or folders to predict, after the run's folder")
    if (options.split or options.table) and not options.labels:
        parser.error("--split and --table have no effect without --labels")
    for path in (options.run, *options.paths, options.labels or "."):
        if not Path(path).expanduser().exists():
            raise UserError(f"{path} does not exist. Check the path.")
    import torch

    from rcl.prediction.predictor import Predictor
    from rcl.prediction.unreadable import Unreadable

    if options.threads is not None:
        check_range("--threads", options.threads, at_least=1, at_most=1024)
        torch.set_num_threads(options.threads)
    predictor = Predictor(
        options.run,
        device=options.device,
        precision=options.precision,
        batch_size=options.batch_size,
        config_dir=options.config_dir,
    )
    card = open_scorecard(predictor, options) if options.labels else None
    unreadable = Unreadable()
    if card and not options.paths:
        predictions = predictor.predict_files(card.files, unreadable)
    else:
        predictions = predictor.predict(*options.paths, on_unreadable=unreadable)
    written = write_csv(predictor.class_names, predictions, card)
    remarks = [*unreadable.lines(), *predictor.remarks()]
    if not written and not unreadable.count:
        raise UserError(
            " ".join([f"No image is in {some(options.paths)}. Check the path.", *remarks])
        )
    for line in remarks + [line for line in (card.lines() if card else ()) if line not in remarks]:
        print(line, file=sys.stderr)
    if count := unreadable.count:
        raise UserError(f"Unreadable files have no row: {count:,}, beside {written:,} done.")


def open_scorecard(predictor: "Predictor", options: argparse.Namespace) -> "Scorecard":
    from rcl.data.own.columns import TableFormat
    from rcl.prediction.scorecard import Scorecard

    settings: dict[str, Any] = {}
    for setting in options.table:
        key, _, value = setting.removeprefix("dataset.").partition("=")
        check_choice("--table KEY", key, [field.name for field in fields(TableFormat)])
        is_list = key == "class_columns"
        settings[key] = (
            [name.strip() for name in value.strip("[]").split(",")] if is_list else value
        )
    try:
        return Scorecard(
            predictor, options.labels, form=TableFormat(**settings), split=options.split
        )
    except UserError as error:  # the readers name their settings as training takes them
        raise UserError(TABLE_KEY.sub("--table ", str(error))) from error


def write_csv(
    class_names: Sequence[str], predictions: Iterator["Prediction"], card: "Scorecard | None"
) -> int:
    """Returns the number of rows."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # A terminal would obey the control characters in a name.
    text = (lambda name: as_text(printable(name))) if sys.stdout.isatty() else as_text
    table, written = csv.writer(sys.stdout, lineterminator="\n"), 0
    try:
        table.writerow(["path", "prediction", *map(text, class_names)])
        for answer in predictions:
            texts = (str(answer.path), "|".join(answer.classes))
            table.writerow([*map(text, texts), *(f"{s:.7g}" for s in answer.scores.values())])
            written += 1
            if card:
                card.count(answer)
    except OSError as error:
        # Or Python would try the same write again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as under `| head`
            raise Interrupted(SIGPIPE) from None
        raise UserError(f"Cannot write the predictions: {error.strerror}.") from error
    return written


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    return exit_status(lambda: command(argv))


if __name__ == "__main__":
    sys.exit(main())
