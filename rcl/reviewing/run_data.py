"""A finished run's data, read again by the settings in its record."""

from pathlib import Path

import yaml

from rcl.base.config_dirs import CONF_FOLDER, ConfigDirs
from rcl.base.errors import UserError
from rcl.config.build import stream_of
from rcl.data.location import find_cache_root, find_data_root
from rcl.data.stream import Stream
from rcl.models.trusted import TrustedCode
from rcl.record.code import targets_in
from rcl.record.folder import RunFolder
from rcl.record.migrations import reader_settings


def stream_of_run(
    folder: RunFolder, config_dir: ConfigDirs, cache_root: str | Path | None
) -> Stream:
    """The record may be a stranger's, so it only chooses among the readers that are known here."""
    config = folder.read_result()["config"]
    if not (target := config["dataset"].get("_target_")):
        raise UserError("A run from Python does not record how its data was read.")
    files = [*CONF_FOLDER.glob("dataset/*.yaml"), *CONF_FOLDER.glob("protocol/*/*.yaml")]
    shipped = targets_in([yaml.safe_load(file.read_bytes()) for file in files])
    if target not in {*shipped, *TrustedCode(config_dir).targets}:
        raise UserError(f"Its reader is {target!r}. Give that reader's folder as --config-dir.")
    recorded = Path(config["data_root"])
    places = {
        "data_root": str(recorded if recorded.is_dir() else find_data_root(None)),
        "cache_root": str(find_cache_root(cache_root)),
    }
    return stream_of(config | places, reader_settings(folder.read_manifest(), config["dataset"]))[0]
