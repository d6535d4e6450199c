"""Continual learning on long-tailed and partly labelled image streams."""

import sys

from rcl.base.loaded_code import LoadWatcher
from rcl.base.moved import OldPathFinder

__version__ = "0.1.0"

sys.meta_path[:0] = [OldPathFinder(), LoadWatcher()]
