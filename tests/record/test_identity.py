import json
from importlib import import_module
from pkgutil import iter_modules, resolve_name

import pytest
from toys import ROOT, shipped

from rcl.record.identity import ALIASES, LATER_KEYS, first_path, run_name, settings_hash

SUMMARIES = sorted(ROOT.glob("results/*/*/result.json"))
RELEASED_NAMES = {
    (): "digits_lt-ratio0.05-rclp-buffer30-paper-seed0-b018a634f3",
    ("strategy=derpp", "dataset=cifar10_lt", "protocol=quick"): (
        "cifar10_lt-ratio0.01-derpp-buffer200-quick-seed0-106db56033"
    ),
    ("strategy=pbr", "dataset=cifar10_lt", "protocol=quick"): (
        "cifar10_lt-ratio0.01-pbr-buffer200-quick-seed0-447ea4df33"
    ),
    ("strategy=blp", "dataset=cifar10_lt", "protocol=quick"): (
        "cifar10_lt-ratio0.01-blp-buffer200-quick-seed0-d6e84ff334"
    ),
}


def config_of(summary):
    return json.loads(summary.read_bytes())["config"]


def test_every_kept_summary_reproduces_its_name():
    assert len(SUMMARIES) >= 329
    assert [run_name(config_of(file)) for file in SUMMARIES] == [f.parent.name for f in SUMMARIES]


@pytest.mark.parametrize("overrides", RELEASED_NAMES)
def test_a_command_gives_the_name_that_it_gave_when_released(overrides):
    assert run_name(shipped(*overrides)) == RELEASED_NAMES[overrides]


@pytest.mark.parametrize("key", LATER_KEYS)
def test_a_later_key_counts_only_away_from_its_earlier_value(key):
    def with_value(value):
        group, _, name = key.rpartition(".")
        return old | ({group: old[group] | {name: value}} if group else {name: value})

    old = config_of(SUMMARIES[0])
    hashes = [settings_hash(with_value(value)) for value in (LATER_KEYS[key], None, 7)]
    assert [found == settings_hash(old) for found in hashes] == [True, True, False]


@pytest.mark.parametrize("setting", ["strategy.one_draw", "keep_optimizer"])
def test_null_still_means_off(setting):
    assert shipped("strategy=derpp", f"{setting}=null") == shipped("strategy=derpp")


def test_every_alias_is_listed_and_hashes_as_its_class():
    found = {
        f"{module.__name__}.{name}": thing.__name__
        for package in ("strategies", "buffers", "losses")
        for file in iter_modules([ROOT / "rcl" / package])
        for module in [import_module(f"rcl.{package}.{file.name}")]
        for name, thing in vars(module).items()
        if isinstance(thing, type)
        and thing.__module__ == module.__name__
        and thing.__name__ != name
    }
    assert found == ALIASES
    assert all(resolve_name(alias) is resolve_name(first_path(alias)) for alias in ALIASES)
    config = shipped("strategy=er")
    short = config | {"strategy": config["strategy"] | {"_target_": "rcl.strategies.er.ER"}}
    assert run_name(short) == run_name(config)
