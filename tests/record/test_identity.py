import json
import re
import shutil
from pkgutil import resolve_name

import pytest
import yaml
from toys import ROOT, shipped

from rcl.base.parts import registered_name
from rcl.record.finding import folder_in
from rcl.record.folder import RunFolder
from rcl.record.identity import run_name
from rcl.record.migrations.settings import migrate_config

QUICK = ("dataset=cifar10_lt", "protocol=quick")
# Folders under results/ that release 0.1 named.
RELEASED = {
    "cifar10_lt/cifar10_lt-ratio0.01-derpp-buffer200-quick-seed0-106db56033": "strategy=derpp",
    "cifar10_lt/cifar10_lt-ratio0.01-blp-buffer200-quick-seed0-d6e84ff334": "strategy=blp",
    "cifar10_lt/cifar10_lt-ratio0.01-er-buffer200-quick-seed0-a1ae9c66dd": "strategy=er",
}


@pytest.mark.parametrize(("name", "strategy"), RELEASED.items())
def test_a_command_finds_the_run_that_it_made_under_another_name(name, strategy):
    folder, config = ROOT / "results" / name, shipped(strategy, *QUICK)
    assert run_name(config) != folder.name
    assert folder_in(folder.parent, config).path == folder
    assert not folder_in(folder.parent, config | {"epochs": 11}).finished


def test_a_folder_that_appears_later_is_found_and_a_damaged_one_is_passed_over(tmp_path):
    name, strategy = next(iter(RELEASED.items()))
    config, folder = shipped(strategy, *QUICK), tmp_path / name.partition("/")[2]
    folder.mkdir()
    (folder / "config.yaml").write_text("[")
    assert folder_in(tmp_path, config).path.name == run_name(config)
    shutil.copy(ROOT / "results" / name / "result.json", folder)
    assert folder_in(tmp_path, config).path == folder


def test_a_begun_run_is_found_by_any_spelling_of_its_parent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    typed = shipped("strategy=er") | {"continue_from": "first"}
    folder = tmp_path / run_name(typed)
    folder.mkdir()
    (folder / "config.yaml").write_text(yaml.safe_dump(typed))
    assert folder_in(tmp_path, typed | {"continue_from": str(tmp_path / "first")}).path == folder
    assert folder_in(tmp_path, typed | {"continue_from": "other"}).path != folder


@pytest.mark.parametrize(
    "overrides",
    [
        *[(f"strategy={name}",) for name in ("derpp", "pbr", "blp", "blp_turns", "blp_pretrained")],
        ("strategy=blp_many", "strategy.carry_means=false"),
        *[("strategy=blp", f"dataset={name}") for name in ("digits_mosaic", "nih", "voc")],
    ],
)
def test_migrating_leaves_a_present_config_as_it_is(overrides):
    assert migrate_config(shipped(*overrides)) == shipped(*overrides)


def test_a_null_of_an_earlier_release_gets_the_value_that_it_meant():
    config = shipped("strategy=blp")
    nulls = {"keep_optimizer": None, "strategy": config["strategy"] | {"imprint": None}}
    assert migrate_config(config | nulls) == config


def test_a_name_survives_a_move_of_rcls_modules_and_not_of_a_users():
    def named(target):
        config = shipped("strategy=er")
        return run_name(config | {"strategy": config["strategy"] | {"_target_": target}})

    assert named("rcl.elsewhere.ExperienceReplay") == run_name(shipped("strategy=er"))
    assert named("mine.ExperienceReplay") != named("yours.ExperienceReplay")


def test_no_two_shipped_parts_have_one_registered_name():
    texts = (file.read_text() for file in (ROOT / "conf").rglob("*.yaml"))
    targets = {target for text in texts for target in re.findall(r"_target_: (rcl\.\S+)", text)}
    assert len({*map(registered_name, targets)}) == len(targets) > 60
    assert all(callable(resolve_name(target)) for target in targets)


def test_every_kept_summary_is_found_by_its_own_settings():
    for file in sorted(ROOT.glob("results/*/*/result.json")):
        config = json.loads(file.read_bytes())["config"]
        assert folder_in(file.parents[1], config).result == file


def test_a_run_on_own_images_names_no_paper_and_is_found_under_its_earlier_name(tmp_path):
    config = shipped("strategy=ncm")
    config["dataset"] |= {"name": "folder", "path": "photos"}
    assert "paper" not in run_name(config)
    earlier = RunFolder(tmp_path / run_name(config, names_any_protocol=True))
    assert "-ncm-paper-seed0-" in earlier.path.name
    earlier.path.mkdir()
    (earlier.path / "config.yaml").write_text(yaml.safe_dump(config))
    assert folder_in(tmp_path, config).path == earlier.path
