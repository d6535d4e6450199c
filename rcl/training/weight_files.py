"""The local files that a backbone starts from. A run follows their content too."""

import hashlib
import os
from pathlib import Path

from rcl.base.files import file_digest
from rcl.models.backbones import BackboneSpec

MODEL_FILES = ("*.safetensors", "*.bin", "config.json", "preprocessor_config.json")


def weight_files(spec: BackboneSpec) -> list[Path]:
    """For a custom backbone, every file that one of its settings names."""
    if spec.part:
        names = [value for value in spec.part.settings.values() if isinstance(value, str | Path)]
    elif spec.weights:
        names = [spec.weights]
    elif spec.architecture == "transformers" and spec.pretrained:
        folder = Path(str(spec.model)).expanduser()
        names = sorted(file for pattern in MODEL_FILES for file in folder.glob(pattern))
    else:
        return []
    # Unlike Path.is_file, it takes any text.
    return [Path(n).expanduser().absolute() for n in names if os.path.isfile(Path(n).expanduser())]  # noqa: PTH113


def weights_digest(spec: BackboneSpec) -> str | None:
    digests = "".join(map(file_digest, weight_files(spec)))
    return hashlib.sha256(digests.encode()).hexdigest() if digests else None
