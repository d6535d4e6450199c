"""The manual's four methods, through the commands."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import EXAMPLES, ROOT, Crash, CrashAt, results, slow_but, train

from rcl import check
from rcl.config.build import build_experiment
from rcl.config.loading import load_config
from rcl.data.digits import digits_lt
from rcl.models.saved import load_model
from rcl.prediction.predictor import Predictor

SMALL = {
    "balanced_stage": ["backbone.width=8"],
    "task_lora": ["backbone.model=test_vit", "backbone.pretrained=false"],
    "growing": ["backbone.width=8"],
    "feature_replay": ["backbone.width=8"],
}


@pytest.mark.parametrize("strategy", SMALL)
@pytest.mark.slow
def test_it_passes_the_checks(strategy, capsys):
    status = check.main(["--config-dir", str(EXAMPLES), f"strategy={strategy}", *SMALL[strategy]])
    out = capsys.readouterr().out
    assert status == 0, out
    assert "ok      the saved model is the scored one" in out
    assert "ok      a killed run resumes exactly" in out


@pytest.mark.parametrize("strategy", slow_but(SMALL, "balanced_stage", "growing"))
def test_it_resumes_exactly_and_predicts_as_it_scored(strategy, tmp_path):
    settings = [f"strategy={strategy}", *SMALL[strategy], "epochs=2", "batch_size=64"]
    config = load_config(*settings, "checkpoint_seconds=0", config_dir=EXAMPLES)
    whole = train(build_experiment(config), tmp_path / "whole")
    with pytest.raises(Crash):
        train(build_experiment(config), tmp_path / "broken", CrashAt(whole["cost"]["steps"] - 3))
    train(build_experiment(config), tmp_path / "broken")
    assert len({result["weights_sha256"] for result in results(tmp_path)}) == 1
    logs = {Path(tmp_path, name, "log.csv").read_text() for name in ("whole", "broken")}
    assert len(logs) == 1

    # The built-in additions need none of the method's code.
    logits = Predictor(tmp_path / "broken").net.score(digits_lt().scored["default"].images)
    stored = torch.from_numpy(np.load(tmp_path / "broken" / "predictions.npz")["logits"])
    torch.testing.assert_close(logits, stored, rtol=1e-3, atol=1e-3)
    grown = {"balanced_stage": 1, "task_lora": 5, "growing": 4, "feature_replay": 0}
    assert len(load_model(tmp_path / "broken" / "model.pt").additions) == grown[strategy]


def test_the_manual_quotes_the_examples_as_they_are():
    sources = [file.read_text() for file in EXAMPLES.rglob("*.*") if file.suffix != ".pyc"]
    page = (ROOT / "docs" / "extending.md").read_text()
    quotes = re.findall(r"(?s)<!-- example -->\n```\w+\n(.*?)```", page)
    assert len(quotes) >= 8
    for quote in quotes:
        assert any(" ".join(quote.split()) in " ".join(text.split()) for text in sources), quote
