"""The command's configs, for use from Python."""

from rcl.base.config_dirs import ConfigDirs
from rcl.config.catalog import Catalog
from rcl.config.plan import plan
from rcl.config.schema import Config


def load_config(*overrides: str, config_dir: ConfigDirs = None) -> Config:
    """The checked config that `python -m rcl.run` would train with these overrides."""
    (job,) = plan(Catalog.open(config_dir), [overrides])
    return job.config
