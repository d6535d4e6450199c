"""rcl calibrate on a kept model, whose targets and shares last through its edits."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from rcl.base.errors import UserError
from rcl.base.rules import check_range
from rcl.commands.editing import edited, tell


def set_lasting(
    options: argparse.Namespace,
    rates: Mapping[str, Mapping[str, float]],
    shares: str | Mapping[str, float],
) -> None:
    """`rates` are by kind and by class. With --out, the model also becomes a file of its own."""
    from rcl.base.outputs import check_replaceable
    from rcl.base.tensor_files import save_sealed
    from rcl.classifier.kept import KeptModel
    from rcl.classifier.settling import set_targets
    from rcl.metrics.operating_points import Target
    from rcl.record.migrations import MODEL_FORMAT

    check_range("confidence", options.confidence, above=0, below=1)
    targets = {}
    for kind, by_class in rates.items():
        for name, rate in by_class.items():
            check_range(kind, rate, above=0, below=1)
            if name in targets:
                raise UserError(
                    "One threshold cannot set both sensitivity and specificity. Give one."
                )
            targets[name] = Target(kind, rate, options.confidence)
    maker = f"calibrate {KeptModel(options.run).id}"
    out = options.out and Path(options.out).expanduser()
    if out:
        check_replaceable(out, maker)
    if targets or shares or options.reset:
        with edited(options) as edit:
            set_targets(edit, targets, shares, reset=options.reset)
    elif not out:
        raise UserError(
            "A kept model is calibrated with every edit. Give --sensitivity, --specificity or "
            "--shares for a target, or --out for a model file."
        )
    if out:
        record = KeptModel(options.run).record(needs_novelty=True)
        save_sealed(record, out, MODEL_FORMAT, maker)
        tell(f"Model: {out}")
