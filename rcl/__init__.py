"""Continual learning on long-tailed and partly labelled image streams."""

import sys

from rcl.base.loaded_code import LoadWatcher

__version__ = "0.3.0"

sys.meta_path.insert(0, LoadWatcher())
