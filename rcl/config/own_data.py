"""The traits of a user's own data, which only its files can tell."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from rcl.base.errors import UserError
from rcl.config.catalog import explained
from rcl.data.own.columns import TableFormat
from rcl.record.folder import RunFolder


def is_own(dataset: Any) -> bool:
    return "reads" in dataset["traits"]


def survey(composed: DictConfig) -> None:
    """Fill in the label type and the number of classes."""
    dataset = composed.dataset
    if not is_own(dataset) or dataset.traits.reads not in ("folder", "table"):
        return
    with explained():
        settings = cast(dict[str, Any], OmegaConf.to_container(dataset, resolve=True))
    if settings["path"] is None:
        what = (
            "FILE, a CSV, TSV, xlsx or Parquet table" if dataset.traits.reads == "table" else "DIR"
        )
        raise UserError(f"dataset={dataset.traits.reads} needs its data. Give dataset.path={what}.")
    path, known, was_multi = absolute(settings["path"]), [], None
    if composed.continue_from:
        result = RunFolder(Path(composed.continue_from).expanduser()).read_earlier_result()
        known = [name for task in result["stream"]["tasks"] for name in task["classes"]]
        was_multi = "f1" in result["matrices"]
    if dataset.traits.reads == "table":
        from rcl.data.own.table import read_labels

        labels = read_labels(Path(path), table_format(settings), was_multi)[2]
        multi_label, names = labels.multi_label, tuple(labels.class_names)
    else:
        from rcl.data.own.folders import class_folders

        folders = class_folders(Path(path), for_multi_label=bool(was_multi))
        multi_label, names = False, tuple(name for _, name in folders.values())
    if settings.get("exclude_classes") or settings.get("min_images") is not None:
        names = chosen_classes(
            settings, dataset.traits.reads, known, multi_label, composed.cache_root
        )
    dataset.traits.labels = "multi_label" if multi_label else "single_label"
    dataset.traits.classes = max(1, len({*known, *names}))


def chosen_classes(
    settings: dict[str, Any],
    reads: str,
    known: list[str],
    multi_label: bool,
    cache_root: str | None,
) -> tuple[str, ...]:
    """Those that are not left out, which takes a count of the images."""
    from rcl.data.own.choice import ClassChoice
    from rcl.data.own.folders import read_folders
    from rcl.data.own.listing import Earlier
    from rcl.data.own.table import read_table

    choice = ClassChoice(**{key.name: settings.get(key.name) for key in fields(ClassChoice)})
    path = Path(absolute(settings["path"]))
    earlier = Earlier(class_names=tuple(known), multi_label=multi_label) if known else None
    if reads != "table":
        return read_folders(path, earlier, choice).class_names
    return read_table(
        path, table_format(settings), earlier, choice, cache_root=cache_root
    ).class_names


def table_format(settings: dict[str, Any]) -> TableFormat:
    form = {key.name: settings[key.name] for key in fields(TableFormat)}
    if form["image_root"]:
        form["image_root"] = absolute(form["image_root"])
    return TableFormat(**form)


def check_own(config: dict[str, Any]) -> None:
    """Check the settings, and make the paths absolute: the same files then give the same run."""
    from rcl.data.own.recipe import Recipe

    dataset = config["dataset"]
    settings = {key.name: dataset[key.name] for key in fields(Recipe) if key.name in dataset}
    Recipe(**settings, imbalance_ratio=config["imbalance_ratio"]["value"])
    dataset |= {key: absolute(dataset[key]) for key in ("path", "image_root") if dataset.get(key)}


def absolute(path: object) -> str:
    # Path.resolve() would follow a link to a table away from the images beside it.
    return os.path.abspath(Path(str(path)).expanduser())  # noqa: PTH100
