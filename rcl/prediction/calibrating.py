"""From a model and labelled images to a calibrated model file, without any training."""

from collections.abc import Mapping
from pathlib import Path

from rcl.base.errors import UserError, suggestion
from rcl.base.outputs import check_replaceable
from rcl.base.rules import check_range
from rcl.base.tensor_files import save_sealed
from rcl.base.wording import counted
from rcl.classifier.settling import check_shares
from rcl.data.own.columns import TableFormat
from rcl.metrics.operating_points import CONFIDENCE, Target
from rcl.prediction.calibration_fit import CalibrationFit
from rcl.prediction.calibration_set import CalibrationSet
from rcl.prediction.predictor import Predictor
from rcl.record.migrations import MODEL_FORMAT

ByClass = float | Mapping[str, float] | None  # one number for all classes, or some by name


def calibrate(
    predictor: Predictor,
    labels: str | Path,
    out: str | Path,
    *,
    sensitivity: ByClass = None,
    specificity: ByClass = None,
    confidence: float = CONFIDENCE,
    shares: str | Mapping[str, float] | None = None,
    split: str | None = None,
    form: TableFormat | None = None,
) -> list[str]:
    """Write the file, and return the lines that say what was reached. The predictor changes too.

    `shares` are the classes' shares in use, or "equal". By default they are as in the labels.
    """
    check_range("confidence", confidence, above=0, below=1)
    file, maker = Path(out).expanduser(), predictor.maker("calibrate")
    check_replaceable(file, maker)
    asked = operating_points(predictor, sensitivity=sensitivity, specificity=specificity)
    targets = {index: Target(kind, rate, confidence) for index, (kind, rate) in asked.items()}
    wanted = shares_in_use(predictor, shares)
    images = CalibrationSet(predictor, labels, form, split)
    fit = CalibrationFit(predictor, images)
    fit.fit_probabilities()
    lines = [f"Calibrated on {counted(len(fit.truth), 'image')}.", *images.remarks, fit.errors()]
    fit.correct_shares(wanted)
    fit.set_thresholds(targets)
    lines += [*fit.table(), *fit.remarks]
    save_sealed(fit.record(), file, MODEL_FORMAT, maker)
    return lines


def by_index(predictor: Predictor, option: str, values: Mapping[str, float]) -> dict[int, float]:
    for name, value in values.items():
        if name not in predictor.class_names:
            remedy = suggestion(name, predictor.class_names)[:400]
            raise UserError(f"{option} names {name!r}, which is no class of the model. {remedy}")
        check_range(option, value, above=0, below=1)
    return {predictor.class_names.index(name): value for name, value in values.items()}


def operating_points(predictor: Predictor, **asked: ByClass) -> dict[int, tuple[str, float]]:
    """A class's own target wins over one for all classes."""
    general = {kind: value for kind, value in asked.items() if isinstance(value, int | float)}
    own = {k: by_index(predictor, k, v) for k, v in asked.items() if isinstance(v, Mapping)}
    named = [index for each in own.values() for index in each]
    if len(general) > 1 or len({*named}) < len(named):
        raise UserError("One threshold cannot set both sensitivity and specificity. Give one.")
    everyone = {
        kind: by_index(predictor, kind, dict.fromkeys(predictor.class_names, value))
        for kind, value in general.items()
    }
    return {
        i: (kind, t) for part in (everyone, own) for kind in part for i, t in part[kind].items()
    }


def shares_in_use(
    predictor: Predictor, shares: str | Mapping[str, float] | None
) -> dict[int, float]:
    classes = len(predictor.class_names)
    if isinstance(shares, str):
        if shares == "labelled":
            return {}
        if shares != "equal":
            raise UserError(f"shares={shares} is not known. Give equal, labelled or CLASS=SHARE.")
        return dict.fromkeys(range(classes), 0.5 if predictor.multi_label else 1 / classes)
    wanted = by_index(predictor, "shares", shares or {})
    check_shares(shares or {}, classes, multi_label=predictor.multi_label)
    return wanted
