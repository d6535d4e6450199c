"""The manual's recipe for embedding on many machines. `make test-slurm` runs it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from digit_files import write_digit
from kept import TINY, fit_of, rows_of, table
from toys import EXAMPLES


def test_merged_shards_answer_as_one_model_does(rcl, monkeypatch):
    assert "SLURM_CONF" in os.environ, "Run this through `make test-slurm`."
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    rows = rows_of(*range(10), count=120)
    Path("shards").mkdir()
    shards = [table(f"shards/{number}.csv", rows[number::3]) for number in range(3)]
    subprocess.run(
        ["sbatch", "--wait", "--array=0-2", EXAMPLES / "shard.sbatch", *TINY], check=True
    )
    rcl("merge", "models/0", "shard1.sums", "shard2.sums")
    rcl("learn", "once", *shards, *TINY)
    assert fit_of("models/0").sizes == fit_of("once").sizes == [120] * 10
    fresh = [write_digit(".", row) for row in rows_of(*range(10), start=120)]
    merged, once = ([a["prediction"] for a in rcl.answers(m, *fresh)] for m in ("models/0", "once"))
    assert np.mean(np.array(merged) == np.array(once)) > 0.98
