"""One run as the report sees it, finished or not."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rcl.config.schema import LISTED_GROUPS, OPEN_GROUPS
from rcl.metrics.continual import average_by_task
from rcl.record.folder import RunFolder
from rcl.record.identity import UNHASHED, result_settings

Settings = dict[str, Any]  # by dotted key, as typed on the command line
RATIO = "imbalance_ratio.value"
# Options that do nothing at these values. Tables and the papers' recipes leave them unsaid.
SWITCHED_OFF: Settings = {
    **dict.fromkeys(["keep_optimizer", "refit_thresholds", "strategy.one_draw"], False),
    **dict.fromkeys(["buffer.keep_best", "dataset.group_copies"], False),
    **{key: [] for key in ("milestones", *LISTED_GROUPS)},
    **{"bootstrap": 0, "warmup_epochs": 0, "milestone_factor": 0.1, "old_thresholds": "auto"},
    **{"dataset.overlap": True, "dataset.scored": "all", "head.name": "auto"},
}


@dataclass(eq=False)
class Run:
    folder: RunFolder
    config: dict[str, Any]
    status: str  # finished, failed, damaged, unfinished or missing
    result: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    typed: frozenset[str] | None = None  # the keys that its sweep's command set, if a list says

    @cached_property
    def recorded(self) -> Settings:
        """All that affects the result but for the seed, as it was written, nulls included."""
        return as_typed({k: v for k, v in self.config.items() if k not in (*UNHASHED, "seed")})

    @cached_property
    def settings(self) -> Settings:
        """The same, in the form in which equal settings are equal."""
        settings = as_typed(result_settings(self.config | {"seed": None}))
        settings = {k: v for k, v in settings.items() if (k, v) not in SWITCHED_OFF.items()}
        if not self.from_command and self.result:
            # A record from Python does not say how its stream was cut, so the tasks must.
            settings["stream"] = outline_name(self.tasks)
        return settings

    @cached_property
    def scores(self) -> dict[str, float | None]:
        scores = dict(self.result.get("summary", {}))
        if "class_il" in scores:  # it follows from the matrix
            matrix = self.result["matrices"].get("class_il", [])
            scores.setdefault("average_by_task", average_by_task(matrix))
        return scores

    @property
    def seed(self) -> int:
        return self.config["seed"]

    @property
    def from_command(self) -> bool:
        return "protocol" in self.config

    @property
    def tasks(self) -> list[dict[str, Any]]:
        return self.result["stream"]["tasks"]

    @property
    def data(self) -> tuple[int, str]:
        """Equal for two runs that met the same images under the same seed."""
        return self.seed, self.result["stream"]["hash"]


def flattened(nested: Mapping[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def as_typed(config: Mapping[str, Any]) -> Settings:
    """Flattened, with a key such as `schedule` or `metrics` holding what one types after it."""
    settings = flattened(config)
    for key in (*OPEN_GROUPS, *LISTED_GROUPS):
        if isinstance(part := config.get(key), Mapping):
            name = settings.pop(f"{key}.name", part.get("_target_"))
            settings[key] = list(part) if key in LISTED_GROUPS else name
    return settings


def setting_of(settings: Settings, key: str) -> Any:
    return settings.get(key, SWITCHED_OFF.get(key))


def fingerprint(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def outline_name(tasks: list[dict[str, Any]]) -> str:
    digest = hashlib.sha256(fingerprint(tasks).encode()).hexdigest()[:6]
    return f"{sum(task['train'] for task in tasks)} images ({digest})"
