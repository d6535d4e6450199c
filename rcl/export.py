"""python -m rcl.export: a model as an ONNX file."""

import sys
from collections.abc import Sequence
from pathlib import Path

from rcl.base.command_line import exit_status
from rcl.base.wording import printable
from rcl.prediction.options import ModelParser, require_paths


def command(argv: Sequence[str] | None) -> None:
    parser = ModelParser(
        "python -m rcl.export",
        description="Write a model as ONNX. It takes uint8 images of any size as [N, H, W, C], and "
        "gives the scores that rcl predict prints and the classes that it chooses.",
    )
    parser.add_model()
    parser.add_argument("file", metavar="FILE.onnx")
    parser.add_argument(
        "--unknown",
        type=float,
        metavar="RATE",
        help="also mark unfamiliar images, as rcl predict does; needs a kept or calibrated model",
    )
    parser.add_argument(
        "--precision", default="auto", choices=["auto", "fp32", "int8"], help="auto: the model's"
    )
    parser.add_config_dir()
    options = parser.parse_args(argv)
    require_paths(options.run)
    file = Path(options.file).expanduser()
    from rcl.prediction.onnx_export import export_onnx

    keys = ("precision", "unknown", "config_dir")
    difference = export_onnx(options.run, file, **{key: getattr(options, key) for key in keys})
    print(f"Under ONNX Runtime, the scores differ from rcl's by at most {difference:.1g}.")
    print(printable(f"Model: {file} ({file.stat().st_size / 1e6:.1f} MB)"))


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    return exit_status(lambda: command(argv))


if __name__ == "__main__":
    sys.exit(main())
