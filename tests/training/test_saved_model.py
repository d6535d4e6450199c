import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn
from toys import SHORT, Crash, CrashAt, experiment, results, train, write_files

from rcl.base.errors import UserError
from rcl.models.addition import Addition
from rcl.models.heads import HeadSpec
from rcl.models.saved import load_model
from rcl.prediction.predictor import Predictor
from rcl.strategies.base import Strategy


class Scaled(Strategy):
    def predict(self, images, task=None):
        return self.net.score(images) * torch.arange(1, len(self.seen) + 1)


class Hooked(Strategy):
    def setup(self):
        self.net.backbone.stages[0].register_forward_hook(lambda _, __, maps: maps.flip(1))


class Patched(Strategy):
    def start_task(self, data):
        self.net.head.add_module(f"task{self.task}", nn.Linear(1, 1))


class Tempered(Strategy):
    def predict(self, images, task=None):
        return (self.net.score(images) / 3).masked_fill(~self.seen, -torch.inf)


def with_strategy(kind, multi_label=False):
    return replace(experiment("finetune", multi_label, checkpoint_seconds=0), strategy=kind())


@pytest.mark.parametrize(
    ("kind", "multi_label"), [(Scaled, False), (Hooked, False), (Patched, False), (Tempered, True)]
)
def test_a_model_that_differs_from_the_scored_one_is_told_and_refused(tmp_path, kind, multi_label):
    warning = train(with_strategy(kind, multi_label), tmp_path)["warnings"][-1]
    assert warning.startswith("rcl predict will refuse this run")
    with pytest.raises(UserError, match=r"is refused\..*net\.add"):
        Predictor(tmp_path)


def test_scores_that_keep_the_order_of_the_classes_are_no_fault(tmp_path):
    assert train(with_strategy(Tempered), tmp_path)["warnings"] == []


def test_python_still_opens_such_a_model_with_a_warning(tmp_path):
    result = train(with_strategy(Scaled), tmp_path)
    with pytest.warns(UserWarning, match="does not predict as Scaled did"):
        assert load_model(tmp_path / "model.pt").sha256() == result["weights_sha256"]


def test_a_patched_network_cannot_resume_and_is_told_how_it_could(tmp_path):
    with pytest.raises(Crash):
        train(with_strategy(Patched), tmp_path, CrashAt(12))
    with pytest.raises(UserError, match=r"(?s)task0.*net\.add"):
        train(with_strategy(Patched), tmp_path)


def test_a_head_from_python_loads_with_its_callable(tmp_path):
    def head(features, classes, hidden):
        return nn.Sequential(nn.Linear(features, hidden), nn.Dropout(), nn.Linear(hidden, classes))

    result = train(replace(experiment(), head=HeadSpec.custom(head, hidden=5)), tmp_path)
    assert result["warnings"] == []
    assert load_model(tmp_path / "model.pt", parts=[head]).sha256() == result["weights_sha256"]


OWN_MODULES = {
    "strategy/own.yaml": "_target_: own_modules.Own\nsupports: {single_label: [none]}",
    "own_modules.py": """
        from torch import nn
        from rcl.models.addition import Addition
        from rcl.models.heads import HeadSpec
        from rcl.strategies.base import Strategy

        class Head(nn.Linear):
            def __init__(self, features, classes):
                super().__init__(features, classes)

        class Residual(Addition):
            def __init__(self, net, gain):
                super().__init__()
                self.layer, self.gain = nn.Linear(net.features, net.features), gain

            def change_features(self, features, maps):
                return features + self.gain * self.layer(features)

        class Own(Strategy):
            def head(self):
                return HeadSpec.custom(Head)

            def start_task(self, data):
                self.net.add(Residual, gain=0.5)
    """,
}


def test_a_methods_own_modules_load_from_its_config_dir_alone(command, monkeypatch):
    write_files("mine", OWN_MODULES)
    assert command("-cd", "mine", "strategy=own", *SHORT).status == 0
    (file,), (result,) = Path("outputs").glob("*/model.pt"), results()
    monkeypatch.delitem(sys.modules, "own_modules")
    monkeypatch.delitem(Addition.kinds, "own_modules.Residual")
    with pytest.raises(UserError, match="--config-dir"):
        load_model(file)
    assert "own_modules" not in sys.modules
    assert load_model(file, config_dir="mine").sha256() == result["weights_sha256"]
