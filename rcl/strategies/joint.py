from dataclasses import dataclass

from rcl.strategies.base import Strategy


@dataclass
class Joint(Strategy):
    """Train on all tasks at once: the upper bound."""

    merges_tasks = True
