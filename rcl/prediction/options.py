"""The arguments that the commands on a trained model share. Parsing them needs no torch."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from rcl.base.errors import UserError
from rcl.base.rules import check_choice, check_range
from rcl.base.settings import PRECISIONS
from rcl.record.model_folder import is_kept

if TYPE_CHECKING:
    from rcl.data.own.columns import TableFormat
    from rcl.prediction.predictor import Predictor

TABLE_KEY = re.compile(
    r"(?<![\w/])dataset\.(?=[a-z]+_[a-z]+\b|encoding|blank|uncertain|unannotated|year)"
)


class ModelParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. --help shows the usage.")

    def add_model(self) -> None:
        meaning = "a kept model, one of its versions as MODEL@3, a finished run, or a model file"
        self.add_argument("run", metavar="MODEL", help=meaning)

    def add_label_options(self, split_help: str) -> None:
        self.add_argument("--split", choices=["train", "val", "test"], help=split_help)
        self.add_table_option()

    def add_table_option(self) -> None:
        self.add_argument(
            "--table",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="how to read the table, by the keys of dataset=table: encoding=cp1252",
        )

    def add_device(self) -> None:
        self.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")

    def add_threads(self) -> None:
        self.add_argument("--threads", type=int, metavar="N", help="by default, one per core")

    def add_hardware_options(self) -> None:
        add = self.add_argument
        self.add_device()
        add("--precision", default="auto", choices=PRECISIONS, help="auto: the model's")
        add("--batch-size", type=int, metavar="N", help="by default, that of the run's evaluation")
        self.add_threads()

    def add_config_dir(self) -> None:
        self.add_argument(
            "-cd",
            "--config-dir",
            action="append",
            metavar="DIR",
            help="for a model with your own parts",
        )


def require_paths(*paths: str | None) -> None:
    for path in filter(None, paths):
        if not Path(path).expanduser().exists() and not is_kept(path):
            raise UserError(f"{path} does not exist. Check the path.")


def check_threads(options: argparse.Namespace) -> None:
    if options.threads is not None:
        check_range("--threads", options.threads, at_least=1, at_most=1024)


def set_threads(options: argparse.Namespace) -> None:
    import torch

    check_threads(options)
    if options.threads is not None:
        torch.set_num_threads(options.threads)


def open_predictor(
    options: argparse.Namespace, run: str | None = None, **further: Any
) -> "Predictor":
    from rcl.prediction.predictor import Predictor

    set_threads(options)
    keys = ("device", "precision", "batch_size", "config_dir")
    return Predictor(run or options.run, **{key: getattr(options, key) for key in keys}, **further)


@contextmanager
def table_format(options: argparse.Namespace) -> Iterator["TableFormat"]:
    """Within it, a reader's messages name its settings as this command takes them."""
    from rcl.data.own.columns import TableFormat

    settings: dict[str, Any] = {}
    for setting in options.table:
        key, _, value = setting.removeprefix("dataset.").partition("=")
        check_choice("--table KEY", key, [field.name for field in fields(TableFormat)])
        names = [name.strip() for name in value.strip("[]").split(",")]
        settings[key] = names if key == "class_columns" else value
    try:
        yield TableFormat(**settings)
    except UserError as error:
        raise UserError(in_options(str(error))) from error


def in_options(message: str) -> str:
    """A reader's message, which names its settings as a run takes them."""
    message = re.sub(r"dataset\.(window|percentiles)=\[(.*?)\]", r"--\1=\2", message)
    message = re.sub(r"dataset\.(window|percentiles)\b", r"--\1", message)
    return TABLE_KEY.sub("--table ", message.replace("use dataset=table", "give a label table"))
