import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from toys import ROOT, SHORT, results


def call(*line, cwd=ROOT):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        [*map(str, line)], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def bare_environment(folder):
    """A new environment that borrows this one's libraries, but not its editable rcl."""
    venv.create(folder)
    python = Path(sysconfig.get_path("scripts", "venv", {"base": folder}), "python")
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return python


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_an_installed_copy_sweeps_from_any_folder(tmp_path, source):
    python = bare_environment(tmp_path / "environment")
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", *offline, "-w", tmp_path, ROOT)
        (package,), commit = tmp_path.glob("*.whl"), None
    elif (ROOT / ".git").exists():
        package, commit = f"git+{ROOT.as_uri()}", call("git", "rev-parse", "HEAD")
    else:
        pytest.skip("this copy is not a git checkout")
    call(python, "-m", "pip", "install", *offline, "--ignore-installed", package, cwd=tmp_path)

    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    where = call(
        python, "-c", "import rcl.base.config_dirs as s; print(s.CONF_FOLDER)", cwd=elsewhere
    )
    assert Path(where).is_relative_to(tmp_path.resolve())
    call(python, "-m", "rcl.run", "-m", "strategy=er,joint", *SHORT, cwd=elsewhere)
    made = results(elsewhere / "outputs")
    assert [result["environment"]["commit"] for result in made] == [commit] * 2
