"""Continual learning on long-tailed and partly labelled image streams."""

__version__ = "0.1.0"
