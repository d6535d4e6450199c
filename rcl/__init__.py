"""Continual learning on long-tailed and partly labelled image streams."""

import sys
from importlib import import_module
from typing import Any

from rcl.base.loaded_code import LoadWatcher

__version__ = "0.5.0"

sys.meta_path.insert(0, LoadWatcher())


def __getattr__(name: str) -> Any:
    """Here, so that a command's help does not wait for torch."""
    if name == "Classifier":
        return import_module("rcl.classifier.estimator").Classifier
    raise AttributeError(f"module 'rcl' has no attribute {name!r}")
