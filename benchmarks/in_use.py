"""A model of HAM10000 in use: python -m benchmarks.in_use RUN LABELS.csv

It is calibrated on the val split and scored on the test split. CIFAR-100 is the unknown images.
"""

import sys
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import torch

from rcl.data.cifar import CIFAR100, read_cifar
from rcl.data.location import find_data_root
from rcl.metrics.operating_points import Rate
from rcl.prediction.calibrating import calibrate
from rcl.prediction.calibration_fit import calibration_error
from rcl.prediction.labels import labelled_files
from rcl.prediction.onnx_export import export_onnx
from rcl.prediction.predictor import Predictor, attach_cache, backbone_is_frozen, use_cache

CLASS, SENSITIVITY, FALSE_ALARMS = "mel", 0.9, 0.05
UNKNOWN_IMAGES, EXPORTED_IMAGES = 1000, 128


def measure(run: str, labels: str, scratch: Path) -> None:
    trained, file = Predictor(run, precision="fp32"), scratch / "calibrated.pt"
    use_cache(trained, None)
    lines = calibrate(trained, labels, file, sensitivity={CLASS: SENSITIVITY}, split="val")
    print(*lines, sep="\n")

    predictor = Predictor(file, unknown=FALSE_ALARMS)
    if backbone_is_frozen(trained):
        attach_cache(predictor.net, predictor.image_shape, None)
    tested = labelled_files(predictor, labels, None, "test")[1]
    answers: list[Any] = list(predictor.predict_files(tested))
    truth = [entry.positive[0] for entry in tested.values()]
    for name, is_positive in (("Sensitivity", True), ("Specificity", False)):
        own = [a for a, t in zip(answers, truth, strict=True) if (t == CLASS) == is_positive]
        right = sum((CLASS in answer.classes) == is_positive for answer in own)
        print(f"{name} for {CLASS} on {len(own)} test images: {Rate(right, len(own))}")
    scores = torch.tensor([[*answer.scores.values()] for answer in answers])
    classes = torch.tensor([*map(predictor.class_names.index, truth)])
    print(
        f"Calibration error: {calibration_error(scores.amax(1), scores.argmax(1) == classes):.3f}"
    )

    cifar = read_cifar(CIFAR100, find_data_root())
    rows = np.random.RandomState(0).permutation(np.flatnonzero(cifar.is_test))[:UNKNOWN_IMAGES]
    strangers: list[Any] = list(predictor.predict(cifar.images[rows]))
    for name, each in (("test", answers), ("CIFAR-100", strangers)):
        print(f"Marked unknown, of the {name} images: {fmean(a.is_unknown for a in each):.1%}")

    export_onnx(file, scratch / "model.onnx")
    session = onnxruntime.InferenceSession(scratch / "model.onnx")
    images = torch.cat([x for _, x in predictor.batches([*tested][:EXPORTED_IMAGES])])
    (exported,) = session.run(["scores"], {"images": images.numpy()})
    print(
        f"ONNX differs by at most {np.abs(exported - scores[:EXPORTED_IMAGES].numpy()).max():.1g}"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        measure(sys.argv[1], sys.argv[2], Path(folder))
