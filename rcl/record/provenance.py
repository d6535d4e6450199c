"""Which code made a run."""

import json
import platform
import subprocess
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import rcl
from rcl.base.config_dirs import PACKAGE

LIBRARIES = ("torch", "torchvision", "lightning", "torchmetrics", "numpy", "scikit-learn")


def source_file(target: str) -> Path | None:
    """The file that defines a dotted name. Only its packages are imported."""
    with suppress(ImportError, ValueError):
        spec = find_spec(target.rpartition(".")[0])
        if spec and spec.origin and spec.has_location:
            return Path(spec.origin)
    return None


def code_change_note(since: str) -> str:
    return f"The code has changed since {since}. rerun=true trains afresh with the present code."


def software() -> dict[str, Any]:
    return {
        "version": rcl.__version__,
        "commit": commit(),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "libraries": {name: metadata.version(name) for name in LIBRARIES},
    }


def commit() -> str | None:
    """Of the checkout, or of the git URL that the package was installed from."""
    with suppress(OSError, subprocess.SubprocessError, metadata.PackageNotFoundError):
        if (PACKAGE.parent / ".git").exists():
            command = ["git", "rev-parse", "HEAD"]
            git = subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True, check=True)
            return git.stdout.strip()
        origin = metadata.distribution("rcl-continual").read_text("direct_url.json")
        return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
    return None
