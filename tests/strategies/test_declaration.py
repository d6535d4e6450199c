"""What a strategy's YAML file declares holds in Python too."""

from dataclasses import replace
from importlib import import_module

import pytest
from toys import experiment, write_files

from rcl.base.errors import UserError


@pytest.mark.parametrize(
    ("strategy", "setting", "value"),
    [
        ("pbr", "tau1", 0),
        ("rclp", "passes", "seperate"),
        ("blp_turns", "averaging", 2),
        ("bda", "shrinkage", 0),
    ],
)
def test_a_setting_out_of_its_files_range_is_refused_without_the_command(strategy, setting, value):
    run = experiment(strategy)
    with pytest.raises(UserError, match=f"strategy.{setting}={value}"):
        replace(run, strategy=replace(run.strategy, **{setting: value})).learner()


def test_a_users_class_gets_its_traits_from_its_file(tmp_path, monkeypatch):
    code = """
        from rcl.strategies.base import Strategy
        class Still(Strategy): ...
        class Stilled(Strategy): ...
    """
    declared = "_target_: 'stills.Still'\ntraits: {steps: false, sets_thresholds: true}"
    write_files(tmp_path, {"stills.py": code, "strategy/mine.yaml": declared})
    monkeypatch.syspath_prepend(tmp_path)
    stills = import_module("stills")
    assert (stills.Still.takes_steps, stills.Still.sets_thresholds) == (False, True)
    assert (stills.Stilled.takes_steps, stills.Stilled.sets_thresholds) == (True, False)
